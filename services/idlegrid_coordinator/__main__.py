import asyncio
from collections import Counter

from idlegrid_coordinator import telemetry
from idlegrid_coordinator.errands.reading import Reader
from idlegrid_coordinator.owner import Owner, Surroundings, own_partition
from idlegrid_coordinator.storage import backup
from idlegrid_coordinator.storage.tables import Tables
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.states import JobState
from idlegrid_runtime import metrics
from idlegrid_runtime.authorities import signing_authorities
from idlegrid_runtime.launch import run_service
from idlegrid_runtime.retrying import despite_outages
from idlegrid_runtime.service import Service


def setup(service: Service) -> None:
    tables = Tables.from_settings(service.settings)
    warehouses = service.use_warehouses()
    surroundings = Surroundings(service.bus, warehouses, tables, Reader(warehouses), signing_authorities(service))
    partitions = range(GRID_PARTITION + 1)
    owners: set[Owner] = set()

    async def own_partitions() -> None:
        await tables.keeper.opened.wait()
        await despite_outages(tables.create_indexes)
        async with asyncio.TaskGroup() as tasks:
            for number in partitions:
                tasks.create_task(own_partition(number, surroundings, owners))

    async def hand_over() -> None:
        await asyncio.gather(*(owner.finish() for owner in owners))

    def count_jobs() -> dict[str, int]:
        total = sum((owner.job_counts() for owner in owners), Counter[JobState]())
        return {state: total[state] for state in JobState}

    service.keep_format(tables.keeper)
    service.duties.append(own_partitions)
    service.on_stop.append(hand_over)
    service.readiness["the database"] = lambda: tables.keeper.opened.is_set() and tables.store.is_reachable
    service.readiness["its queues"] = lambda: len(owners) == len(partitions)
    telemetry.OWNED.set_function(lambda: sum(owner.is_loaded for owner in owners))
    metrics.gauge_by("idlegrid_jobs", "Jobs of the active applications in this coordinator", "state", count_jobs)


if __name__ == "__main__":
    run_service("coordinator", setup, {"backup": backup.back_up, "restore": backup.restore})
