"""One call, from its submit until it has an outcome."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any

from idlegrid._executor.answers import load_result

_numbers = itertools.count()


class Call(ABC):
    __slots__ = ("args", "done", "failures", "function", "kwargs", "number", "running")

    def __init__(self, function: Callable[..., object], args: tuple[object, ...], kwargs: Mapping[str, object]) -> None:
        # Each partial may be new, while the function and the large arguments in it are shared.
        while isinstance(function, partial) and type(function).__call__ is partial.__call__:
            args, kwargs = function.args + args, {**function.keywords, **kwargs}
            function = function.func
        self.function, self.args, self.kwargs = function, args, kwargs
        self.number = next(_numbers)
        self.failures = 0
        self.running = False
        self.done = False

    @property
    def kind(self) -> Hashable:
        """Calls of one kind are expected to take about as long as each other."""
        return getattr(self.function, "__code__", None) or self.name

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", type(self.function).__name__))

    @abstractmethod
    def succeed(self, pickled: bytes) -> None: ...

    @abstractmethod
    def fail(self, error: BaseException) -> None: ...

    @abstractmethod
    def cancel(self) -> None: ...


class FutureCall(Call):
    __slots__ = ("future",)

    future: "CallFuture"

    def succeed(self, pickled: bytes) -> None:
        try:
            result = load_result(pickled)
        except Exception as error:
            self.fail(error)
            return
        self.done = True
        with suppress(InvalidStateError):
            self.future.set_result(result)
        self.future.let_go()

    def fail(self, error: BaseException) -> None:
        self.done = True
        with suppress(InvalidStateError):
            self.future.set_exception(error)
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
