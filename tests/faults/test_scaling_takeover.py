"""Two replicas of each service, and no supervisor to bring back the one that is killed."""

import os
import signal
import time
from contextlib import contextmanager

import pytest

from idlegrid_model.ids import GRID_PARTITION
from tests.support.load import Load
from tests.support.rest import Rest
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

PARTITIONS = GRID_PARTITION + 1
SERVICES = ("api", "coordinator", "scheduler", "worker-gateway")


def pair(service):
    return [service, f"{service}-2"]


def owned(grid):
    return [grid.metric(name, "idlegrid_partitions_owned") for name in pair("coordinator")]


def await_split(grid):
    wait_until(lambda: sum(counts := owned(grid)) == PARTITIONS and all(counts), 60, "the partitions to be split")


def holder_first(grid, service, metric):
    def find():
        values = [grid.metric(name, metric) for name in pair(service)]
        return {(1, 0): pair(service), (0, 1): pair(service)[::-1]}.get(tuple(values))

    return wait_until(find, 60, f"{metric} to be 1 on one {service}")


def await_metric(grid, name, metric, value, deadline):
    wait_until(lambda: grid.metric(name, metric) == value, deadline - time.monotonic(), f"{metric} {value} on {name}")


@contextmanager
def signalled(grid, number, *names):
    pids = [grid.pid(name) for name in names]
    for pid in pids:
        os.kill(pid, number)
    try:
        yield time.monotonic()
    finally:
        if number == signal.SIGSTOP:
            for pid in pids:
                os.kill(pid, signal.SIGCONT)


def test_the_other_replica_takes_over_from_a_killed_and_from_a_frozen_one(make_grid, ledger, tmp_path):
    grid = make_grid(cpus=3, scale=dict.fromkeys(SERVICES, 2))
    app = Rest(grid.url, grid.token).submit(shell=ledger.script)
    ledger.wait_for_starts(1)
    with Load(grid, tmp_path).running() as load:
        await_split(grid)
        active, standby = holder_first(grid, "scheduler", "idlegrid_scheduler_active")
        used, spare = holder_first(grid, "worker-gateway", "idlegrid_worker_sockets")
        with signalled(grid, signal.SIGKILL, "supervisor", "api", "coordinator", active, used) as killed:
            await_metric(grid, standby, "idlegrid_scheduler_active", 1, killed + 10)
            await_metric(grid, spare, "idlegrid_worker_sockets", 1, killed + 30)
            await_metric(grid, "coordinator-2", "idlegrid_partitions_owned", PARTITIONS, killed + 30)
            load.flows()

        grid.local.up()
        await_split(grid)
        active, standby = holder_first(grid, "scheduler", "idlegrid_scheduler_active")
        with signalled(grid, signal.SIGSTOP, "coordinator-2", active) as frozen:
            await_metric(grid, standby, "idlegrid_scheduler_active", 1, frozen + 30)
            await_metric(grid, "coordinator", "idlegrid_partitions_owned", PARTITIONS, frozen + 45)
            load.flows()

        # The two that wake still hold old messages and old memories.
        await_split(grid)
        holder_first(grid, "scheduler", "idlegrid_scheduler_active")
    ledger.let_end()
    grid.cli("wait", app)
    assert len(ledger.starts()) == 1
    load.check_each_job_ran_once()
