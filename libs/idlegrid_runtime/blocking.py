"""Work on a large input goes to a thread, so that other requests and the broker's heartbeats are not held up."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from idlegrid_model.limits import KIB

_LARGE = 256 * KIB

T = TypeVar("T")


async def seen_through(future: "asyncio.Future[T]") -> T:
    """Even a cancellation waits for a thread's work, so that no lock is given up, or file closed, beneath it."""
    try:
        return await asyncio.shield(future)
    finally:
        while not future.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([future])


async def without_blocking(input_bytes: int, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if input_bytes > _LARGE else work()
