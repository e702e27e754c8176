"""Workflows are read in child processes: a few lines of globs can ask for any amount of work, and no thread can be
stopped. A child is kept for a while, since a form asks again at each change."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from weakref import WeakValueDictionary

import msgspec
from aiohttp import web

from idlegrid_api.drafts.frames import HEADER, Kind
from idlegrid_model.drafts import Draft, Written
from idlegrid_model.errors import TooLargeError, UnavailableError
from idlegrid_model.limits import MAX_DRAFT_MEMORY, MAX_DRAFT_SECONDS
from idlegrid_model.units import format_size
from idlegrid_runtime.blocking import without_blocking

_DRAFTS = msgspec.json.Decoder(Draft)
_AT_ONCE = 2
_KEPT_SECONDS = 120
_INHERITED = ("PYTHON", "LD_LIBRARY_PATH", "SYSTEMROOT")
_ADVICE = "submit this workflow with `idlegrid submit`, which reads it on your own machine"


class Readers:
    """Each user has one reading at a time, so that no one user can keep the others waiting."""

    def __init__(self, seconds: float = MAX_DRAFT_SECONDS, memory: int = MAX_DRAFT_MEMORY) -> None:
        self._seconds = seconds
        self._memory = memory
        self._places = asyncio.Semaphore(_AT_ONCE)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._idle: dict[asyncio.subprocess.Process, asyncio.TimerHandle] = {}

    @asynccontextmanager
    async def turn(self, user: str) -> AsyncIterator[None]:
        """The limit on time is for all that is done within it."""
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(2 * self._seconds):
                    await held.enter_async_context(self._turns.setdefault(user, asyncio.Lock()))
                    await held.enter_async_context(self._places)
            except TimeoutError:
                raise UnavailableError("the grid is busy reading other workflows; try again") from None
            try:
                async with asyncio.timeout(self._seconds):
                    yield
            except TimeoutError:
                raise TooLargeError(f"the limit on reading time is {self._seconds:g} s; {_ADVICE}") from None

    async def read(self, written: Written) -> Draft:
        """Only within a turn."""
        child, kind = await self._child(), None
        try:
            kind, answer = await _ask(child, msgspec.json.encode(written))
        except (asyncio.IncompleteReadError, ConnectionError):
            raise UnavailableError(f"the process that was reading it ended; try again, or {_ADVICE}") from None
        finally:
            if kind is Kind.DRAFT:
                self._idle[child] = asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._end, child)
            else:
                self._end(child)
                await child.communicate()
        if kind is Kind.OUT_OF_MEMORY:
            raise TooLargeError(f"the limit on memory for reading is {format_size(self._memory)}; {_ADVICE}")
        if kind is Kind.TRACEBACK:
            raise RuntimeError(answer.decode())
        return await without_blocking(len(answer), partial(_DRAFTS.decode, answer))

    async def close(self) -> None:
        for child in list(self._idle):
            self._end(child)
            await child.communicate()

    async def _child(self) -> asyncio.subprocess.Process:
        while self._idle:
            child, timer = self._idle.popitem()
            timer.cancel()
            if child.returncode is None:
                return child
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "idlegrid_api.drafts.child", str(self._memory)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            # It has no use for the service's secrets.
            env={name: value for name, value in os.environ.items() if name.startswith(_INHERITED)},
        )

    def _end(self, child: asyncio.subprocess.Process) -> None:
        if timer := self._idle.pop(child, None):
            timer.cancel()
        with suppress(ProcessLookupError):
            child.kill()


READERS = web.AppKey("readers", Readers)


async def _ask(child: asyncio.subprocess.Process, request: bytes) -> tuple[Kind, bytes]:
    assert child.stdin is not None and child.stdout is not None
    child.stdin.write(HEADER.pack(Kind.WRITTEN, len(request)) + request)
    await child.stdin.drain()
    kind, length = HEADER.unpack(await child.stdout.readexactly(HEADER.size))
    return Kind(kind), await child.stdout.readexactly(length)
