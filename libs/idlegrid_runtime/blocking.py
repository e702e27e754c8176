"""Work on a large input goes to a thread, so that other requests and the broker's heartbeats are not held up."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from idlegrid_model.limits import KIB

_LARGE = 256 * KIB

T = TypeVar("T")


async def without_blocking(input_bytes: int, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if input_bytes > _LARGE else work()
