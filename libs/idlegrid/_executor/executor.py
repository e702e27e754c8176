"""The standard library's interface to all of this."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future
from functools import partial
from types import TracebackType
from typing import Any, Literal, ParamSpec, TypeVar

from idlegrid._executor.calls import CallFuture, FutureCall
from idlegrid._executor.dispatcher import Dispatcher
from idlegrid._executor.mapping import InOrder, Results
from idlegrid._executor.options import positive, read_options
from idlegrid._network.connection import Connection

P = ParamSpec("P")
T = TypeVar("T")

_CALLS_PER_SLOT = 64


class GridExecutor(Executor):
    """Runs Python functions on a grid's workers. `Grid.executor` makes one, and threads may share it."""

    def __init__(self, connection: Connection, keys: Mapping[str, object]) -> None:
        self._dispatcher = Dispatcher(connection, read_options(connection, keys))

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """The future can be cancelled even while its call runs."""
        future = CallFuture(call := FutureCall(fn, args, kwargs), self._dispatcher.stop_unwanted_soon)
        self._dispatcher.enqueue([call])
        return future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int | None = None,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """`chunksize` fixes the calls in a job. With `buffersize`, only so many are made ahead of the results taken."""
        deadline = None if timeout is None else time.monotonic() + timeout
        chunksize = None if chunksize is None else positive("chunksize", chunksize)
        buffersize = None if buffersize is None else positive("buffersize", buffersize)
        self._dispatcher.check_open()
        enqueue = partial(self._dispatcher.enqueue, chunksize=chunksize)
        results = Results(fn, zip(*iterables, strict=False), enqueue, self._dispatcher.stop_unwanted_soon)
        results.call_more(buffersize)
        return InOrder(results, deadline, buffersize and min(buffersize, chunksize or 1))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._dispatcher.close(cancel_waiting=cancel_futures)
        if wait:
            self._dispatcher.wait()

    @property
    def _max_workers(self) -> int:
        """Dask keeps so many tasks submitted. They must be enough to make batches of."""
        self._dispatcher.slots.refresh()
        return _CALLS_PER_SLOT * self._dispatcher.slots.count

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> Literal[False]:
        # Ctrl-C reaches the processes of a local pool by itself, but not these.
        if isinstance(error, KeyboardInterrupt):
            self._dispatcher.abort()
        else:
            self.shutdown()
        return False
