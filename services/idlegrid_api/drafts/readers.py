"""Workflows are read in child processes: a few lines of globs can ask for any amount of work, and no thread can be
stopped. A child is kept for a while, since a form asks again at each change."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Protocol
from weakref import WeakValueDictionary

import msgspec
from aiohttp import web

from idlegrid_api.drafts.frames import HEADER, Kind
from idlegrid_api.submitting.submit import REFUSALS
from idlegrid_model.errors import TooLargeError, TooManyRequestsError, UnavailableError
from idlegrid_model.files import File
from idlegrid_model.limits import MAX_DRAFT_MEMORY, MAX_DRAFT_SECONDS, MAX_WAITING_DRAFTS
from idlegrid_model.units import format_size

_AT_ONCE = 2
_KEPT_SECONDS = 120
_INHERITED = ("PYTHON", "LD_LIBRARY_PATH", "SYSTEMROOT")
_ADVICE = "submit this workflow with `idlegrid submit`, which reads it on your own machine"


class Asker(Protocol):
    """The grid, as the one who asks for a reading may use it."""

    async def fetch(self, file: File) -> bytes | None: ...

    async def check_modules(self, references: list[str]) -> None: ...


@dataclass
class _Line:
    """One user's requests that wait, each with its deadline and a way to tell that its client has gone."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    waiting: dict[asyncio.Timeout, Callable[[], bool]] = field(default_factory=dict)

    @asynccontextmanager
    async def joined(self, seconds: float, has_gone: Callable[[], bool]) -> AsyncIterator[None]:
        for deadline in [each for each, is_gone in self.waiting.items() if is_gone() and not each.expired()]:
            del self.waiting[deadline]
            deadline.reschedule(0)
        if len(self.waiting) >= MAX_WAITING_DRAFTS:
            raise TooManyRequestsError(
                f"the limit on one user's workflows that wait to be read is {MAX_WAITING_DRAFTS}; try again"
            )
        async with asyncio.timeout(seconds) as deadline:
            self.waiting[deadline] = has_gone
            try:
                yield
            finally:
                self.waiting.pop(deadline, None)
        if has_gone():
            raise TimeoutError


class Readers:
    """Each user has one reading at a time, so that no one user can keep the others waiting."""

    def __init__(self, seconds: float = MAX_DRAFT_SECONDS, memory: int = MAX_DRAFT_MEMORY) -> None:
        self._seconds = seconds
        self._memory = memory
        self._places = asyncio.Semaphore(_AT_ONCE)
        self._lines: WeakValueDictionary[str, _Line] = WeakValueDictionary()
        self._idle: dict[asyncio.subprocess.Process, asyncio.TimerHandle] = {}

    @asynccontextmanager
    async def turn(self, user: str, has_gone: Callable[[], bool]) -> AsyncIterator[None]:
        """The limit on time is for all that is done within it."""
        line = self._lines.setdefault(user, _Line())
        async with AsyncExitStack() as held:
            try:
                async with line.joined(2 * self._seconds, has_gone):
                    await held.enter_async_context(line.lock)
                    await held.enter_async_context(self._places)
            except TimeoutError:
                raise UnavailableError("the grid is busy reading other workflows; try again") from None
            try:
                async with asyncio.timeout(self._seconds):
                    yield
            except TimeoutError:
                raise TooLargeError(f"the limit on reading time is {self._seconds:g} s; {_ADVICE}") from None

    async def read(self, written: bytes, asker: Asker) -> bytes:
        """Only within a turn. From a Written to a Draft, both as JSON, which the api need not decode."""
        child, kind = await self._child(), None
        try:
            kind, answer = await _converse(child, written, asker)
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
        return answer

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


async def _converse(child: asyncio.subprocess.Process, written: bytes, asker: Asker) -> tuple[Kind, bytes]:
    kind, body = await _exchange(child, Kind.WRITTEN, written)
    while kind in (Kind.FILE, Kind.MODULES):
        kind, body = await _exchange(child, *await _reply(kind, body, asker))
    return kind, body


async def _reply(kind: Kind, question: bytes, asker: Asker) -> tuple[Kind, bytes]:
    try:
        if kind is Kind.MODULES:
            await asker.check_modules(msgspec.json.decode(question, type=list[str]))
            return Kind.GRANTED, b""
        content = await asker.fetch(msgspec.json.decode(question, type=File))
    except REFUSALS as refusal:
        return Kind.REFUSED, str(refusal).encode(errors="replace")
    return (Kind.NOT_UPLOADED, b"") if content is None else (Kind.GRANTED, content)


async def _exchange(child: asyncio.subprocess.Process, kind: Kind, body: bytes) -> tuple[Kind, bytes]:
    assert child.stdin is not None and child.stdout is not None
    if child.stdin.is_closing():
        # uvloop's write would raise a RuntimeError.
        raise BrokenPipeError
    child.stdin.write(HEADER.pack(kind, len(body)) + body)
    await child.stdin.drain()
    kind, length = HEADER.unpack(await child.stdout.readexactly(HEADER.size))
    return Kind(kind), await child.stdout.readexactly(length)
