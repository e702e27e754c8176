"""RabbitMQ 4.2 loses the leader of a quorum queue for good if it is killed just after making the queue."""

import asyncio
import os
import shutil
import signal
import time

import aio_pika
import pytest

from idlegrid_model.ids import partition_of_user
from idlegrid_model.routes import Grace
from idlegrid_model.tokens import ADMIN_USER
from idlegrid_runtime import mending, topology
from tests.support.grid import RunningGrid
from tests.support.rest import Rest
from tests.support.waiting import wait_until, wait_until_async

pytestmark = pytest.mark.slow

SERVICES = ["api", "coordinator", "scheduler", "warehouse", "worker-gateway"]


async def make_anew_and_kill(grid, broker, plans):
    async with await aio_pika.connect(broker.url()) as connection:
        channel = await connection.channel()
        for plan in plans:
            await channel.queue_delete(plan.name)
        # The broker saves its list of queues after half a second of quiet. Rather than race that, let it save the
        # deletions, and then go on writing to a file that no longer has the list's name.
        [names] = broker.folder.glob("data/*/quorum/*/names.dets")
        wait_until(lambda: time.time() - names.stat().st_mtime > 1.5, what="the broker to save its list")
        os.replace(shutil.copy(names, broker.folder / "saved"), names)
        for plan in plans:
            await topology.declare(channel, plan)
    os.kill(killed := grid.pid("rabbitmq"), signal.SIGKILL)
    wait_until(lambda: grid.pid("rabbitmq") not in (None, killed) and not broker.obstacle(), 120, "the broker")


async def find_leaderless(broker, plans):
    async with await aio_pika.connect(broker.url()) as connection:
        probes = [asyncio.wait_for(mending.probe(connection, plan), 3) for plan in plans]
        outcomes = await asyncio.gather(*probes, return_exceptions=True)
    return {plan.name for plan, outcome in zip(plans, outcomes, strict=True) if isinstance(outcome, TimeoutError)}


async def test_services_make_leaderless_queues_anew_and_leave_the_others_alone(tmp_path):
    grace = next(plan for plan in topology.shared_queues() if plan.name == topology.grace_name(Grace.SHORT))
    plans = [topology.partition_inbox(partition_of_user(ADMIN_USER)), grace]
    lease = topology.lease_queue("unlucky")
    with RunningGrid(tmp_path / "home") as grid:
        grid.local.up(workers=1, cpus=1)
        broker = grid.local.plan().rabbitmq()
        async with await aio_pika.connect(broker.url()) as connection:
            channel = await connection.channel()
            for body in (b"first", b"second"):
                await channel.default_exchange.publish(aio_pika.Message(body), topology.PARKED_QUEUE)
        services = [grid.pid(name) for name in SERVICES]
        for pid in services:
            os.kill(pid, signal.SIGSTOP)
        await make_anew_and_kill(grid, broker, [*plans, lease])
        assert await find_leaderless(broker, plans) == {plan.name for plan in plans}
        for pid in services:
            os.kill(pid, signal.SIGCONT)

        def logs():
            return "".join(map(grid.log, SERVICES))

        wait_until(lambda: logs().count("leaderless queue made anew") >= len(plans), 120, "the mending")
        grid.local.up()
        rest = Rest(grid.url, grid.token)
        assert rest.wait(rest.submit(run=["true"]))["state"] == "succeeded"
        assert logs().count("leaderless queue made anew") == len(plans)
        assert not await find_leaderless(broker, plans)
        async with await aio_pika.connect(broker.url()) as connection:
            parked = await (await connection.channel()).get_queue(topology.PARKED_QUEUE)
            bodies = [(await wait_until_async(lambda: parked.get(fail=False))).body for _ in range(2)]
        assert bodies == [b"first", b"second"]
