"""Makes one request of those that come while another is on its way."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# A request that is waiting out an outage holds up the next for no longer than this.
_PATIENCE = 0.25


class Batches(Generic[Item, Answer]):
    def __init__(self, ask: Callable[[list[Item]], Awaitable[Answer]], most: int) -> None:
        self._ask = ask
        self._most = most
        self._filling: dict[Item, None] | None = None
        self._latest: asyncio.Task[Answer] | None = None
        self._unanswered: set[asyncio.Task[Answer]] = set()

    async def with_others(self, item: Item) -> Answer:
        """The answer to a request that has this item in it, and is sent no earlier than now."""
        if self._filling is None or self._latest is None or len(self._filling) >= self._most:
            self._filling = {}
            self._latest = asyncio.create_task(self._ask_after(self._latest, self._filling))
            self._unanswered.add(self._latest)
            self._latest.add_done_callback(self._forget)
        self._filling[item] = None
        return await asyncio.shield(self._latest)

    async def _ask_after(self, earlier: asyncio.Task[Answer] | None, items: dict[Item, None]) -> Answer:
        if earlier is not None and not earlier.done():
            await asyncio.wait([earlier], timeout=_PATIENCE)
        if self._filling is items:
            self._filling = None
        return await self._ask(list(items))

    def _forget(self, task: asyncio.Task[Answer]) -> None:
        self._unanswered.discard(task)
        if not task.cancelled():
            # All who waited for it may have left.
            task.exception()
