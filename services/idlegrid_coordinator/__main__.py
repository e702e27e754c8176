import asyncio

from idlegrid_coordinator.owner import Surroundings, own_partition
from idlegrid_coordinator.tables import Tables
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_runtime.launch import run_service
from idlegrid_runtime.retrying import despite_outages
from idlegrid_runtime.service import Service
from idlegrid_runtime.store import Store


def setup(service: Service) -> None:
    tables = Tables(Store.from_settings(service.settings, "coordinator"))
    surroundings = Surroundings(service.bus, service.use_warehouses(), tables)
    partitions = range(GRID_PARTITION + 1)
    consuming: set[int] = set()

    async def own_partitions() -> None:
        await despite_outages(tables.create_indexes)
        async with asyncio.TaskGroup() as tasks:
            for number in partitions:
                tasks.create_task(own_partition(number, surroundings, consuming))

    service.duties.append(own_partitions)
    service.readiness["the database"] = lambda: len(consuming) == len(partitions)


if __name__ == "__main__":
    run_service("coordinator", setup)
