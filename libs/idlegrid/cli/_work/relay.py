"""What `run` and `attach` do with an application: relay its output, fetch its files, and say how it went."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from idlegrid._application import Application
from idlegrid._display.progress import jobs_bar
from idlegrid._errors import FileConflictError
from idlegrid._files.outputs import returns_files
from idlegrid._watching.counts import describe_counts, show_jobs
from idlegrid._watching.following import LiveJob, Watch, only_job, pages_as_they_end
from idlegrid._watching.logs import STREAMS, LogReader
from idlegrid.cli import _exits
from idlegrid.cli._output import count, print_json, printable, say
from idlegrid.cli._work.reuse import ReuseSummary
from idlegrid.cli._work.service_level_lines import LevelNews
from idlegrid_model.errors import GridError
from idlegrid_model.files import StreamName
from idlegrid_model.spec import MAIN_STEP
from idlegrid_model.states import ApplicationState, JobState, Outcome, Reason
from idlegrid_model.transfers import CLUSTER, PROCESS
from idlegrid_model.views import ApplicationStatus, Attempt, JobStatus, where_run
from idlegrid_model.words import listing, shortened

_FAILURES_LISTED = 10
_NOTES_TOLD = 50
_BETWEEN_RETURNS = 5.0
_MOVES = {Outcome.EVICTED: "it was evicted from", Outcome.LOST: "it was lost on"}
_VERDICTS = {
    ApplicationState.ACTIVE: "is stalled",
    ApplicationState.SUCCEEDED: "succeeded, with failures that it tolerates",
    ApplicationState.FAILED: "failed",
    ApplicationState.CANCELLED: "was cancelled",
}


class Relay:
    def __init__(self, application: Application, *, as_json: bool, to: Path | None, overwrite: bool) -> None:
        self._application = application
        self._to, self._overwrite = to, overwrite
        self._connection = application._connection
        self._as_json = as_json
        self._streams = STREAMS[1:] if as_json else STREAMS
        self._files = {"stdout": sys.stdout.buffer, "stderr": sys.stderr.buffer}
        self._terminals = {name for name, file in self._files.items() if file.isatty()}
        self._bar = jobs_bar(self._connection.progress, f"application {application.id}")
        self._mid_line = False
        self._watch = Watch(self._connection, application._status, self._show)
        self._level = LevelNews(application._status)
        self._notes: set[str] = set()
        self._moves: set[tuple[str, int]] = set()
        self._races: set[tuple[int, str]] = set()
        self._only: JobStatus | None = None
        self._reuse = ReuseSummary()
        self._unreturned: list[JobStatus] = []
        self._last_return = time.monotonic()

    @property
    def is_plain_command(self) -> bool:
        return self._only is not None and self._only.name == MAIN_STEP and not returns_files(self._only)

    def follow(self) -> None:
        """Until the application ends, or only held jobs remain."""
        self._say_what_is_served()
        try:
            with self._bar:
                for name, chunk in self._chunks():
                    self._write(name, chunk)
        except BrokenPipeError:
            if not self._watch.over:
                say(f"the output was closed, but the jobs go on; `idlegrid attach {self._application.id}` carries on")
            raise

    def finish(self, *, fetches: bool, plain: bool) -> int:
        """Fetches the outputs, and returns the exit status: for a `plain` command, its job's."""
        status = self._watch.status
        reuse = self._reuse.text(status)
        if self._mid_line and (reuse or fetches or status.state is not ApplicationState.SUCCEEDED):
            print(file=sys.stderr)
            self._mid_line = False
        if reuse:
            say(reuse)
        for line in self._level.lines(status):
            self._say(line)
        if status.state is not ApplicationState.SUCCEEDED or JobState.FAILED in status.counts:
            report_failures(self._application, status)
        if self._as_json:
            print_json(status)
        has_fetched = fetches and fetch_and_tell(self._application, self._to, self._overwrite)
        if fetches and not has_fetched and status.state is ApplicationState.SUCCEEDED and self._only is None:
            say_earlier_outputs(self._application)
        return job_exit_status(self._only) if plain and self._only else application_exit_status(status)

    def _say_what_is_served(self) -> None:
        for offer in self._application._offers if self._application.id in self._connection.servers else ():
            access = "and may change" if offer.writable else "read-only without :rw"
            say(printable(f"serving {offer.root}, which jobs reach by the relative path {offer.path!r}, {access}"))

    def _chunks(self) -> Iterator[tuple[StreamName, bytes]]:
        if only := only_job(self._watch):
            live = LiveJob(self._watch, only, self._relayed(only), self._tell_all)
            yield from live.chunks()
            self._only = live.job
            self._reuse.add(live.job)
        else:
            for page in pages_as_they_end(self._watch):
                yield from self._whole(page)
        while not self._watch.over:
            self._watch.await_change()

    def _whole(self, jobs: list[JobStatus]) -> Iterator[tuple[StreamName, bytes]]:
        reader = LogReader(self._connection, jobs)
        self._unreturned += filter(returns_files, jobs)
        for job in jobs:
            self._reuse.add(job)
            for attempt in job.logged_attempts:
                yield from ((name, chunk) for name in self._relayed(job) for chunk in reader.read(job, attempt, name))
                if len(self._moves) < _NOTES_TOLD:
                    self._tell_move(job, attempt)
            for attempt in job.attempts:
                self._tell_notes(job, attempt)

    def _relayed(self, job: JobStatus) -> list[StreamName]:
        return [name for name in self._streams if name not in job.stream_files]

    def _return_files(self) -> None:
        """Of the jobs that have ended. Whatever goes wrong is met again, and told, by the fetch at the end."""
        from idlegrid._htcondor.returns import Returns

        with suppress(GridError, OSError):
            returns = Returns(replace(self._connection, progress=False), self._watch.status)
            returns.add(self._unreturned)
            returns.write(self._to, overwrite=self._overwrite, quietly=True)
        self._unreturned, self._last_return = [], time.monotonic()

    def _tell_all(self, job: JobStatus, attempt: Attempt) -> None:
        self._tell_notes(job, attempt)
        self._tell_move(job, attempt)
        if (race := describe_race(job, attempt)) and (attempt.number, race) not in self._races:
            self._races.add((attempt.number, race))
            self._tell(job, attempt, race)

    def _tell_move(self, job: JobStatus, attempt: Attempt) -> None:
        if (job.id, attempt.number) not in self._moves and (move := describe_move(job, attempt)):
            self._moves.add((job.id, attempt.number))
            self._tell(job, attempt, move)

    def _tell_notes(self, job: JobStatus, attempt: Attempt) -> None:
        """Each once, since every job of a sweep may have the same."""
        for note in attempt.notes:
            if note not in self._notes and len(self._notes) < _NOTES_TOLD:
                self._notes.add(note)
                self._tell(job, attempt, note)

    def _tell(self, job: JobStatus, attempt: Attempt, text: str) -> None:
        self._say(f"job {job.id}, attempt {attempt.number}: {text}")

    def _say(self, text: str) -> None:
        self._bar.hide()
        if self._mid_line:
            print(file=sys.stderr)
            self._mid_line = False
        say(text)

    def _write(self, name: StreamName, chunk: bytes) -> None:
        if name in self._terminals:
            self._bar.hide()
            self._mid_line = not chunk.endswith(b"\n")
        self._files[name].write(chunk)
        self._files[name].flush()

    def _show(self, status: ApplicationStatus) -> None:
        for line in self._level.lines(status):
            self._say(line)
        # A bar would wipe out a line that a job has not finished.
        if not self._mid_line:
            show_jobs(self._bar, status)
        if self._unreturned and time.monotonic() - self._last_return > _BETWEEN_RETURNS:
            self._return_files()


def fetch_and_tell(application: Application, to: Path | None, overwrite: bool) -> list[Path]:
    try:
        paths = application.fetch(to, overwrite=overwrite)
    except (GridError, OSError) as error:
        options = "--overwrite or --to DIR" if isinstance(error, FileConflictError) else "--to DIR"
        error.add_note(f"The outputs are kept: `idlegrid fetch {application.id}` gets them, and takes {options}.")
        raise
    if paths:
        say(f"fetched {paths[0] if len(paths) == 1 else count(len(paths), 'file')}")
    return paths


def say_earlier_outputs(application: Application) -> None:
    """For when the last steps have left nothing to fetch."""
    if others := [each.name for each in application.steps() if each.outputs and each.counts.get(JobState.SUCCEEDED)]:
        say(f"earlier steps have outputs, which --step fetches: `idlegrid fetch {application.id} --step {others[-1]}`")


def describe_item(job: JobStatus) -> str | None:
    """What a job of a sweep works on, since its name has only a number."""
    if job.name == job.step:
        return None
    own = {name: job.params[name] for name in ("file", "line") if name in job.params} or job.params
    hidden = (CLUSTER, PROCESS) if returns_files(job) or job.stream_files else ()
    return shortened(", ".join(f"{name}={value}" for name, value in own.items() if name not in hidden)) or None


def describe_move(job: JobStatus, attempt: Attempt) -> str | None:
    """None unless the attempt had started, and was then evicted or lost."""
    if attempt.outcome not in _MOVES or attempt.started is None:
        return None
    cause = f" ({attempt.message})" if attempt.message else ""
    workers = listing(host.worker for host in attempt.hosts) or where_run(attempt)
    return printable(f"{_MOVES[attempt.outcome]} {workers}{cause}{_sequel(job, attempt)}")


def describe_race(job: JobStatus, attempt: Attempt) -> str | None:
    """For an attempt whose output is being followed, and which was given a second."""
    if job.quorum > 1 or (second := _second_to(job, attempt)) is None:
        return None
    other = f"attempt {second.number} on {second.worker}"
    if attempt.outcome is None and second.outcome is None:
        return printable(f"it is late, so {other} runs as well; the first to succeed counts")
    if attempt.reason is Reason.OUTRUN:
        return printable(f"it is stopped, since {other} succeeded first; the output of that one follows")
    return printable(f"it failed; the output of {other} follows") if attempt.outcome is Outcome.FAILED else None


def _second_to(job: JobStatus, attempt: Attempt) -> Attempt | None:
    """The next attempt, if it began before this one ended."""
    later = next((each for each in job.attempts if each.number > attempt.number and each.started), None)
    return later if later and later.started and (attempt.ended is None or later.started < attempt.ended) else None


def _sequel(job: JobStatus, attempt: Attempt) -> str:
    number = attempt.number
    if second := _second_to(job, attempt):
        return f"; attempt {second.number} goes on"
    later = [each for each in job.attempts if each.number > number]
    if not later and (job.state.ended or job.state is JobState.HELD):
        return ""
    savers = [each.resumed_from for each in later if each.resumed_from]
    savers += [job.checkpoint.attempt] if job.checkpoint else []
    if any(saver <= number for saver in savers):
        return "; it resumes from its checkpoint"
    # An attempt tells what it started with only as it ends, and its own checkpoints replace that.
    if job.resumable and later and later[0].outcome in (None, Outcome.LOST) and (savers or job.state.ended):
        return "; it runs again, from its checkpoint if it had one"
    return "; it starts over"


def report_failures(application: Application, status: ApplicationStatus) -> None:
    lines = [f"application {status.id} {_VERDICTS[status.state]}: {describe_counts(status.counts)}"]
    # Skipped jobs explain themselves only when nothing here failed, as after another application.
    troubles = [state for state in (JobState.FAILED, JobState.HELD) if status.counts.get(state)]
    if not troubles and status.state is ApplicationState.FAILED:
        troubles = [JobState.SKIPPED]
    if status.counts.get(JobState.CANCELLED) and not status.counts.get(JobState.FAILED):
        cancelled = application._connection.job_page(status.id, state=JobState.CANCELLED, limit=_FAILURES_LISTED).jobs
        removed = (job for job in cancelled if job.reason is Reason.POLICY)
        lines += [printable(f"  {job.id} {job.name} {job.state}: {_cause(job)}") for job in removed]
    undecided = 0
    for state in troubles:
        jobs = application._connection.job_page(status.id, state=state, limit=_FAILURES_LISTED).jobs
        undecided += sum(job.reason is Reason.CONDITION_INVALID for job in jobs)
        lines += [printable(f"  {job.id} {job.name} {job.state}: {_cause(job)}") for job in jobs]
        if (more := status.counts.get(state, 0) - len(jobs)) > 0:
            lines.append(f"  and {more:,} more: `idlegrid jobs {status.id} --state {state}`")
        if talker := next(filter(_failed_with_stderr, jobs), None):
            lines.append(f"`idlegrid logs {talker.id} --stderr` shows that job's errors.")
    may_be_retried = JobState.FAILED in troubles and status.state is not ApplicationState.SUCCEEDED
    if undecided and undecided == status.counts.get(JobState.FAILED) and JobState.CANCELLED not in status.counts:
        lines.append("Correct the workflow, and submit it anew: `retry` would decide on the same results.")
    elif status.state is ApplicationState.FAILED or may_be_retried:
        lines.append(f"`idlegrid retry {status.id}` runs again what did not succeed.")
        if application._offers:
            lines.append(f"`idlegrid attach {status.id}` then serves its mounted folders.")
    if JobState.HELD in troubles and not (status.service_level and status.service_level.held):
        lines.append(f"`idlegrid release {status.id}` lets the held jobs run.")
    say("\n".join(lines))


def _cause(job: JobStatus) -> str:
    cause = job.message or job.reason or "its details have been deleted"
    return f"{cause} ({item})" if (item := describe_item(job)) else cause


def _failed_with_stderr(job: JobStatus) -> bool:
    attempt = job.deciding_attempt
    return bool(job.state is JobState.FAILED and attempt and attempt.stderr and attempt.stderr.size)


def application_exit_status(status: ApplicationStatus) -> int:
    return _exits.DONE if status.state is ApplicationState.SUCCEEDED else _exits.NOT_SUCCEEDED


def job_exit_status(job: JobStatus) -> int:
    """As a shell would have it. A job that failed in a way that has no status gives 1."""
    if job.state is not JobState.FAILED:
        return _exits.DONE if job.state is JobState.SUCCEEDED else _exits.NOT_SUCCEEDED
    if job.reason is Reason.PROGRAM_NOT_FOUND:
        return _exits.PROGRAM_NOT_FOUND
    if (attempt := job.deciding_attempt) and attempt.signal:
        return _exits.SIGNALLED + attempt.signal
    # Windows has statuses above 255, whose low byte may be zero.
    return (job.exit_code or 0) % 256 or _exits.NOT_SUCCEEDED
