"""One submission, and what can be asked of it."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Self

from msgspec import UNSET, UnsetType

from idlegrid._actions import Controllable, amend, delete, explain
from idlegrid._arguments import Duration, Moment, StrPath, seconds_in
from idlegrid._display.progress import jobs_bar
from idlegrid._files.fetch import fetch
from idlegrid._files.outputs import final_outputs
from idlegrid._job import Job
from idlegrid._network.connection import Connection, route
from idlegrid._plans import Plan, plan_from
from idlegrid._watching.counts import show_jobs
from idlegrid._watching.following import Watch, await_end, only_job, pages_as_they_end
from idlegrid._watching.logs import LogReader, check_stream, choose_attempts
from idlegrid_model import plans
from idlegrid_model.errors import InvalidError, NotFoundError
from idlegrid_model.explanations import Explanation
from idlegrid_model.files import StreamName
from idlegrid_model.ids import Target
from idlegrid_model.mounts import Offer
from idlegrid_model.service_levels import ServiceLevel
from idlegrid_model.states import ApplicationState, JobState
from idlegrid_model.views import ActionResult, ApplicationStatus, JobStatus, StepStatus

if TYPE_CHECKING:
    from idlegrid._display.csv import Destination
    from idlegrid._security.verification import Verification
    from idlegrid_model.figures import Failures, Timeline


class Application(Controllable):
    """One submission, as `Grid.submit` and `Grid.application` return it."""

    def __init__(self, connection: Connection, status: ApplicationStatus) -> None:
        self._connection = connection
        self._status = status
        self._offers: tuple[Offer, ...] = ()
        """The folders that it has been told to serve."""

    @property
    def id(self) -> str:
        """A number as text, such as `17`."""
        return self._status.id

    @property
    def name(self) -> str:
        """As it was submitted, or else made from its command or file."""
        return self._status.name

    @property
    def state(self) -> ApplicationState:
        """Asks the grid, unless the application is known to have ended."""
        return self._current().state

    @property
    def counts(self) -> dict[str, int]:
        """How many jobs are in each state that some job is in. As fresh as `state`."""
        return {state.value: count for state, count in self._current().counts.items()}

    @property
    def seconds_left(self) -> float | None:
        """As predicted now. None once it has ended, while none of its jobs runs, or if none like them was timed."""
        return self._current().seconds_left

    @property
    def service_level(self) -> ServiceLevel | None:
        """Its deadline and budget, and how it stands with them. As fresh as `state`."""
        return self._current().service_level

    def amend(
        self,
        *,
        deadline: Moment | UnsetType | None = UNSET,
        budget: float | UnsetType | None = UNSET,
        reserve: bool | UnsetType = UNSET,
    ) -> ApplicationStatus:
        """Sets or changes its deadline or budget, or with None lifts it. What is left out stays as it is."""
        self._status = amend(self._connection, self.id, {"deadline": deadline, "budget": budget, "reserve": reserve})
        return self._status

    def status(self) -> ApplicationStatus:
        """Always asks the grid."""
        self._status = self._connection.application(self.id)
        return self._status

    def steps(self, name: str | None = None) -> list[StepStatus]:
        """In job order, with those that have been unfolded: all, or one step or iteration and those within it."""
        return self._connection.steps(self.id, name)

    def wait(self, timeout: Duration | None = None, *, or_stalled: bool = False) -> Self:
        """Returns when it has ended, however, or with `or_stalled` when only held jobs remain.

        It reconnects for as long as it waits, and raises TimeoutError after `timeout`.
        """
        connection = self._connection.patient(seconds_in(timeout))
        with jobs_bar(connection.progress, f"application {self.id}") as bar:
            watch = Watch(connection, self._status, lambda status: show_jobs(bar, status), or_stalled=or_stalled)
            try:
                await_end(watch, each_change=bar.drawn)
            finally:
                self._status = watch.status
        return self

    def serve_mounts(self) -> list[Path]:
        """Serves the folders that it mounts, in the background, until it has ended or the Grid is closed.

        Returns them; there are none unless it was submitted from this machine. Submitting from Python does this too.
        """
        from idlegrid._receipts import find_offers

        self._serve(self._offers or find_offers(self._connection.url, self._status))
        return list(dict.fromkeys(Path(offer.root) for offer in self._offers))

    def watch(self) -> Iterator[ApplicationStatus]:
        """Its status now and after each change, until it has ended or only held jobs remain. It reconnects."""
        from idlegrid._watching.changes import changes_of_one

        revision = None
        for status in changes_of_one(self._connection, self.id):
            self._status = status
            if status.revision != revision:
                revision = status.revision
                yield status

    def jobs(
        self,
        state: str | None = None,
        *,
        step: str | None = None,
        constraint: str | None = None,
        offset: int = 0,
        follow: bool = False,
    ) -> Iterator[Job]:
        """In job order, read a page at a time, less the first `offset`. With `follow`, each comes once it has ended."""
        if offset and (follow or constraint is not None):
            raise InvalidError("an offset goes with neither follow nor a constraint")
        if state is not None and state not in tuple(JobState):
            raise InvalidError(f"{state!r} is not a job's state; they are {', '.join(JobState)}")
        if constraint is not None:
            if follow:
                raise InvalidError("a constraint filters the jobs as they are now, so it does not go with follow")
            return self._satisfying(constraint, state, step)
        if not follow:
            pages = self._connection.job_pages(self.id, state=state, step=step, offset=offset or None)
            return _jobs(self._connection, pages)
        watch = self._watch()
        jobs = _jobs(watch.connection, pages_as_they_end(watch, step))
        return (job for job in jobs if state in (None, job.state))

    def write_csv(
        self,
        to: "Destination",
        *,
        state: str | None = None,
        step: str | None = None,
        constraint: str | None = None,
        separator: str = ",",
        overwrite: bool = False,
    ) -> int:
        """Its jobs, as `jobs --csv` has them, to a path or a binary stream. Returns the number of jobs."""
        from idlegrid._display.job_table import write_jobs

        jobs = self.jobs(state, step=step, constraint=constraint)
        return write_jobs(self, jobs, to, step=step, separator=separator, overwrite=overwrite)

    def logs(
        self,
        stream: StreamName = "stdout",
        *,
        step: str | None = None,
        attempt: int | None = None,
        follow: bool = False,
    ) -> Iterator[bytes]:
        """The jobs' streams in job order, in pieces. With `follow`, live for one job, and for many as each ends."""
        check_stream(stream)
        if follow and (only := self._only_job(step)):
            yield from only.logs(stream, attempt=attempt, follow=True)
            return
        found = False
        for job in self.jobs(step=step, follow=follow):
            if choose_attempts(job._status, attempt):
                found = True
                yield from job.logs(stream, attempt=attempt)
        if attempt is not None and not found:
            raise NotFoundError(f"no job of application {self.id} has had an attempt {attempt}")

    def fetch(self, to: StrPath | None = None, *, step: str | None = None, overwrite: bool = False) -> list[Path]:
        """The outputs of the jobs that have succeeded, in the steps that no other needs or in `step`.

        In a loop, a later iteration's file takes the place of an earlier one's. Without `to` they go to the current
        folder. What the jobs of a submit or DAG file left, however they ended, replaces the submit folder's files.
        """
        steps = self.steps(step)
        returned = []
        if any(each.transfers for each in steps):
            from idlegrid._htcondor.returns import bring_back

            jobs = chain.from_iterable(self._connection.job_pages(self.id, step=step))
            returned = bring_back(self._connection, self.status(), jobs, to, overwrite=overwrite)
        files, encrypted = final_outputs(self._connection, self.id, steps, step), self._status.key_id is not None
        return returned + fetch(
            self._connection, self.id, files, Path(to or "."), overwrite=overwrite, encrypted=encrypted
        )

    def verify(self, folder: StrPath | None = None, *, authority: StrPath | None = None) -> "Verification":
        """Checks its signature, its workers' signatures, and the stored bytes of its results. See the answer's `ok`.

        All that `fetch` brings must be in `folder`; without one, what is in the current folder is compared.
        `authority` is a file of certificates, to believe in place of those that the grid names.
        """
        from idlegrid._security.verification import verify

        return verify(self._connection, self.id, folder, authority)

    def why(self, step: str | None = None) -> Explanation:
        """Why the first of its jobs that has yet to run, or of one step's, is not running."""
        return explain(self._connection, Target(int(self.id), step=step))

    def events(self) -> list[plans.ApplicationEvent]:
        """What has happened to it as a whole, oldest first, with each time that it was planned and why."""
        return self._connection.get(route("applications", self.id, "events"), list[plans.ApplicationEvent])

    def failures(self) -> "Failures":
        """Its failed and held jobs, grouped by cause. Very many are sampled."""
        from idlegrid_model.figures import Failures

        return self._connection.get(route("applications", self.id, "failures"), Failures)

    def timeline(self, *, limit: int | None = None) -> "Timeline":
        """Where and when its attempts ran: those that are running and the last to end, 2,000 by default."""
        from idlegrid_model.figures import Timeline

        return self._connection.get(route("applications", self.id, "timeline"), Timeline, limit=limit)

    def plan(self) -> Plan:
        """Where and when the jobs that are left are expected to run."""
        return plan_from(self._connection.get(route("applications", self.id, "plan"), plans.Plan))

    def graph(self, *, format: str = "mermaid") -> str:
        """Its steps with their states, drawn in Mermaid or DOT."""
        from idlegrid._graphs import draw, outline_of_application

        return draw(outline_of_application(self.steps()), format)

    def delete(self) -> int:
        """Cancels what has not ended, and deletes it all with its logs and outputs. Returns the number of jobs."""
        return delete(self._connection, Target(int(self.id))).jobs

    def _serve(self, offers: tuple[Offer, ...]) -> None:
        self._offers = offers
        if offers and self._status.state is ApplicationState.ACTIVE:
            from idlegrid._mounts.serving import serve

            serve(self._connection, self.id, offers)

    def _satisfying(self, constraint: str, state: str | None, step: str | None) -> Iterator[Job]:
        from idlegrid._constraints import Constraint

        pages = self._connection.job_pages(self.id, state=state, step=step, constraint=constraint)
        return Constraint(constraint).explaining_no_jobs(_jobs(self._connection, pages), self.steps)

    def _only_job(self, name: str | None) -> Job | None:
        watch = self._watch()
        if name is None:
            status = only_job(watch)
        else:
            plain = not any(step.sweep or step.unfolds or step.name != name for step in self.steps(name))
            status = watch.connection.job(str(Target(int(self.id), step=name))) if plain else None
        return Job(watch.connection, status) if status else None

    def _current(self) -> ApplicationStatus:
        return self.status() if self._status.state is ApplicationState.ACTIVE else self._status

    def _watch(self) -> Watch:
        connection = self._connection.patient()
        return Watch(connection, connection.application(self.id))

    def _target(self) -> Target:
        return Target(int(self.id))

    def _after(self, result: ActionResult) -> None:
        had_ended, self._status = self._status.state is not ApplicationState.ACTIVE, result
        if had_ended or self.id not in self._connection.servers:
            self._serve(self._offers)

    def __repr__(self) -> str:
        return f"<Application {self.id} {self.name!r}>"


def _jobs(connection: Connection, pages: Iterable[list[JobStatus]]) -> Iterator[Job]:
    for page in pages:
        reader = LogReader(connection, page)
        yield from (Job(connection, status, reader) for status in page)
