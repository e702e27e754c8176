"""Which queues the broker has, and what is in them."""

import asyncio
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from aio_pika.abc import AbstractChannel, AbstractConnection
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct

from idlegrid_api.queues.broker import PATIENCE, Broker
from idlegrid_model.errors import UnavailableError
from idlegrid_model.operations import QueueKind, QueueStatus
from idlegrid_runtime import metrics, topology
from idlegrid_runtime.dialling import broker_errors
from idlegrid_runtime.directory import Directory

_KINDS_BY_WORD = {
    "partition": QueueKind.INBOX,
    "scheduler": QueueKind.INBOX,
    "warehouse": QueueKind.INBOX,
    "grace": QueueKind.GRACE,
    "lease": QueueKind.LEASE,
    "parked": QueueKind.PARKED,
    "discarded": QueueKind.DISCARDED,
}
_DEAD_LETTER_KINDS = (QueueKind.GRACE, QueueKind.LEASE, QueueKind.PARKED, QueueKind.DISCARDED)
_METRICS_KEPT_SECONDS = 2.0


class Listed(Struct):
    """A queue as the management API has it. The figures are some seconds old, and a new queue has none."""

    name: str
    exclusive: bool = False
    state: str = "running"
    messages_ready: int = 0
    messages_unacknowledged: int | None = None
    consumers: int = 0


class Depth(NamedTuple):
    messages: int
    consumers: int


async def list_queues(broker: Broker, directory: Directory) -> list[QueueStatus]:
    """Without the management API, only the lasting queues."""
    depths, listed = await asyncio.gather(_measure(broker, lasting_queues(directory)), _list(broker))
    return combine(depths, listed)


def lasting_queues(directory: Directory) -> list[str]:
    warehouses = {each.presence.name for each in directory.sightings("warehouse")}
    return [plan.name for plan in (*topology.shared_queues(), *map(topology.warehouse_inbox, sorted(warehouses)))]


def kind_of(name: str, *, exclusive: bool = False) -> QueueKind:
    if exclusive:
        return QueueKind.PRIVATE
    prefix, word, *_ = *name.split("."), ""
    return _KINDS_BY_WORD.get(word, QueueKind.OTHER) if prefix == topology.EXCHANGE else QueueKind.OTHER


def combine(depths: Mapping[str, Depth | None], listed: Sequence[Listed]) -> list[QueueStatus]:
    """A queue's own answer counts for more than the management API's. None is a queue that gave none."""
    queues = {name: Listed(name) for name in depths} | {each.name: each for each in sorted(listed, key=_name)}
    statuses = []
    for name, queue in queues.items():
        kind = kind_of(name, exclusive=queue.exclusive)
        depth = depths.get(name) or Depth(queue.messages_ready, queue.consumers)
        statuses.append(
            QueueStatus(
                name=name,
                kind=kind,
                dead_letter=kind in _DEAD_LETTER_KINDS,
                messages=depth.messages,
                unacknowledged=queue.messages_unacknowledged,
                consumers=depth.consumers,
                available=depths.get(name, depth) is not None and queue.state in ("running", "idle", "flow", "live"),
            )
        )
    return sorted(statuses, key=lambda status: list(QueueKind).index(status.kind))


async def depth_of(channel: AbstractChannel, name: str) -> Depth:
    answer = (await channel.declare_queue(name, passive=True)).declaration_result
    return Depth(answer.message_count or 0, answer.consumer_count or 0)


class QueueMetrics:
    """The broker is asked only when the metrics are read, and only about the lasting queues."""

    def __init__(self, broker: Broker, directory: Directory) -> None:
        self._broker = broker
        self._directory = directory
        self._depths: dict[str, Depth] = {}
        self._measured = -math.inf
        self._turn = asyncio.Lock()
        metrics.gauge_by("idlegrid_queue_messages", "Messages that wait in a queue", "queue", self._messages)
        metrics.gauge_by("idlegrid_queue_consumers", "Consumers of a queue", "queue", self._consumers)

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path == "/metrics":
            await self._refresh()
        return await handler(request)

    async def _refresh(self) -> None:
        async with self._turn:
            if time.monotonic() - self._measured > _METRICS_KEPT_SECONDS:
                depths: Mapping[str, Depth | None] = {}
                with suppress(UnavailableError):
                    depths = await _measure(self._broker, lasting_queues(self._directory))
                self._depths = {name: depth for name, depth in depths.items() if depth is not None}
                self._measured = time.monotonic()

    def _messages(self) -> dict[str, int]:
        return {name: depth.messages for name, depth in self._depths.items()}

    def _consumers(self) -> dict[str, int]:
        return {name: depth.consumers for name, depth in self._depths.items()}


async def _measure(broker: Broker, names: Sequence[str]) -> dict[str, Depth | None]:
    async with broker.connection() as connection:
        return dict(zip(names, await asyncio.gather(*(_ask(connection, name) for name in names)), strict=True))


async def _ask(connection: AbstractConnection, name: str) -> Depth | None:
    # A channel for each, because a missing queue closes it and a queue with no leader may stall it.
    with suppress(UnavailableError), broker_errors():
        async with asyncio.timeout(PATIENCE):
            return await depth_of(await connection.channel(publisher_confirms=False), name)
    return None


async def _list(broker: Broker) -> list[Listed]:
    try:
        return await broker.manage(f"queues/{broker.vhost}?columns={','.join(Listed.__struct_fields__)}", list[Listed])
    except UnavailableError:
        return []


def _name(queue: Listed) -> str:
    return queue.name
