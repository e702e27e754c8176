"""Blocking work beside the event loop, with the disk's errors as the grid's."""

import asyncio
import errno
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from idlegrid_model.errors import StorageFullError, UnavailableError
from idlegrid_runtime.blocking import seen_through

DISK_FULL = "storage full: the warehouse's disk has no room for this file"

T = TypeVar("T")


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise StorageFullError(DISK_FULL) from None
        raise UnavailableError(f"the warehouse cannot use its folder: {error.strerror}") from error


async def in_thread(work: Callable[..., T], *arguments: Any) -> T:
    with disk_errors():
        return await seen_through(asyncio.get_running_loop().run_in_executor(None, work, *arguments))


async def from_thread(items: Generator[T, None, None]) -> AsyncIterator[T]:
    try:
        while (item := await in_thread(next, items, None)) is not None:
            yield item
    finally:
        items.close()
