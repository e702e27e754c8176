"""Asks every part of the grid at the same time, and gives each a few seconds."""

import asyncio
import time
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from msgspec import Struct

from idlegrid_api.call import Grid
from idlegrid_api.queues.broker import Broker
from idlegrid_api.queues.census import list_queues
from idlegrid_model import routes
from idlegrid_model.errors import GridError, UnavailableError
from idlegrid_model.flock_messages import ListFlocks
from idlegrid_model.flocks import FlockStatus
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.operations import QueueStatus
from idlegrid_model.presence import Presence
from idlegrid_model.requests import ListApplications, ListTokens, ListWorkers, Request
from idlegrid_model.storage import DescribeWarehouse, WarehouseStatus
from idlegrid_model.tokens import Caller, Role
from idlegrid_model.views import WorkerStatus

T = TypeVar("T")

_PATIENCE = 3.0
_LAST_CALL = _PATIENCE + 0.5
_NOBODY = Caller("", Role.USER)


class Alarm(Struct):
    node: str
    resource: str


class Node(Struct):
    name: str
    running: bool = True
    partitions: list[str] = []


class Cluster(Struct):
    """What the broker's management API says, or why it says nothing."""

    nodes: list[Node] = []
    alarms: list[Alarm] = []
    problem: str | None = None


@dataclass(frozen=True, kw_only=True)
class Facts:
    """None stands for no answer."""

    cluster: Cluster
    queues: list[QueueStatus] | None
    delivers: bool
    """Whether the api's own roll call came back to it through the broker."""

    present: list[Presence]
    silent: list[Presence]
    """Heard in the last minutes, and gone without a farewell."""

    silent_partitions: list[int]
    workers: list[WorkerStatus] | None
    warehouses: list[WarehouseStatus]
    flocks: Sequence[FlockStatus] = ()


async def gather_facts(grid: Grid) -> Facts:
    began = time.monotonic()
    partitions = asyncio.gather(*(_or_none(_probe(grid, number)) for number in range(GRID_PARTITION + 1)))
    flocks = _or_none(grid.bus.ask(routes.partition(GRID_PARTITION), ListFlocks(), _PATIENCE))
    cluster, queues, _, workers, warehouses, (answers, listed_flocks) = await asyncio.gather(
        _cluster(grid.broker),
        _or_none(list_queues(grid.broker, grid.directory)),
        _or_none(grid.directory.call_roll(_PATIENCE)),
        _or_none(grid.bus.ask(routes.SCHEDULER, ListWorkers(), _PATIENCE)),
        _warehouses(grid),
        asyncio.gather(partitions, flocks),
    )
    sightings = [each for each in grid.directory.sightings() if not each.presence.leaving]
    return Facts(
        cluster=cluster,
        queues=queues,
        delivers=any(each.heard >= began for each in sightings),
        present=[each.presence for each in sightings if each.heard >= began],
        silent=[each.presence for each in sightings if each.heard < began],
        silent_partitions=[number for number, answer in enumerate(answers) if answer is None],
        workers=workers,
        warehouses=warehouses,
        flocks=listed_flocks or (),
    )


async def _probe(grid: Grid, number: int) -> object:
    """A question whose answer is empty, but needs the partition's owner and its database."""
    request: Request[Any] = ListTokens(_NOBODY) if number == GRID_PARTITION else ListApplications(_NOBODY, 1)
    return await grid.bus.ask(routes.partition(number), request, _PATIENCE)


async def _warehouses(grid: Grid) -> list[WarehouseStatus]:
    """The full list has those that died long ago too, but comes late while one hangs. So each is asked as well."""
    names = sorted(grid.warehouses.contacts.present())
    each = asyncio.gather(*(_warehouse(grid, name) for name in names))
    listed, asked = await asyncio.gather(_or_none(grid.warehouses.describe()), each)
    return asked if listed is None else listed


async def _warehouse(grid: Grid, name: str) -> WarehouseStatus:
    answer = await _or_none(grid.bus.ask(routes.warehouse(name), DescribeWarehouse(), _PATIENCE))
    return answer.status if answer else WarehouseStatus(name=name, answers=False)


async def _cluster(broker: Broker) -> Cluster:
    try:
        nodes, checked = await asyncio.gather(
            broker.manage(f"nodes?columns={','.join(Node.__struct_fields__)}", list[Node]),
            broker.manage("health/checks/alarms", Cluster),
        )
    except UnavailableError as error:
        return Cluster(problem=str(error))
    return Cluster(nodes, checked.alarms)


async def _or_none(asking: Awaitable[T]) -> T | None:
    # A timeout of its own, because a broker under an alarm holds up the sending of a question too.
    try:
        async with asyncio.timeout(_LAST_CALL):
            return await asking
    except (GridError, TimeoutError):
        return None
