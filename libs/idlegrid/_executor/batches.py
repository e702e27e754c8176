"""One job's calls, and what its streams and its end mean for them. No requests are made here."""

import codecs
import sys
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Protocol

from idlegrid._errors import CallFailedError
from idlegrid._executor.answers import Record, RecordReader, load_error
from idlegrid._executor.batching import Timing
from idlegrid._executor.calls import Call
from idlegrid._executor.options import Options, with_keywords
from idlegrid._executor.remote import LAST, PRINTED, RETURNED
from idlegrid_model.files import StreamName
from idlegrid_model.states import JobState, Reason
from idlegrid_model.views import JobStatus

_SHARED_LIMITS = (Reason.TIMEOUT, Reason.OUT_OF_MEMORY, Reason.OUT_OF_DISK, Reason.TOO_MANY_PROCESSES)
_LAST_WORDS = 500


class Queue(Protocol):
    def put_back(self, calls: Sequence[Call], *, chunk: bool = False, begun: bool = False) -> None: ...

    def note(self, kind: Hashable, timing: Timing) -> None: ...


class Echo:
    """Prints here what was printed there."""

    def __init__(self, stream: StreamName) -> None:
        self.tail = ""
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, data: bytes) -> None:
        text = self._decoder.decode(data)
        self.tail = (self.tail + text)[-_LAST_WORDS:]
        if (file := getattr(sys, self._stream)) is not None:
            encoding = getattr(file, "encoding", None) or "utf-8"
            with suppress(OSError, ValueError):
                file.write(text.encode(encoding, "backslashreplace").decode(encoding))
                file.flush()


class Batch:
    def __init__(self, calls: Sequence[Call], queue: Queue, options: Options, *, chunked: bool = False) -> None:
        self.calls = dict(enumerate(calls))
        """By position, those that are still this job's to answer."""

        self.repeats = False
        """Its job was interrupted, and begins again from its first call."""

        self._owed = set(calls)
        self._size = len(calls)
        self._queue = queue
        self._options = options
        self._chunked = chunked
        self.begin_attempt("")

    @property
    def is_unwanted(self) -> bool:
        """A job that has given all its answers ends by itself."""
        calls = list(self.calls.values())
        return all(call.done for call in calls) and (bool(calls) or self.repeats)

    def begin_attempt(self, worker: str) -> None:
        self.stderr, self._stdout = Echo("stderr"), Echo("stdout")
        self._worker = worker
        self._reader = RecordReader()
        self._answered, self._limit = 0, self._size

    def add_stdout(self, chunk: bytes, seconds: float) -> None:
        """`seconds` are the whole attempt's, if it has ended."""
        answers: list[tuple[Call, Record]] = []
        given_up: list[Call] = []
        for record in self._reader.add(chunk):
            if record.kind == PRINTED:
                self._stdout.add(record.data)
            elif record.kind == LAST:
                self._limit = int(record.data)
                given_up = [self.calls.pop(at) for at in list(self.calls) if at >= self._limit]
            else:
                if call := self.calls.pop(self._answered, None):
                    answers.append((call, record))
                self._answered += 1
        self._note_timings(answers, seconds)
        self._put_back(given_up, chunk=self._chunked)
        self._deliver(answers)

    def end(self, job: JobStatus) -> None:
        """After all of its streams that can be believed."""
        left, self.calls = self.calls, {}
        culprit = left.get(self._answered) if self._answered < self._limit else None
        error = self._error_of(job)
        if job.state is JobState.CANCELLED or job.deleted:
            for call in left.values():
                call.fail(error)
        elif self._options.repeatable and job.state is not JobState.SUCCEEDED:
            self._narrow_down(list(left.values()), error)
        elif not self._reader.greeted:
            for call in left.values():
                self._retry_or_fail(call, error)
        else:
            self._put_back([call for call in left.values() if call is not culprit], chunk=self._chunked)
            if culprit is not None:
                self._blame(culprit, job, error)

    def give_back(self) -> None:
        """Its job was cancelled before it began, for the sake of other calls."""
        left, self.calls = self.calls, {}
        self._put_back(list(left.values()), chunk=self._chunked)

    def fail(self, error: BaseException) -> None:
        """Also the calls that it was in the middle of answering, but not those that have gone back to the queue."""
        self.calls = {}
        for call in self._owed:
            if not call.done:
                call.fail(error)

    def _put_back(self, calls: Sequence[Call], *, chunk: bool = False, begun: bool = False) -> None:
        self._queue.put_back(calls, chunk=chunk, begun=begun)
        self._owed.difference_update(calls)

    def _deliver(self, answers: list[tuple[Call, Record]]) -> None:
        for call, record in answers:
            if record.kind == RETURNED:
                call.succeed(record.data)
            elif not call.done:
                self._retry_or_fail(call, load_error(record.data, self._worker, call.classes))

    def _note_timings(self, answers: list[tuple[Call, Record]], of_job: float) -> None:
        by_kind = defaultdict(list)
        for call, record in answers:
            by_kind[call.kind].append(record)
        for kind, records in by_kind.items():
            seconds = sum(record.seconds for record in records) / len(records)
            if self._options.repeatable:
                seconds = of_job / self._size
            self._queue.note(kind, Timing(seconds, max(record.loading for record in records)))

    def _blame(self, call: Call, job: JobStatus, error: CallFailedError) -> None:
        if (attempt := job.deciding_attempt) is not None:
            # Where many calls end their process, large batches would be packed again and again.
            self._queue.note(call.kind, Timing(attempt.seconds / (self._answered + 1), 0.0))
        if self._answered and job.reason in _SHARED_LIMITS:
            # The calls before it used some of the limit, so it gets a job to itself.
            self._put_back([call], chunk=True, begun=True)
        else:
            self._retry_or_fail(call, error)

    def _narrow_down(self, calls: list[Call], error: CallFailedError) -> None:
        """Machines do not vote on what a failed job wrote, so that cannot say which call was at fault."""
        if self._size == 1:
            for call in calls:
                self._retry_or_fail(call, error)
            return
        for half in (calls[: len(calls) // 2], calls[len(calls) // 2 :]):
            self._put_back(half, chunk=True, begun=True)

    def _retry_or_fail(self, call: Call, error: BaseException) -> None:
        call.failures += 1
        if call.failures > self._options.retries:
            call.fail(error)
        else:
            self._put_back([call], begun=True)

    def _error_of(self, job: JobStatus) -> CallFailedError:
        cause = with_keywords(job.message or "its process exited, with status 0, before the call returned")
        if job.state is JobState.CANCELLED or job.deleted:
            cause = "it was cancelled from outside this executor"
        elif job.reason is Reason.EXIT_CODE and (words := self.stderr.tail.strip().splitlines()):
            # Its stderr is about to be deleted.
            cause = f"{cause.removesuffix('; see its stderr')}, after it wrote: {words[-1]}"
        place = f" on the worker {self._worker}" if self._worker else ""
        return CallFailedError(f"the call's job {job.id} ended{place}: {cause}", job.reason or Reason.EXIT_CODE)
