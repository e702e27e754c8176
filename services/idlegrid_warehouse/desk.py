"""Answers the other services, and the other warehouses."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import repeat

from idlegrid_model.errors import UnavailableError
from idlegrid_model.ids import user_of_holder
from idlegrid_model.messages import Message
from idlegrid_model.storage import (
    Adopt,
    Adopted,
    DescribeWarehouse,
    Description,
    FilePin,
    FindMissing,
    Forget,
    Holdings,
    Locate,
    MeasureLog,
    MeasureStored,
    Pin,
    Prune,
    Release,
    Repair,
    Survey,
    TopUp,
    Unpin,
    WarehouseStatus,
)
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.inbox import Delivery, Inbox, acknowledge
from idlegrid_runtime.retrying import despite_outages
from idlegrid_warehouse import metrics
from idlegrid_warehouse.records.catalogue import Entry
from idlegrid_warehouse.replication.copies import Copies
from idlegrid_warehouse.replication.peers import Peers
from idlegrid_warehouse.replication.repair import Repairer
from idlegrid_warehouse.stock import Stock
from idlegrid_warehouse.tasks import SharedTasks
from idlegrid_warehouse.threads import in_thread

# Counting reads the whole catalogue, and so is given no more than this share of the time once that is slow.
_COUNTING_SHARE = 0.01
_QUICK_COUNT = 0.25


class Desk:
    def __init__(
        self, stock: Stock, peers: Peers, copies: Copies, repairer: Repairer, problem: Callable[[], str]
    ) -> None:
        self._stock = stock
        self._peers = peers
        self._copies = copies
        self._repairer = repairer
        self._problem = problem
        self._counting = SharedTasks(1)
        self._totals = {"files": 0, "bytes": 0, "stray": 0}
        self._count_again_at = 0.0

    async def serve(self, bus: Bus, inbox: Inbox) -> None:
        """Each message by itself, so that one that waits for a copy holds up no other."""

        async def attend(delivery: Delivery) -> None:
            await bus.respond(delivery, self._handle(delivery.message))
            await acknowledge([delivery])

        async with asyncio.TaskGroup() as tasks:
            while True:
                for delivery in await inbox.take():
                    tasks.create_task(attend(delivery))

    async def _handle(self, message: Message) -> object:
        match message:
            case DescribeWarehouse():
                return Description(await self._status(), self._peers.all())
            case Release():
                await despite_outages(partial(self._release, message))
            case Unpin():
                await despite_outages(partial(self._stock.pins.unpin, message.holders))
            case Prune():
                await despite_outages(partial(self._stock.pins.prune, message))
            case _ if problem := self._problem():
                raise UnavailableError(problem)
            case Pin():
                return await self._pin(message)
            case FindMissing():
                return await self._stock.missing(message.owner, message.hashes)
            case Locate():
                return Holdings([] if await self._stock.readable(message.owner, message.sha256) else [message.sha256])
            case MeasureLog():
                return await in_thread(self._stock.folder.logs.length, message.name)
            case MeasureStored():
                return await self._stock.accounts.stored(message.user)
            case TopUp():
                await self._stock.catalogue.change(message.hashes, need="short")
            case Survey():
                return await self._repairer.survey(message.hashes)
            case Adopt():
                return await self._adopt(message)
            case Repair():
                await self._repairer.order(message.without)
            case Forget():
                await self._peers.forget(message.name)
            case _:
                raise TypeError(f"a warehouse has no use for {type(message).__name__}")
        return None

    async def _pin(self, pin: Pin) -> Holdings:
        coming, refusal = await self._bring(pin.sources, {sha256: [pin.owner] for sha256 in pin.sources})
        async with self._stock.holding(set(pin.hashes) - coming, pin.owner) as (good, pending):
            now, payer = time.time(), user_of_holder(pin.holder) or pin.owner
            wanted = {each for each in zip(pin.hashes, pin.jobs or repeat(None), strict=False) if each[0] in good}
            await self._stock.pins.add(
                FilePin(sha256, pin.holder, job, pin.replicas, now, payer) for sha256, job in wanted
            )
        return self._holdings(pin.hashes, good, pending | coming, refusal)

    async def _adopt(self, adopt: Adopt) -> Adopted:
        pins, released = await self._stock.pins.sift(adopt.pins)
        sources = {pin.sha256: adopt.sources[pin.sha256] for pin in pins}
        coming, refusal = await self._bring(sources, adopt.owners, repair=True)
        async with self._stock.holding(sources.keys() - coming) as (good, pending):
            await self._stock.pins.merge(pin for pin in pins if pin.sha256 in good)
            strays = [sha256 for sha256, entry in good.items() if entry.stray]
            await self._stock.catalogue.change(strays, stray=None, due=time.time())
        return Adopted(self._holdings(sources, good, pending | coming, refusal), released)

    async def _bring(
        self, sources: Mapping[str, str], owners: Mapping[str, list[str]], *, repair: bool = False
    ) -> tuple[set[str], str]:
        if not sources:
            return set(), ""
        coming, refusal = await self._copies.bring(sources, repair=repair)
        await self._stock.catalogue.add_owners({sha256: owners[sha256] for sha256 in sources.keys() - coming})
        return coming, refusal

    def _holdings(self, asked: Collection[str], good: Mapping[str, Entry], pending: set[str], refusal: str) -> Holdings:
        return Holdings(list(set(asked) - good.keys() - pending), list(pending), refusal, self._peers.all())

    async def _release(self, release: Release) -> None:
        await self._stock.pins.release(release)
        await in_thread(self._stock.folder.logs.remove, release.application, release.jobs)

    async def _status(self) -> WarehouseStatus:
        stock = self._stock
        status = WarehouseStatus(
            name=stock.options.name,
            answers=True,
            problem=self._problem() or ("storage full" if stock.is_full else ""),
            storage=stock.storage.kind,
            free_bytes=await in_thread(stock.folder.free_bytes),
            full=stock.is_full,
            repaired=metrics.total(metrics.REPAIRS),
            rotten=metrics.total(metrics.ROTTEN),
        )
        if stock.store.is_reachable:
            status.repairing = await self._repairer.open_order() is not None
            _, status.repaired_without, status.left_short = await self._repairer.verdict()
            if time.monotonic() > self._count_again_at:
                await self._counting.attend({"totals": self._count})
            status.files, status.bytes, status.stray = (self._totals[name] for name in ("files", "bytes", "stray"))
            status.short_of_copies = await stock.catalogue.count("short")
            status.lost = await stock.catalogue.count("lost")
        return status

    async def _count(self) -> None:
        began = time.monotonic()
        self._totals = await self._stock.catalogue.totals()
        if (took := time.monotonic() - began) > _QUICK_COUNT and self._totals["files"] > 10_000:
            self._count_again_at = began + took / _COUNTING_SHARE
