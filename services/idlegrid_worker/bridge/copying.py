"""Copies files between two grids' warehouses: streamed, resumed, and each once however many want it at a time.

The warehouse that receives a file checks its hash, and no more than its stated size is ever read.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

from idlegrid_model.errors import NotFoundError, first_error
from idlegrid_model.files import UPLOAD_LENGTH, UPLOAD_OFFSET, File
from idlegrid_model.limits import MIB
from idlegrid_model.mirrors import Tour
from idlegrid_worker.connection.courier import (
    Courier,
    Sign,
    WrongHashError,
    expect,
    extend,
    is_about_the_file,
    offset_in,
)

AT_ONCE = 16
"""Of small files, and as many again of large ones, so that those keep none waiting."""

_SMALL = MIB
_BLOCKS_AHEAD = 2


class CopyError(Exception):
    """Its text follows the file's name."""


class LackingError(CopyError):
    """The source does not have the file."""


class Side(NamedTuple):
    """Where a copy comes from, or goes to."""

    courier: Courier
    sign: Sign
    most_rounds: int | None = None
    """Of its warehouses with no byte moved, before the copy is given up."""


@dataclass(slots=True)
class _Shared:
    task: asyncio.Task[None]
    waiters: int = 0


class Copies:
    """For one direction."""

    def __init__(self) -> None:
        self._under_way: dict[Hashable, _Shared] = {}
        self._turns = {is_small: asyncio.Semaphore(AT_ONCE) for is_small in (True, False)}

    async def copy(self, key: Hashable, file: File, source: Side, target: Side) -> None:
        """Those with the same key share one copy, which goes on while any of them waits. Raises CopyError."""
        if (shared := self._under_way.get(key)) is None:
            shared = self._under_way[key] = _Shared(asyncio.create_task(self._copy(file, source, target)))
        shared.waiters += 1
        try:
            await asyncio.shield(shared.task)
        finally:
            shared.waiters -= 1
            if not shared.waiters:
                del self._under_way[key]
                shared.task.cancel()

    async def _copy(self, file: File, source: Side, target: Side) -> None:
        async with self._turns[file.size <= _SMALL]:
            await _Copy(file, source, target).run()


class _AlreadyThereError(Exception):
    pass


class _Copy:
    def __init__(self, file: File, source: Side, target: Side) -> None:
        self._file = file
        self._source = source
        self._target = target
        self._position = self._furthest = self._idle_rounds = 0

    async def run(self) -> None:
        tour = self._target.courier.new_tour()
        put = partial(self._put, tour)
        try:
            if not await self._target.courier.persist(tour, partial(self._sign, self._target), "uploads", put):
                raise CopyError("does not have the hash and size that it is said to have")
        except _AlreadyThereError:
            pass

    async def _sign(self, side: Side) -> list[str]:
        if side.most_rounds is not None:
            self._idle_rounds += 1
            if self._idle_rounds > side.most_rounds:
                raise CopyError("could not be copied, since the other grid's warehouses do not answer")
        if not (urls := await side.sign()):
            raise _AlreadyThereError if side is self._target else LackingError("is not in the warehouse")
        return urls

    async def _put(self, tour: Tour, url: str) -> None:
        self._position = await self._already_sent(tour, url) if self._file.size > _SMALL else 0
        offset, blocks = self._position, asyncio.Queue[bytes](_BLOCKS_AHEAD)
        try:
            async with asyncio.TaskGroup() as group:
                reading = group.create_task(self._read(blocks.put))
                await self._send(tour, url, offset, blocks)
                reading.cancel()
        except ExceptionGroup as errors:
            raise first_error(errors) from None

    async def _already_sent(self, tour: Tour, url: str) -> int:
        async with asyncio.timeout(tour.patience), self._target.courier.request("HEAD", url, {}) as response:
            expect(response, HTTPStatus.OK)
            if (length := response.headers.get(UPLOAD_LENGTH)) is not None:
                raise _AlreadyThereError if length == str(self._file.size) else WrongHashError
            return offset if (offset := offset_in(response)) <= self._file.size else 0

    async def _send(self, tour: Tour, url: str, offset: int, blocks: asyncio.Queue[bytes]) -> None:
        size = self._file.size
        # The target is not kept waiting for a source that may have nothing.
        first = await blocks.get() if offset < size else b""

        async def body() -> AsyncIterator[bytes]:
            yield first
            sent = offset + len(first)
            while sent < size:
                block = await blocks.get()
                extend(stall, tour.patience_to_send(size))
                yield block
                sent += len(block)
            extend(stall, tour.patience_to_store(size))

        headers = {UPLOAD_OFFSET: str(offset), UPLOAD_LENGTH: str(size), "Content-Length": str(size - offset)}
        async with (
            asyncio.timeout(tour.patience_to_send(size)) as stall,
            self._target.courier.request("PUT", url, headers, first if len(first) == size else body()) as response,
        ):
            if response.status == HTTPStatus.BAD_REQUEST:
                raise WrongHashError
            if response.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                raise CopyError("would pass the quota on stored bytes")
            expect(response, HTTPStatus.CREATED)

    async def _read(self, take: Callable[[bytes], Awaitable[None]]) -> None:
        tour = self._source.courier.new_tour()
        sign, get = partial(self._sign, self._source), partial(self._get, tour, take)
        if self._position < self._file.size and not await self._source.courier.persist(tour, sign, "downloads", get):
            raise LackingError("is damaged in the warehouse" if tour.saw_damage else "is not in the warehouse")

    async def _get(self, tour: Tour, take: Callable[[bytes], Awaitable[None]], url: str) -> None:
        headers = {"Range": f"bytes={self._position}-"} if self._position else {}
        request = self._source.courier.request("GET", url, headers)
        async with asyncio.timeout(tour.patience) as stall, request as response:
            if response.status == HTTPStatus.NOT_FOUND and await is_about_the_file(response):
                raise NotFoundError(await response.text(errors="replace"))
            if response.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise WrongHashError
            expect(response, HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT)
            at = self._position if response.status == HTTPStatus.PARTIAL_CONTENT else 0
            while at < self._file.size:
                if not (block := await response.content.read(min(MIB, self._file.size - at))):
                    raise WrongHashError
                stall.reschedule(None)
                at += len(block)
                if at > self._position:
                    await take(block[self._position - at :])
                    self._advance(at)
                extend(stall, tour.patience)

    def _advance(self, position: int) -> None:
        self._position = position
        if position > self._furthest:
            self._furthest, self._idle_rounds = position, 0
