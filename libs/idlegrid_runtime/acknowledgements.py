"""Acknowledging one consumer's messages with few frames. Each frame costs a quorum queue a write to its disk."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile

from aio_pika.abc import AbstractIncomingMessage

from idlegrid_runtime.dialling import broker_errors

_LONGEST_DELAY = 0.1
# Well below the prefetch, so that the broker never waits for us.
_MOST_DELAYED = 64


class Acknowledgements:
    """That of a message with a lifetime, such as a snapshot or a proposal, may wait for others; a request's not."""

    def __init__(self) -> None:
        self._held: dict[int | None, AbstractIncomingMessage] = {}
        """By their tags, in the order of delivery."""

        self._handled: set[int | None] = set()
        self._due: float | None = None
        self._is_waiting = False
        self._sending = asyncio.Lock()

    def hold(self, incoming: AbstractIncomingMessage) -> None:
        if not incoming.processed:
            self._held[incoming.delivery_tag] = incoming

    async def wait(self, arrived: asyncio.Event, timeout: float | None) -> None:
        """The consumer's wait for its next message, cut short to send what falls due."""
        if self._due is not None:
            left = self._due - time.monotonic()
            timeout = left if timeout is None else min(left, timeout)
        self._is_waiting = True
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await arrived.wait()
        self._is_waiting = False
        await self.settle()

    async def settle(self, handled: Iterable[AbstractIncomingMessage] = ()) -> None:
        """Notes that these are dealt with, and sends what is due."""
        now = time.monotonic()
        for incoming in handled:
            if incoming.delivery_tag in self._held:
                self._handled.add(incoming.delivery_tag)
                # A wait that has begun would not end for it.
                due = now + _LONGEST_DELAY if _may_wait(incoming) and not self._is_waiting else now
                self._due = due if self._due is None else min(due, self._due)
        if self._due is not None and (self._due <= now or len(self._handled) >= _MOST_DELAYED):
            await self._send()

    async def _send(self) -> None:
        # The broker closes the channel if a frame names a tag that another frame, sent ahead of it, has covered.
        async with self._sending:
            handled, self._handled, self._due = self._handled, set(), None
            self._held = {tag: incoming for tag, incoming in self._held.items() if not incoming.processed}
            leading = [self._held.pop(tag) for tag in list(takewhile(handled.__contains__, self._held))]
            others = [self._held.pop(tag) for tag in list(self._held) if tag in handled]
            with broker_errors():
                if leading:
                    await leading[-1].ack(multiple=True)
                for incoming in others:
                    await incoming.ack()


def _may_wait(incoming: AbstractIncomingMessage) -> bool:
    return incoming.expiration is not None and not incoming.reply_to
