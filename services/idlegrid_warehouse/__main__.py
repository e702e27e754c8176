import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from idlegrid_model.errors import UnavailableError
from idlegrid_runtime import topology
from idlegrid_runtime.launch import run_service
from idlegrid_runtime.listeners import internal_url
from idlegrid_runtime.retrying import despite_outages
from idlegrid_runtime.service import Service
from idlegrid_warehouse import backup, metrics
from idlegrid_warehouse.browsers import welcome_browsers
from idlegrid_warehouse.desk import Desk
from idlegrid_warehouse.mounts import MountRelay
from idlegrid_warehouse.replication.copies import Copies
from idlegrid_warehouse.replication.peers import Peers
from idlegrid_warehouse.replication.repair import Repairer
from idlegrid_warehouse.stock import Stock
from idlegrid_warehouse.tasks import repeat
from idlegrid_warehouse.threads import in_thread
from idlegrid_warehouse.transfers import Transfers, count_bytes_out
from idlegrid_warehouse.upkeep.audit import Auditor
from idlegrid_warehouse.upkeep.collector import Collector
from idlegrid_warehouse.upkeep.coordinators import Coordinators
from idlegrid_warehouse.upkeep.scrub import Scrubber
from idlegrid_warehouse.upkeep.stocktaking import Stocktaking

_WATCH_EVERY = 2.0
_REPAIR_EVERY = 5.0
_TIDY_EVERY = 3600.0
_LOOK_AT_LEAST_EVERY = 60.0
# Most of them wait for a disk or a bucket, so the number of CPUs is no guide.
_THREADS = 48


class Warehouse:
    """Joins the parts, and keeps them at work."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._stock = stock = Stock(service.settings)
        self._stocktaking = Stocktaking(stock)
        self._peers = Peers(stock, service.use_warehouses().contacts)
        self._repairer = Repairer(stock, self._stocktaking, self._peers)
        copies = Copies(stock, self._peers, service.signer, service.settings.trust)
        self._desk = Desk(stock, self._peers, copies, self._repairer, lambda: self._stocktaking.problem)
        self._is_open = False

        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        metrics.FREE_BYTES.set_function(stock.folder.free_bytes)
        service.web.add_routes(Transfers(service.signer, stock, copies, lambda: self._is_open).routes())
        relay = MountRelay(service.signer, stock.options.name)
        service.web.add_routes(relay.routes())
        service.on_stop.append(relay.close)
        service.web.on_response_prepare.append(count_bytes_out)
        welcome_browsers(service.web)
        service.web.on_cleanup.append(copies.close)
        service.keep_format(stock.catalogue_format)
        service.keep_format(stock.folder_format)
        service.duties.append(self._work)
        settings = service.settings
        service.advertised.update(
            name=stock.options.name, public_url=settings.public_url, internal_url=internal_url(settings)
        )
        del service.readiness["a warehouse"]
        service.readiness["the database"] = lambda: self._is_open and stock.store.is_reachable
        service.readiness["its storage"] = lambda: not self._stocktaking.problem

    async def _work(self) -> None:
        stock, bus, options = self._stock, self._service.bus, self._stock.options
        await self._open()
        inbox = await bus.open_inbox(topology.warehouse_inbox(options.name))
        self._is_open = True
        await self._service.directory.introduce()
        collect_every = min(options.collect_after / 4, options.collect_uploads_after / 4, _LOOK_AT_LEAST_EVERY)
        coordinators, auditor = Coordinators(self._service.directory), Auditor(stock, bus)
        scrubber = Scrubber(stock, self._stocktaking)
        async with asyncio.TaskGroup() as tasks:
            for work in (
                self._desk.serve(bus, inbox),
                repeat(self._stocktaking.watch, _WATCH_EVERY),
                repeat(stock.accounts.settle, _WATCH_EVERY),
                repeat(self._peers.watch, _WATCH_EVERY),
                repeat(coordinators.watch, _WATCH_EVERY),
                repeat(self._repairer.work, _REPAIR_EVERY, stock.needs_repair),
                repeat(scrubber.scrub_if_due, min(options.scrub_every / 4, _LOOK_AT_LEAST_EVERY)),
                repeat(Collector(stock, self._stocktaking, coordinators).collect, collect_every),
                repeat(auditor.audit_pins, collect_every),
                repeat(auditor.audit_logs, collect_every),
                repeat(self._tidy, _TIDY_EVERY),
            ):
                tasks.create_task(work)

    async def _open(self) -> None:
        await self._stock.catalogue_format.opened.wait()
        await self._stock.folder_format.opened.wait()
        await despite_outages(self._stock.create_indexes)
        await despite_outages(self._peers.load)
        # Another warehouse's storage is refused here. One that is out of reach shows in the status.
        with suppress(UnavailableError):
            await self._stocktaking.read_label()

    async def _tidy(self) -> None:
        await in_thread(self._stock.folder.uploads.remove_abandoned)


def setup(service: Service) -> None:
    Warehouse(service)


if __name__ == "__main__":
    run_service("warehouse", setup, {"backup": backup.back_up, "restore": backup.restore})
