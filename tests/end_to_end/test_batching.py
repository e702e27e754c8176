"""What speed rests on, as counts rather than times; and that handing jobs ahead costs neither balance nor urgency."""

import asyncio
from collections import Counter

import aio_pika
import pytest

from idlegrid import Grid
from idlegrid_model.ids import partition_of_user
from idlegrid_model.tokens import ADMIN_USER
from idlegrid_runtime import topology
from tests.support.ledger import Ledger
from tests.support.waiting import wait_until, wait_until_async


@pytest.fixture
def grid(make_grid):
    return make_grid(workers=1, cpus=2)


@pytest.fixture
def client(grid):
    with Grid(grid.url, grid.token) as client:
        yield client


def journal_entries(servers, grid):
    database = servers.mongo[f"{grid.backends.database}_coordinator"]
    partition = partition_of_user(ADMIN_USER)
    ids = [entry["_id"] for entry in database.log.find({}, ["_id"])]
    unfolded = [id % 10**15 for id in ids if id // 10**15 == partition]
    return max(*unfolded, database.marks.find_one({"_id": partition})["sequence"])


async def test_short_jobs_share_their_messages_and_writes(servers, grid, client):
    async with await aio_pika.connect(grid.backends.amqp_url) as connection:
        witness = await (await connection.channel()).declare_queue(exclusive=True)
        await witness.bind(topology.EXCHANGE, "#")
        client.submit(["true"]).wait()
        before = journal_entries(servers, grid)
        await witness.purge()
        messages = Counter()

        async def count(message):
            messages[message.type] += 1

        def run():
            application = client.submit(["echo", "{index}"], array=range(3000)).wait()
            return [job.stdout() for job in application.jobs()]

        # As they come, since snapshots would expire in the queue.
        await witness.consume(count, no_ack=True)
        assert await asyncio.to_thread(run) == [b"%d\n" % index for index in range(3000)]
        writes = journal_entries(servers, grid) - before
        await wait_until_async(lambda: messages["ListJobs"] >= 3)
    # For each job. Job by job these would be at least 2, 6 and 1; a busy machine makes the batches smaller.
    assert 0 < writes / 3000 < 0.1
    assert 0 < messages.total() / 3000 < 0.4, messages
    assert 0 < messages["Proposals"] / 3000 < 0.05
    assert messages["ListJobs"] <= 4


def test_a_million_jobs_are_accepted_in_one_small_write(servers, grid, client):
    application = client.submit(["true"], array=range(1_000_000), cpus=1000)
    assert application.counts == {"queued": 1_000_000}
    next(client.applications())
    database = servers.mongo[f"{grid.backends.database}_coordinator"]
    assert sum(len(record.get("body", "")) for record in database.records.find()) < 2000


def test_jobs_that_turn_out_long_leave_their_worker_and_yield_to_an_urgent_one(grid, client, tmp_path):
    ledger = Ledger(tmp_path)
    sweep = client.submit(shell=f"[ {{index}} -lt 100 ] || {{ {ledger.script}; }}", array=range(140))
    assert {worker for _, worker in ledger.wait_for_starts(2)} == {"local-1"}

    grid.start_worker("second", "--cpus", "2")
    assert Counter(worker for _, worker in ledger.wait_for_starts(4)) == {"local-1": 2, "second": 2}

    urgent = client.submit(["true"], priority=1)
    wait_until(lambda: len(list(sweep.jobs("running"))) == 4)
    next(sweep.jobs("running")).cancel()
    assert urgent.wait(timeout=60).state == "succeeded"

    ledger.let_end()
    assert sweep.wait().counts == {"succeeded": 139, "cancelled": 1}
    assert {len(job.attempts) for job in sweep.jobs()} == {1}


def test_an_urgent_job_does_not_wait_for_a_deep_sweep_of_short_ones(client):
    sweep = client.submit(["true"], array=range(1_000_000))
    wait_until(lambda: sweep.counts.get("succeeded", 0) > 1000)
    assert client.submit(["true"], priority=1, cpus=2).wait(timeout=60).state == "succeeded"
    assert sweep.cancel() > 900_000


def test_a_shared_input_is_one_file_on_the_worker(client, tmp_path):
    (tmp_path / "shared").write_bytes(bytes(2_000_000))
    application = client.submit(["stat", "--format=%i %Y", "shared"], inputs=tmp_path / "shared", array=range(200))
    assert len({job.stdout() for job in application.wait().jobs("succeeded")}) == 1
    assert application.counts == {"succeeded": 200}
