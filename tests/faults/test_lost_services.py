import os
import signal

import aio_pika
import pytest

from idlegrid_local.rabbitmq import SETTLED
from idlegrid_model.ids import partition_of_user
from idlegrid_model.tokens import ADMIN_USER
from idlegrid_runtime import topology
from tests.support.grid import RunningGrid
from tests.support.rest import Rest
from tests.support.waiting import wait_until, wait_until_async


def kill_and_await_restart(grid, *services):
    pids = {service: grid.pid(service) for service in services}
    for pid in pids.values():
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: all(grid.pid(service) not in (None, pid) for service, pid in pids.items()))


async def test_killed_services_restart_no_job_but_that_of_a_worker_that_died_with_its_gateway(make_grid, ledger):
    grid = make_grid(workers=0)
    rest = Rest(grid.url, grid.token)
    grid.start_worker("survivor", "--cpus", "2")
    app = rest.submit(shell=ledger.script, array="0-2")
    ledger.wait_for_starts(2)
    doomed = grid.start_worker("doomed")
    ledger.wait_for_starts(3)
    wait_until(lambda: rest.json("GET", f"/applications/{app}")["counts"] == {"running": 3})

    kill_and_await_restart(grid, "coordinator", "scheduler", "warehouse", "api")
    grid.local.up()
    assert rest.json("GET", f"/applications/{app}")["counts"] == {"running": 3}

    async with await aio_pika.connect(grid.backends.amqp_url) as connection:
        witness = await (await connection.channel()).declare_queue(exclusive=True)
        await witness.bind(topology.EXCHANGE, "kept.partition.all")
        os.kill(grid.pid("worker-gateway"), signal.SIGKILL)
        doomed.kill()
        lease = await wait_until_async(lambda: witness.get(fail=False), timeout=60)
    assert lease.type == "GatewayLost"
    assert [death["queue"].split(".")[1] for death in lease.headers["x-death"]] == ["grace", "lease"]

    # By the time that the lease has had its effect, every other grace period has run out too.
    wait_until(lambda: rest.jobs(app)[2]["state"] == "queued", timeout=90)
    assert [job["state"] for job in rest.jobs(app)] == ["running", "running", "queued"]
    ledger.let_end()
    assert rest.wait(app)["counts"] == {"succeeded": 3}
    assert sorted(ledger.starts()) == [(0, "survivor"), (1, "survivor"), (2, "doomed"), (2, "survivor")]


@pytest.mark.parametrize(
    "wiped",
    [False, pytest.param(True, marks=pytest.mark.slow)],
    ids=["with its queues", "before its queues had settled"],
)
def test_a_killed_broker_and_database_restart_no_job_and_lose_no_result(tmp_path, ledger, wiped):
    with RunningGrid(tmp_path / "home") as grid:
        grid.local.up(workers=1, cpus=2)
        rest = Rest(grid.url, grid.token)
        app = rest.submit(shell=f"{ledger.script}; echo done > out", outputs=["out"], array="0-3")
        ledger.wait_for_starts(2)
        broker = grid.local.plan().rabbitmq().folder
        (broker / "data" / "witness").touch()
        if wiped:
            (broker / SETTLED).unlink()
        kill_and_await_restart(grid, "rabbitmq", "mongodb")
        ledger.let_end()
        assert grid.json("wait", app)["counts"] == {"succeeded": 4}
        assert sorted(index for index, _ in ledger.starts()) == [0, 1, 2, 3]
        assert (broker / "data" / "witness").exists() is not wiped


async def test_a_message_that_fails_its_handler_is_parked_and_the_partition_goes_on(make_grid, ledger):
    grid = make_grid()
    rest = Rest(grid.url, grid.token)
    app = rest.submit(shell=ledger.script)
    ledger.wait_for_starts(1)
    async with await aio_pika.connect(grid.backends.amqp_url) as connection:
        channel = await connection.channel()
        misdirected = aio_pika.Message(b'{"revision": 1}', type="TokensChanged", headers={"version": 1})
        exchange = await channel.get_exchange(topology.EXCHANGE)
        await exchange.publish(misdirected, f"kept.partition.{partition_of_user(ADMIN_USER)}")
        ledger.let_end()
        assert rest.wait(app)["state"] == "succeeded"
        parked = await channel.get_queue(topology.PARKED_QUEUE)
        assert (await wait_until_async(lambda: parked.get(fail=False))).type == "TokensChanged"
        assert await parked.get(fail=False) is None
    assert len(ledger.starts()) == 1
