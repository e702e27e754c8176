"""One job, as it was when it was listed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from idlegrid._actions import Controllable, delete, explain
from idlegrid._arguments import StrPath
from idlegrid._files.fetch import fetch
from idlegrid._files.outputs import outputs_of, returns_files
from idlegrid._network.connection import Connection, route
from idlegrid._watching.following import LiveJob, Watch, has_settled
from idlegrid._watching.logs import LogReader, check_stream, choose_attempts
from idlegrid_model.errors import NotFoundError
from idlegrid_model.explanations import Explanation
from idlegrid_model.files import StreamName
from idlegrid_model.ids import Target, parse_target
from idlegrid_model.states import JobState, Reason
from idlegrid_model.views import ActionResult, Attempt, CheckpointStatus, JobEvent, JobStatus, Votes


class Job(Controllable):
    """Its attributes cost no request, and change only with `refresh` or another method that asks the grid."""

    def __init__(self, connection: Connection, status: JobStatus, reader: LogReader | None = None) -> None:
        self._connection = connection
        self._status = status
        self._reader = reader or LogReader(connection, [status])

    @property
    def id(self) -> str:
        """Such as `17_3`."""
        return self._status.id

    @property
    def name(self) -> str:
        """Its step's, or in a sweep such as `search[3]`."""
        return self._status.name

    @property
    def step(self) -> str:
        """The name of its step."""
        return self._status.step

    @property
    def index(self) -> int:
        """Its array's value, or else its position in its sweep."""
        return self._status.index

    @property
    def params(self) -> dict[str, str]:
        """The values of its placeholders."""
        return self._status.params

    @property
    def command(self) -> list[str]:
        """With its placeholders replaced."""
        return self._status.command

    @property
    def state(self) -> JobState:
        """As it was when it was listed."""
        return self._status.state

    @property
    def exit_code(self) -> int | None:
        """None unless its program has exited."""
        return self._status.exit_code

    @property
    def reason(self) -> Reason | None:
        """Why it has not succeeded, in a word."""
        return self._status.reason

    @property
    def message(self) -> str | None:
        """Why it has not succeeded, for a person."""
        return self._status.message

    @property
    def result(self) -> dict[str, Any] | None:
        """What the job wrote to result.json."""
        return self._status.result

    @property
    def attempts(self) -> list[Attempt]:
        """Its runs, oldest first."""
        return self._status.attempts

    @property
    def votes(self) -> list[Votes]:
        """With `quorum`, which machines gave which answer."""
        return self._status.votes

    @property
    def cpu_seconds(self) -> float:
        """Of all its attempts."""
        return self._status.cpu_seconds

    @property
    def checkpoint(self) -> CheckpointStatus | None:
        """What its next attempt would start with."""
        return self._status.checkpoint

    @property
    def reused_from(self) -> str | None:
        """With `cache`, the id of the job whose result it took."""
        return self._status.reused_from

    @property
    def ran_because(self) -> str | None:
        """With `cache`, why no result could be reused."""
        return self._status.ran_because

    def refresh(self) -> Self:
        """Asks the grid how it stands now."""
        self._status = self._connection.job(self.id)
        self._reader = LogReader(self._connection, [self._status])
        return self

    def stdout(self, attempt: int | None = None) -> bytes:
        """All that it has written to standard output so far, as `logs` gives it."""
        return b"".join(self.logs("stdout", attempt=attempt))

    def stderr(self, attempt: int | None = None) -> bytes:
        """All that it has written to standard error so far, as `logs` gives it."""
        return b"".join(self.logs("stderr", attempt=attempt))

    def logs(
        self, stream: StreamName = "stdout", *, attempt: int | None = None, follow: bool = False
    ) -> Iterator[bytes]:
        """The stream in pieces, of the attempt that decided the job or else the latest; with checkpoints, of all.

        With `follow` it goes on until the job ends, through later attempts too unless one was named.
        """
        check_stream(stream)
        chosen = choose_attempts(self._current(), attempt)
        if follow and not has_settled(self._status):
            return self._follow(stream, first=attempt or (chosen[0].number if chosen else 1), last=attempt)
        if not chosen and attempt is not None:
            raise NotFoundError(f"job {self.id} has no attempt {attempt}; it has had {len(self.attempts)}")
        status, reader = self._status, self._reader
        return (chunk for each in chosen for chunk in reader.read(status, each, stream))

    def fetch(self, to: StrPath | None = None, *, overwrite: bool = False) -> list[Path]:
        """Without `to`, into the current folder; or for a job of a submit or DAG file, into its submit folder."""
        if not returns_files(job := self._current()):
            application, files, folder = str(self._target().application), outputs_of(job), Path(to or ".")
            return fetch(self._connection, application, files, folder, overwrite=overwrite, encrypted=job.encrypted)
        from idlegrid._htcondor.returns import bring_back

        status = self._connection.application(self._target().application)
        return bring_back(self._connection, status, [job], to, overwrite=overwrite)

    def events(self) -> list[JobEvent]:
        """What has happened to it, oldest first."""
        return self._connection.get(route("jobs", self.id, "events"), list[JobEvent])

    def why(self) -> Explanation:
        """Why it is not running."""
        return explain(self._connection, parse_target(self.id))

    def delete(self) -> int:
        """Cancels it unless it has ended, and deletes its logs and outputs. Returns the number of jobs."""
        return delete(self._connection, parse_target(self.id)).jobs

    def _current(self) -> JobStatus:
        return self._status if has_settled(self._status) else self.refresh()._status

    def _follow(self, stream: StreamName, first: int, last: int | None) -> Iterator[bytes]:
        connection = self._connection.patient()
        watch = Watch(connection, connection.application(parse_target(self.id).application))
        for _, chunk in LiveJob(watch, connection.job(self.id), [stream]).chunks(first, last):
            yield chunk

    def _target(self) -> Target:
        return parse_target(self.id)

    def _after(self, result: ActionResult) -> None:
        self.refresh()

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.name} {self.state}>"
