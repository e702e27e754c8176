"""Keeps collection apart from all that relies on a file staying, in every process that shares the folder.

They are the kernel's locks, so a process that is killed leaves none behind.
"""

import asyncio
import fcntl
import os
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from idlegrid_model.errors import UnavailableError
from idlegrid_warehouse.storage.folder import Folder
from idlegrid_warehouse.threads import disk_errors

_TRY_EVERY = 0.003
_USERS_WAIT = 10.0
# Requests queue up behind a collector that waits, so it soon gives way to a slow or frozen one.
_COLLECTOR_WAITS = 0.5
_ACCOUNTANT_WAITS = 1.0
_BACKUP_WAITS = 120.0


class Locks:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    @asynccontextmanager
    async def keeping(self) -> AsyncIterator[None]:
        """Nothing is collected meanwhile. Never nest it."""
        async with AsyncExitStack() as held:
            async with self._hold("gate", fcntl.LOCK_SH, _USERS_WAIT, "collecting"):
                await held.enter_async_context(self._hold("stock", fcntl.LOCK_SH, _USERS_WAIT, "collecting"))
            yield

    @asynccontextmanager
    async def collecting(self) -> AsyncIterator[None]:
        """The gate stops newcomers, or on a busy warehouse the collector's turn would never come."""
        async with (
            self._hold("backup", fcntl.LOCK_EX, _COLLECTOR_WAITS, "being backed up, or collecting"),
            self._hold("gate", fcntl.LOCK_EX, _COLLECTOR_WAITS, "busy"),
            self._hold("stock", fcntl.LOCK_EX, _COLLECTOR_WAITS, "busy"),
        ):
            yield

    def backing_up(self) -> AbstractAsyncContextManager[None]:
        return self._hold("backup", fcntl.LOCK_SH, _BACKUP_WAITS, "collecting")

    def accounting(self) -> AbstractAsyncContextManager[None]:
        return self._hold("accounts", fcntl.LOCK_EX, _ACCOUNTANT_WAITS, "settling its accounts")

    def taking_stock(self) -> AbstractAsyncContextManager[None]:
        return self._hold("stocktaking", fcntl.LOCK_EX, _USERS_WAIT, "taking stock")

    @asynccontextmanager
    async def _hold(self, name: str, mode: int, patience: float, obstacle: str) -> AsyncIterator[None]:
        deadline = time.monotonic() + patience
        descriptor = self._open(name)
        try:
            while not _try_lock(descriptor, mode):
                if time.monotonic() > deadline:
                    raise UnavailableError(f"the warehouse is {obstacle}; try again shortly")
                await asyncio.sleep(_TRY_EVERY)
            yield
        finally:
            os.close(descriptor)

    def _open(self, name: str) -> int:
        path, flags = f"{self._folder.locks}/{name}", os.O_RDWR | os.O_CREAT
        with disk_errors():
            try:
                return os.open(path, flags, 0o666)
            except FileNotFoundError:
                self._folder.make()
                return os.open(path, flags, 0o666)


def _try_lock(descriptor: int, mode: int) -> bool:
    with disk_errors():
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True
