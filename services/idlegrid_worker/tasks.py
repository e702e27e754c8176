"""Small tools for work beside the event loop."""

import asyncio
import contextlib
import ctypes
import math
import os
import random
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, TypeVarTuple

import psutil

from idlegrid_runtime.blocking import seen_through

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# Not as low as jobs: a thread that starves while it holds the interpreter's lock would delay their suspension.
_NICENESS = 10
_WINDOWS_THIS_THREAD, _WINDOWS_BACKGROUND = -2, 0x10000
_DARWIN_THREAD, _DARWIN_BACKGROUND = 3, 0x1000
_ALARM_SLACK = 0.001


def _give_way() -> None:
    """Lowers the CPU and I/O priority of this thread alone."""
    with contextlib.suppress(OSError, psutil.Error):
        if sys.platform == "win32":
            ctypes.windll.kernel32.SetThreadPriority(ctypes.c_void_p(_WINDOWS_THIS_THREAD), _WINDOWS_BACKGROUND)
        elif sys.platform == "darwin":
            os.setpriority(_DARWIN_THREAD, 0, _DARWIN_BACKGROUND)
        else:
            os.nice(max(0, _NICENESS - os.nice(0)))
            psutil.Process(threading.get_native_id()).ionice(psutil.IOPRIO_CLASS_IDLE)


# Not the loop's own pool, where looking up the gateway's name could queue behind large files.
_threads = ThreadPoolExecutor(16, thread_name_prefix="disk", initializer=_give_way)
_running: set[asyncio.Task[Any]] = set()


async def in_thread(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    return await seen_through(asyncio.wrap_future(_threads.submit(function, *arguments)))


def in_background(function: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
    _threads.submit(function, *arguments)


def spawn(coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """A task that nobody need keep. If it fails, the loop's exception handler hears of it at once."""
    task = asyncio.create_task(coroutine)
    _running.add(task)
    task.add_done_callback(_finished)
    return task


def _finished(task: asyncio.Task[Any]) -> None:
    _running.discard(task)
    if not task.cancelled():
        task.result()


async def for_each(items: Collection[T], action: Callable[[T], Awaitable[object]], at_once: int) -> None:
    """Stops at the first error, and raises it."""
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await action(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(at_once, len(items))):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


def pauses(first: float, longest: float) -> Iterator[float]:
    """Growing pauses between tries, with jitter so that many workers do not come back as one."""
    while True:
        yield first * random.uniform(0.5, 1)
        first = min(2 * first, longest)


class Alarm:
    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring = ring
        self._rings_soon = False
        self._timer: asyncio.TimerHandle | None = None
        self._due = math.inf

    def ring_soon(self) -> None:
        """Once the events that are already waiting have been handled, so that one ring does for all of them."""
        if not self._rings_soon:
            self._rings_soon = True
            asyncio.get_running_loop().call_soon(self._on_turn)

    def ring_by(self, deadline: float) -> None:
        """By the monotonic clock. A timer that is early is left alone, which saves making one for each job."""
        if deadline < self._due:
            if self._timer is not None:
                self._timer.cancel()
            delay = max(0.0, deadline - time.monotonic()) + _ALARM_SLACK
            self._timer, self._due = asyncio.get_running_loop().call_later(delay, self._on_time), deadline

    def _on_turn(self) -> None:
        self._rings_soon = False
        self._ring()

    def _on_time(self) -> None:
        self._timer, self._due = None, math.inf
        self._ring()
