"""One `map`. Its calls have no futures, which would cost more than a small call does."""

import itertools
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from types import MappingProxyType
from typing import IO, Any, NamedTuple

from idlegrid._executor.answers import load_result
from idlegrid._executor.calls import Call
from idlegrid_model.limits import MIB

_MOST_BYTES_HELD = 32 * MIB
_END = object()
_NO_KEYWORDS = MappingProxyType[str, object]({})


class _OnDisk(NamedTuple):
    offset: int
    size: int


class Shelf:
    """The pickles of results that have not been asked for yet: in memory up to a limit, and then on disk."""

    def __init__(self, most_bytes: int = _MOST_BYTES_HELD) -> None:
        self._room = most_bytes
        self._file: IO[bytes] | None = None
        self._on_disk = 0

    def put(self, pickled: bytes) -> bytes | _OnDisk:
        if len(pickled) <= self._room:
            self._room -= len(pickled)
            return pickled
        self._file = self._file or tempfile.TemporaryFile(prefix="idlegrid-")  # noqa: SIM115
        place = _OnDisk(self._file.seek(0, 2), self._file.write(pickled))
        self._on_disk += 1
        return place

    def take(self, held: bytes | _OnDisk) -> bytes:
        if isinstance(held, bytes):
            self._room += len(held)
            return held
        assert self._file is not None
        self._file.seek(held.offset)
        pickled = self._file.read(held.size)
        self._on_disk -= 1
        if not self._on_disk:
            self.close()
        return pickled

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None


class _MapCall(Call):
    __slots__ = ("outcome", "results")

    outcome: bytes | _OnDisk | BaseException
    results: "Results"

    def succeed(self, pickled: bytes) -> None:
        self.results.settle(self, pickled)

    def fail(self, error: BaseException) -> None:
        self.results.settle(self, error)

    def cancel(self) -> None:
        self.results.settle(self, CancelledError())


class Results:
    def __init__(
        self,
        function: Callable[..., object],
        arguments: Iterator[tuple[object, ...]],
        enqueue: Callable[[list[Call]], None],
        on_cancel: Callable[[], None],
    ) -> None:
        self._function = function
        self._arguments = arguments
        self._enqueue = enqueue
        self._on_cancel = on_cancel
        self._calls: dict[int, _MapCall] = {}
        self._made = 0
        self._shelf = Shelf()
        self._settled = threading.Condition()

    def call_more(self, count: int | None) -> None:
        calls = [_MapCall(self._function, args, _NO_KEYWORDS) for args in itertools.islice(self._arguments, count)]
        for call in calls:
            call.results, self._calls[self._made] = self, call
            self._made += 1
        if calls:
            self._enqueue(list(calls))

    def settle(self, call: _MapCall, outcome: bytes | BaseException) -> None:
        with self._settled:
            if call.done:
                return
            try:
                call.outcome = self._shelf.put(outcome) if isinstance(outcome, bytes) else outcome
            except OSError as error:
                call.outcome = error
            call.done = True
            if isinstance(outcome, bytes):
                call.args = ()
            self._settled.notify_all()

    def result(self, position: int, deadline: float | None, refill: int | None) -> Any:
        """With `refill`, so many more calls are made each time that so many results have been taken."""
        if (call := self._calls.get(position)) is None:
            return _END
        pickled = self._take(call, position, deadline)
        if refill and (position + 1) % refill == 0:
            self.call_more(refill)
        return load_result(pickled, call.classes)

    def _take(self, call: _MapCall, position: int, deadline: float | None) -> bytes:
        with self._settled:
            if not self._settled.wait_for(lambda: call.done, None if deadline is None else deadline - time.monotonic()):
                raise TimeoutError(f"the result of call {position} of this map has not come in time")
            if self._calls.pop(position, None) is None:
                raise CancelledError
            if isinstance(call.outcome, BaseException):
                raise call.outcome
            pickled, call.outcome = self._shelf.take(call.outcome), b""
            return pickled

    def abandon(self) -> None:
        with self._settled:
            left, self._calls = self._calls.values(), {}
            for call in left:
                call.done = True
            self._shelf.close()
            self._settled.notify_all()
        if left:
            self._on_cancel()


class InOrder(Iterator[Any]):
    """A generator would ignore a `close` before its first result."""

    def __init__(self, results: Results, deadline: float | None, refill: int | None) -> None:
        self._results = results
        self._deadline = deadline
        self._refill = refill
        self._taken = 0

    def __next__(self) -> Any:
        position, self._taken = self._taken, self._taken + 1
        try:
            if (result := self._results.result(position, self._deadline, self._refill)) is not _END:
                return result
        except BaseException as error:
            self.close()
            if isinstance(error, StopIteration):
                raise RuntimeError("a call raised StopIteration") from error
            raise
        raise StopIteration

    def close(self) -> None:
        """Cancels the calls that are left."""
        self._results.abandon()

    def __del__(self) -> None:
        """As with the standard executors, a `break` cancels the rest, and a map that nobody reads runs."""
        if self._taken:
            self.close()
