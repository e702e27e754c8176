"""What a job's standard output says. This is the one place where anything from a worker is unpickled."""

import io
import linecache
import pickle
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from idlegrid._executor.remote import GREETING, HEADER, PRINTED, Unpickler, exception_from

_FRAME_WITHOUT_SOURCE = re.compile(r'^  File "(.+)", line (\d+), in .*\n(?!    )', re.MULTILINE)
_FILE_ADVICE = "The worker {worker} has none of your files but those in `inputs`, a module's data files included."
_IMPORT_ADVICE = (
    "The Python of the worker {worker} lacks this module. If it is a package, make an environment that has it with"
    " grid.add_module(NAME, environment='requirements.txt'), and use grid.executor(module=NAME). If it is your own"
    " and was not sent, as when it is imported by a computed name, add its file or folder to the executor's inputs."
)

Classes = Mapping[str, type]
"""By name, those that were pickled with their definitions. Results refer to them."""


class Record(NamedTuple):
    kind: bytes
    data: bytes
    seconds: float = 0.0
    loading: float = 0.0


class RemoteTracebackError(Exception):
    """The cause of each exception that a call raised, so that its traceback is printed too."""


class RecordReader:
    def __init__(self) -> None:
        self.greeted = False
        self._held = bytearray()

    def add(self, chunk: bytes) -> Iterator[Record]:
        self._held += chunk
        if not self.greeted:
            yield from self._await_greeting()
        while self.greeted and len(self._held) >= HEADER.size:
            kind, seconds, loading, length = HEADER.unpack_from(self._held)
            if len(self._held) < (end := HEADER.size + length):
                return
            data = bytes(memoryview(self._held)[HEADER.size : end])
            del self._held[:end]
            yield Record(kind, data, seconds, loading)

    def _await_greeting(self) -> Iterator[Record]:
        """Python's own start may print, as a sitecustomize does."""
        before, greeting, after = self._held.partition(GREETING)
        if greeting:
            self.greeted, self._held = True, after
            yield from [Record(PRINTED, bytes(before))] if before else ()


def load_result(pickled: bytes, classes: Classes) -> object:
    try:
        return _loads(pickled, classes)
    except Exception as error:
        raise pickle.UnpicklingError(f"the call's result cannot be unpickled here: {error!r}") from error


def load_error(data: bytes, worker: str, classes: Classes) -> BaseException:
    try:
        pickled, summary, text = pickle.loads(data)
    except Exception as fault:
        return pickle.UnpicklingError(f"the worker {worker} sent an answer that cannot be read: {fault!r}")
    error = _exception(pickled, summary, classes)
    error.__cause__ = RemoteTracebackError(f"on the worker {worker}\n{_with_sources(text) or summary}".rstrip())
    if isinstance(error, ModuleNotFoundError):
        error.add_note(_IMPORT_ADVICE.format(worker=worker))
    elif isinstance(error, FileNotFoundError | NotADirectoryError):
        error.add_note(_FILE_ADVICE.format(worker=worker))
    return error


def _loads(pickled: bytes, classes: Classes) -> object:
    return Unpickler(io.BytesIO(pickled), classes.__getitem__).load()


def _exception(pickled: bytes | None, summary: str, classes: Classes) -> BaseException:
    if pickled is None:
        return pickle.PicklingError(f"the call raised an exception that cannot be pickled: {summary}")
    try:
        return exception_from(_loads(pickled, classes))
    except Exception as error:
        return pickle.UnpicklingError(f"the call raised an exception that cannot be unpickled ({error!r}): {summary}")


def _with_sources(text: str) -> str:
    """A worker does not have the lines of a script or a notebook."""

    def with_line(frame: re.Match[str]) -> str:
        line = linecache.getline(frame[1], int(frame[2])).strip()
        return f"{frame[0]}    {line}\n" if line else frame[0]

    return _FRAME_WITHOUT_SOURCE.sub(with_line, text)
