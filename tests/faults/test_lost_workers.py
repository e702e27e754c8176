import signal
import time

import aio_pika
import pytest

from idlegrid_model.routes import Grace
from idlegrid_model.timing import SHORT_GRACE
from idlegrid_runtime import topology
from tests.support.rest import Rest
from tests.support.waiting import wait_until, wait_until_async


@pytest.fixture
def grid(make_grid):
    return make_grid(workers=0)


@pytest.fixture
def rest(grid):
    return Rest(grid.url, grid.token)


def start_job_beside_an_idle_worker(grid, rest, ledger):
    first = grid.start_worker("first")
    app = rest.submit(shell=ledger.script)
    wait_until(lambda: rest.request("GET", f"/jobs/{app}_0/logs").data == b"on first\n")
    grid.start_worker("second")
    wait_until(lambda: [worker["state"] for worker in rest.json("GET", "/workers")] == ["busy", "idle"])
    return app, first


def outcomes(rest, app):
    return [(attempt["worker"], attempt["outcome"]) for attempt in rest.jobs(app)[0]["attempts"]]


async def test_it_is_the_dead_letter_that_moves_a_killed_workers_job(grid, rest, ledger):
    app, first = start_job_beside_an_idle_worker(grid, rest, ledger)
    async with await aio_pika.connect(grid.backends.amqp_url) as connection:
        channel = await connection.channel()
        grace_queue = await channel.get_queue(topology.grace_name(Grace.SHORT))
        first.kill()

        # A message that is held does not expire. A later one, that does, shows that the grace period is over.
        notice = await wait_until_async(lambda: grace_queue.get(fail=False))
        witness = await channel.declare_queue(exclusive=True)
        await witness.bind(topology.EXCHANGE, "witness")
        for _ in range(2):
            await (await channel.get_exchange(grace_queue.name)).publish(aio_pika.Message(b""), "witness")
            await wait_until_async(lambda: witness.get(fail=False), timeout=4 * SHORT_GRACE)
        assert notice.type == "SocketsClosed"
        assert (ledger.starts(), outcomes(rest, app)) == ([(0, "first")], [("first", None)])

        await notice.reject(requeue=False)
        assert ledger.wait_for_starts(2) == [(0, "first"), (0, "second")]
    assert not ledger.is_running(0)
    ledger.let_end()
    assert rest.wait(app)["state"] == "succeeded"
    assert outcomes(rest, app) == [("first", "lost"), ("second", "succeeded")]
    assert grid.cli("logs", f"{app}_0", "--attempt", 1).stdout == "on first\n"


def test_a_silent_workers_job_moves_and_on_waking_it_ends_its_copy_and_takes_new_work(grid, rest, ledger):
    app, first = start_job_beside_an_idle_worker(grid, rest, ledger)
    first.send_signal(signal.SIGSTOP)
    fell_silent = time.monotonic()
    assert ledger.wait_for_starts(2, timeout=60) == [(0, "first"), (0, "second")]
    assert time.monotonic() - fell_silent < 25

    first.send_signal(signal.SIGCONT)
    wait_until(lambda: not ledger.is_running(0))
    later = rest.submit(run=["true"])
    assert rest.wait(later)["state"] == "succeeded"
    assert outcomes(rest, later) == [("first", "succeeded")]
    ledger.let_end()
    assert rest.wait(app)["state"] == "succeeded"
    assert outcomes(rest, app) == [("first", "lost"), ("second", "succeeded")]
