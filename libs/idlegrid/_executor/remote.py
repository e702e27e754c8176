"""Runs one batch of calls, as a job. It is sent with the job, and may count only on Python and on its own cloudpickle.

Its standard output is a stream of records, since the grid keeps that however a job ends.
"""

import _thread
import binascii
import builtins
import io
import os
import pickle
import signal
import struct
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from types import BuiltinFunctionType, FunctionType, ModuleType

TYPE_CHECKING = False  # `typing` would add a third to the time that this takes to start.
if TYPE_CHECKING:
    from typing import Any

FOLDER = ".idlegrid"
CALLS, SOURCES = "calls", "sources.zip"
INLINE_VARIABLE = "IDLEGRID_CALLS"
IN_FILE = "file"

GREETING = b"\0idlegrid calls 1\n"
HEADER = struct.Struct("<cffQ")
"""A record's kind, its call's seconds of running and of loading, and the length of what follows."""

RETURNED, RAISED, PRINTED, LAST = b"R", b"X", b"P", b"L"
"""After LAST, which holds a number, only so many calls are made in all."""

MOST_RESULT_BYTES = 32 << 20

_SECONDS_TO_EXIT = 1.0
_ATOMS = frozenset({bytes, str, int, float, complex, bool, type(None)})

Pickled = bytes | str
"""A value's pickle and then one of the classes that it defines, by name; or the name of a file that holds both."""

CLASS_PREFIX = "class "

_classes: dict[str, type] = {}
_class_names: dict[int, str] = {}
"""The client's classes go back by name. Their definitions would be slow, and would replace its methods with copies."""


class Channel(io.RawIOBase):
    """The job's standard output. As a file, it makes records of what is printed."""

    def __init__(self) -> None:
        self.lock = _thread.RLock()
        self.pid = os.getpid()
        self.result_bytes = 0
        self._file = os.fdopen(os.dup(1), "wb")
        # What C libraries and other processes write cannot be framed.
        os.dup2(2, 1)
        self._file.write(GREETING)
        self._file.flush()

    def send(self, kind: bytes, data: bytes, seconds: float = 0.0, loading: float = 0.0) -> None:
        with self.lock:
            self._file.write(HEADER.pack(kind, seconds, loading, len(data)))
            self._file.write(data)
            self._file.flush()

    def write(self, data: "Any") -> int:
        if os.getpid() != self.pid:
            return os.write(2, data)
        self.send(PRINTED, bytes(data))
        return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 1


class Clock:
    """Stands still during imports and unpickling. Each job repeats those, so they argue for larger batches."""

    def __init__(self) -> None:
        self.loading = 0.0
        self._since: float | None = None
        self._thread = _thread.get_ident()
        builtins.__import__ = partial(self.load, builtins.__import__)

    def now(self) -> float:
        return (self._since or time.perf_counter()) - self.loading

    def load(self, loader: "Callable[..., Any]", /, *args: object, **kwargs: object) -> "Any":
        if self._since is not None or _thread.get_ident() != self._thread:
            return loader(*args, **kwargs)
        self._since = time.perf_counter()
        try:
            return loader(*args, **kwargs)
        finally:
            self.loading += time.perf_counter() - self._since
            self._since = None


def is_plain_function(function: object) -> bool:
    """Not a method or a callable object, whose state is each call's own."""
    if isinstance(function, BuiltinFunctionType):
        return isinstance(function.__self__, ModuleType)
    return isinstance(function, FunctionType | type)


def _is_immutable(value: "Any", depth: int = 4) -> bool:
    if depth and type(value) in (tuple, frozenset):
        return all(_is_immutable(each, depth - 1) for each in value)
    return type(value) in _ATOMS


class Loader:
    """Gives each call its own copies. Only plain functions and immutable values serve one call after another."""

    def __init__(self, folder: str, functions: list[Pickled], classes: dict[str, Pickled], clock: Clock) -> None:
        self._definitions = classes
        self._folder = folder
        self._functions = functions
        self._clock = clock
        self._function: tuple[int, Any] = (-1, None)
        self._seen: set[Pickled] = set()
        self._copies: dict[str, object] = {}
        self._earlier: dict[str, object] = {}
        self._immutable: dict[str, object] = {}

    def call(self, number: int, arguments: Pickled) -> "tuple[Callable[..., object], Any, Any]":
        self._earlier, self._immutable, self._copies = self._immutable, {}, {}
        kept, function = self._function
        if kept != number:
            function = self._copy(self._functions[number])
            self._function = (number, function) if is_plain_function(function) else (-1, None)
            self._copies = {}
        args, kwargs = self._load(arguments)
        self._earlier, self._copies = {}, {}
        return function, args, kwargs

    def shared(self, name: str) -> object:
        if name.startswith(CLASS_PREFIX):
            return _classes[name] if name in _classes else self._copy(self._definitions[name])
        if name not in self._copies:
            self._copies[name] = self._large(name.partition(" ")[0])
        return self._copies[name]

    def _large(self, file: str) -> object:
        value = self._earlier[file] if file in self._earlier else self._copy(file)
        if file in self._earlier or _is_immutable(value):
            self._immutable[file] = value
        return value

    def _copy(self, pickled: Pickled) -> "Any":
        """Only the first copy is the job's cost. The rest are their calls', which a larger batch would not save."""
        if pickled in self._seen:
            return self._load(pickled)
        self._seen.add(pickled)
        return self._clock.load(self._load, pickled)

    def _load(self, pickled: Pickled) -> "Any":
        with io.BytesIO(pickled) if isinstance(pickled, bytes) else open(f"{self._folder}/{pickled}", "rb") as file:
            unpickler = Unpickler(file, self.shared)
            value, classes = unpickler.load(), unpickler.load()
        _classes.update(classes)
        _class_names.update((id(each), name) for name, each in classes.items())
        return value


class Unpickler(pickle.Unpickler):
    def __init__(self, file: "Any", look_up: Callable[[str], object]) -> None:
        super().__init__(file)
        self._look_up = look_up

    def persistent_load(self, name: str) -> object:
        return self._look_up(name)


class Run:
    def __init__(self, folder: str, batch: "dict[str, Any]") -> None:
        self._calls: list[tuple[int, Pickled]] = batch["calls"]
        self._budget: float | None = batch["budget"]
        self._repeatable: bool = batch["repeatable"]
        self._channel = Channel()
        self._printed = io.TextIOWrapper(
            io.BufferedWriter(self._channel), "utf-8", "backslashreplace", newline="\n", line_buffering=True
        )
        self._clock = Clock()
        self._loader = Loader(folder, batch["functions"], batch["classes"], self._clock)
        self._begun, self._limit = 0, len(self._calls)

    def run(self) -> None:
        sys.stdout = self._printed
        if self._budget is not None and self._limit > 1:
            _thread.start_new_thread(self._keep_to, (self._clock.now() + self._budget,))
        while self._begin():
            self._answer(*self._calls[self._begun - 1])
            if self._channel.result_bytes > MOST_RESULT_BYTES:
                self._give_up_the_rest()

    def _begin(self) -> bool:
        with self._channel.lock:
            if self._begun == self._limit:
                return False
            self._begun += 1
            return True

    def _keep_to(self, deadline: float) -> None:
        """In a thread, so that the calls behind a slow one can go elsewhere while it still runs."""
        while (left := deadline - self._clock.now()) > 0:
            time.sleep(max(left, 0.01))
        self._give_up_the_rest()

    def _give_up_the_rest(self) -> None:
        with self._channel.lock:
            if max(1, self._begun) < self._limit:
                self._limit = max(1, self._begun)
                self._channel.send(LAST, b"%d" % self._limit)

    def _answer(self, function: int, arguments: Pickled) -> None:
        started, loaded = self._clock.now(), self._clock.loading
        try:
            call, args, kwargs = self._loader.call(function, arguments)
            kind, data = RETURNED, _dump_result(call(*args, **kwargs))
        except BaseException as error:
            kind, data = RAISED, _dump_error(error, self._repeatable)
        if os.getpid() != self._channel.pid:
            os._exit(kind == RAISED)  # The call forked, and this is its child.
        if not self._printed.closed:
            self._printed.flush()
        times = () if self._repeatable else (self._clock.now() - started, self._clock.loading - loaded)
        self._channel.send(kind, data, *times)
        self._channel.result_bytes += len(data)


def _dumps(value: object) -> bytes:
    if not _classes:
        try:
            return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        except Exception:
            pass
    _cloudpickler()(file := io.BytesIO()).dump(value)
    return file.getvalue()


@cache
def _cloudpickler() -> "Any":
    """Only if it is needed, since it takes longer to import than Python does to start."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> str | None:
            return _class_names.get(id(value))

    return Pickler


def _dump_result(value: object) -> bytes:
    try:
        return _dumps(value)
    except Exception as error:
        raise pickle.PicklingError(
            f"the call's result, a {type(value).__name__}, cannot be pickled: {error}"
        ) from error


def _dump_error(error: BaseException, repeatable: bool) -> bytes:
    import traceback

    described = traceback.TracebackException.from_exception(error)
    described.stack[:] = [frame for frame in described.stack if frame.filename != _dumps.__code__.co_filename]
    text = "".join(described.format())
    if repeatable:
        # Its paths differ from one machine to the next.
        print(text, end="", file=sys.stderr)
    summary = "".join(described.format_exception_only()).strip()
    return pickle.dumps((_dump_exception(error), summary, "" if repeatable else text))


def _dump_exception(error: BaseException) -> bytes | None:
    """Pickle calls a class with the exception's `args`, which its `__init__` may refuse or change."""
    fallback = None
    for form in (error, (type(error), error.args, vars(error))):
        try:
            data = _dumps(form)
            if str(exception_from(Unpickler(io.BytesIO(data), _classes.__getitem__).load())) == str(error):
                return data
            fallback = fallback or data
        except Exception:
            continue
    return fallback


def exception_from(form: "Any") -> BaseException:
    if isinstance(form, BaseException):
        return form
    kind, args, attributes = form
    error: BaseException = kind.__new__(kind)
    error.args = args
    vars(error).update(attributes)
    return error


def _read_batch(folder: str) -> "Any":
    if (inline := os.environ.pop(INLINE_VARIABLE)) != IN_FILE:
        return pickle.loads(binascii.a2b_base64(inline))
    with open(f"{folder}/{CALLS}", "rb") as file:
        return pickle.load(file)


def _extend_path(folder: str, machine: str | None, client_path: list[str]) -> None:
    """After the standard library, and before this Python's own packages."""
    is_clients = sys.platform != "win32" and os.uname().nodename == machine
    added = [os.getcwd(), *(client_path if is_clients else ()), f"{folder}/{SOURCES}"]
    at = next((at for at, entry in enumerate(sys.path) if entry.endswith("-packages")), len(sys.path))
    sys.path[at:at] = filter(os.path.exists, added)


def _exit_soon() -> None:
    """Python would wait for ever for a thread, a process or an exit handler that a call has left."""
    time.sleep(_SECONDS_TO_EXIT)
    os._exit(0)


def main() -> None:
    # Windows ends a job with Ctrl-C, which must not pass for a call's own exception.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
    folder = os.path.abspath(FOLDER)
    batch = _read_batch(folder)
    _extend_path(folder, batch["machine"], batch["path"])
    Run(folder, batch).run()
    _thread.start_new_thread(_exit_soon, ())
