"""One call, from its submit until it has an outcome."""

import itertools
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, InvalidStateError
from functools import partial
from types import CodeType, MappingProxyType
from typing import Any, TypeVar

from idlegrid._executor.answers import Classes, load_result

T = TypeVar("T")

log = logging.getLogger("idlegrid")

_NO_CLASSES: Classes = MappingProxyType({})

_numbers = itertools.count()


class Call(ABC):
    __slots__ = ("args", "classes", "done", "failures", "function", "kind", "kwargs", "name", "number", "running")

    def __init__(self, function: Callable[..., object], args: tuple[object, ...], kwargs: Mapping[str, object]) -> None:
        # Each partial may be new, while the function and the large arguments in it are shared.
        while isinstance(function, partial) and type(function).__call__ is partial.__call__:
            args, kwargs = function.args + args, {**function.keywords, **kwargs}
            function = function.func
        self.function, self.args, self.kwargs = function, args, kwargs
        self.name = _attribute(function, "__name__", str) or type(function).__name__
        self.kind: Hashable = _attribute(function, "__code__", CodeType) or self.name
        """Calls of one kind are expected to take about as long as each other."""

        self.classes = _NO_CLASSES
        self.number = next(_numbers)
        self.failures = 0
        self.running = False
        self.done = False

    @abstractmethod
    def succeed(self, pickled: bytes) -> None: ...

    @abstractmethod
    def fail(self, error: BaseException) -> None: ...

    @abstractmethod
    def cancel(self) -> None: ...


def _attribute(function: object, name: str, expected: type[T]) -> T | None:
    """A callable's own `__getattr__` may raise or return anything."""
    try:
        value = getattr(function, name, None)
    except Exception:
        return None
    return value if type(value) is expected else None


class FutureCall(Call):
    __slots__ = ("future",)

    future: "CallFuture"

    def succeed(self, pickled: bytes) -> None:
        try:
            result = load_result(pickled, self.classes)
        except BaseException as error:
            self.fail(error)
        else:
            self._settle(self.future.set_result, result)

    def fail(self, error: BaseException) -> None:
        self._settle(self.future.set_exception, error)

    def _settle(self, set_outcome: Callable[[T], None], outcome: T) -> None:
        self.done = True
        try:
            set_outcome(outcome)
        except InvalidStateError:
            pass
        except BaseException:
            # A future lets a callback's SystemExit through, and other calls depend on this thread.
            log.exception("a callback of the call of %s raised", self.name)
        self.future.let_go()

    def cancel(self) -> None:
        self.future.cancel()


class CallFuture(Future[Any]):
    """To its base class it stays pending while it runs, since only a pending future can be cancelled."""

    def __init__(self, call: FutureCall, on_cancel: Callable[[], None]) -> None:
        super().__init__()
        self._call: FutureCall | None = call
        self._on_cancel = on_cancel
        call.future = self

    def running(self) -> bool:
        call = self._call
        return call is not None and call.running and not self.done()

    def cancel(self) -> bool:
        if not super().cancel():
            return False
        with self._condition:
            call, self._call = self._call, None
        if call is not None:
            call.done = True
            # Only this makes `wait` and `as_completed` take it for done.
            self.set_running_or_notify_cancel()
            self._on_cancel()
        return True

    def let_go(self) -> None:
        """Of the call, and so of its arguments."""
        if not self.cancelled():
            self._call = None
