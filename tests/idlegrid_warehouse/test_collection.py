"""Files that nothing keeps go, and no others."""

import asyncio
import os
import random
import time
from contextlib import suppress

import aiohttp
import msgspec
import pytest

from idlegrid_model import routes
from idlegrid_model.errors import UnavailableError
from idlegrid_model.ids import checkpoint_holder, partition_of_application, partition_of_holder
from idlegrid_model.storage import FindDeleted, FindReleased, Unpin
from idlegrid_runtime import topology
from idlegrid_runtime.signing import GRID_OWNER
from tests.idlegrid_warehouse.depot import HOLDER, OWNER, hash_of
from tests.support.waiting import wait_until_async

pytestmark = pytest.mark.slow


async def gone(data, *processes):
    await wait_until_async(lambda: not any(each.path(data).exists() for each in processes), 60)


async def test_what_is_released_goes_from_every_warehouse_and_what_is_pinned_stays(depot):
    a, b = await depot.start("a", "b", COLLECT_AFTER="1s", COLLECT_UPLOADS_AFTER="1h")
    given, first, second, shared, waiting = [await a.upload() for _ in range(5)]
    await depot.pin_patiently(given)
    await depot.pin_patiently(first, second, shared, shared, jobs=[0, 1, 0, 1])
    logs = [a.folder / "logs" / "16" / f"16-{job}-1.stdout" for job in (0, 1)]
    for log in logs:
        await a.request("PUT", log.name, shelf="logs", data=b"a line")

    await depot.release(application=16, jobs=(0, 1))
    await gone(first, a, b)
    assert all(each.has(data) for each in (a, b) for data in (given, second, shared))
    assert [log.exists() for log in logs] == [False, True]

    # As if b had been away for longer than a Release lives.
    b.kill()
    await depot.release(application=16, jobs=(1, 2))
    await gone(second, a)
    depot.servers.manage("DELETE", f"queues/{depot.backends.vhost}/{topology.warehouse_inbox('b').name}")
    await b.start()
    await depot.repair()
    await gone(second, b)
    await gone(shared, b)
    assert not a.path(second).exists()

    assert await depot.warehouses.missing(OWNER, [hash_of(given)]) == []
    await depot.pin(last := await a.upload())
    await depot.release(application=16)
    await gone(last, a, b)
    assert (a.has(given), a.has(waiting), logs[0].parent.exists()) == (True, True, False)
    await depot.until("b", lambda status: status.files == 1)


async def test_a_superseded_checkpoint_goes_but_for_what_the_next_one_shares(depot):
    a, b = await depot.start("a", "b", COLLECT_AFTER="1s")
    old, shared, new = [await a.upload() for _ in range(3)]
    first, second = (checkpoint_holder(16, 0, 1, number) for number in (1, 2))
    await depot.pin(old, shared, holder=first)
    await depot.pin(shared, new, holder=second)
    await depot.bus.send(routes.WAREHOUSES, Unpin([first]))
    await gone(old, a, b)
    assert all(each.has(data) for each in (a, b) for data in (shared, new))


async def test_an_upload_waits_for_the_coordinators_however_long_they_are_away(depot):
    depot.coordinator.waiting_for = ["the database"]
    (a,) = await depot.start("a", COLLECT_AFTER="1s", COLLECT_UPLOADS_AFTER="1s")
    output, abandoned, again, released = [await a.upload() for _ in range(4)]
    await depot.pin(again, released)
    await a.upload(again)
    await depot.release()
    await gone(released, a)
    assert all(map(a.has, (output, abandoned, again)))
    assert await depot.pin(output, holder="receipt/ada/late") == []
    depot.coordinator.waiting_for = []
    await gone(abandoned, a)
    await gone(again, a)
    assert a.has(output)


async def test_the_audit_asks_in_batches_and_keeps_its_place_through_an_outage(depot):
    a = depot.plan("a", COLLECT_AFTER="1s")
    holders, applications = [f"receipt/{OWNER}/{number:04}" for number in range(2500)], range(0, 16 * 1500, 16)
    a.database.format.insert_one({"_id": 0, "format": 2, "readable_by": 2})
    a.database.pins.insert_many({"sha256": "", "holder": holder, "at": 0} for holder in holders)
    for id in applications:
        (a.folder / "logs" / str(id)).mkdir(parents=True)
        os.utime(a.folder / "logs" / str(id), (0, 0))
    asked = {FindReleased: [], FindDeleted: []}

    async def coordinate(request):
        (batches := asked[type(request)]).append(sorted(msgspec.structs.astuple(request)[0]))
        if len(batches) == 2:
            raise UnavailableError("away for a moment")
        return []

    async with asyncio.TaskGroup() as tasks:
        partitions = {partition_of_holder(HOLDER), partition_of_application(16)}
        inboxes = [await depot.bus.open_inbox(topology.partition_inbox(number)) for number in partitions]
        serving = [tasks.create_task(depot.bus.serve(inbox, coordinate)) for inbox in inboxes]
        await a.start()
        await wait_until_async(lambda: all(len(batches) >= 4 for batches in asked.values()), 60)
        for task in serving:
            task.cancel()
    assert asked[FindReleased][:4] == [holders[1500:], holders[500:1500], holders[500:1500], holders[:500]]
    assert asked[FindDeleted][:3] == [list(applications[:1000]), *[list(applications[1000:])] * 2]


async def test_the_audit_heals_a_lost_release_of_pins_and_of_logs(depot):
    (a,) = await depot.start("a", COLLECT_AFTER="1s", COLLECT_UPLOADS_AFTER="1h")
    holders = {name: f"receipt/{OWNER}/{name}" for name in ("deleted", "alive", "being-made", "renewed")}
    files = {name: await a.upload() for name in holders}
    for name, holder in holders.items():
        await depot.pin(files[name], holder=holder)
    for application in (16, 32):
        await a.request("PUT", f"{application}-0-1.stdout", shelf="logs", data=b"a line")

    async def coordinate(request):
        if isinstance(request, FindDeleted):
            return [id for id in request.applications if id == 16]
        if holders["renewed"] in request.holders:
            await depot.pin(files["renewed"], holder=holders["renewed"])
        return [holder for holder in request.holders if holder != holders["alive"]]

    a.database.pins.update_many({"holder": {"$ne": holders["being-made"]}}, {"$inc": {"at": -3600}})
    a.database.pins.update_many({"holder": holders["being-made"]}, {"$inc": {"at": 3600}})
    async with asyncio.TaskGroup() as tasks:
        partitions = {partition_of_holder(HOLDER), partition_of_application(16)}
        inboxes = [await depot.bus.open_inbox(topology.partition_inbox(number)) for number in partitions]
        serving = [tasks.create_task(depot.bus.serve(inbox, coordinate)) for inbox in inboxes]
        await gone(files["deleted"], a)
        await wait_until_async(lambda: not (a.folder / "logs" / "16").exists())
        for task in serving:
            task.cancel()
    assert [name for name, data in files.items() if a.pins(data)] == ["alive", "being-made", "renewed"]
    assert (a.folder / "logs" / "32").exists()


async def test_an_empty_or_a_wrong_catalogue_deletes_nothing(depot):
    (a,) = await depot.start("a", COLLECT_AFTER="1s", COLLECT_UPLOADS_AFTER="3s")
    files = [await a.upload()]
    await depot.pin(*files)
    # A request is answered before it is acknowledged, and the kill must not bring that one back.
    await depot.until("a", lambda status: status.files == 1)

    def swap_catalogue():
        a.database.notes.update_one({"_id": "generation"}, {"$set": {"value": "of another folder"}})
        a.database.pins.delete_many({})
        a.database.files.update_many({}, {"$set": {"due": 0}, "$unset": {"stray": ""}})

    for spoil in (swap_catalogue, a.wipe_catalogue):
        a.kill()
        spoil()
        await a.start()
        await depot.until("a", lambda status: status.stray == 1)
        await gone(await a.upload(b"never pinned %r" % spoil), a)
        assert await a.download(files[0], owner=GRID_OWNER) == (200, files[0])


async def test_a_pinned_file_is_never_collected_though_two_processes_race_and_are_killed(depot):
    quick = {"COLLECT_AFTER": "40ms", "COLLECT_UPLOADS_AFTER": "150ms"}
    steady, victim = await depot.start("a", "a", **quick)
    contents = [b"content %d" % number for number in range(12)]
    seen = {"pinned": 0, "missing": 0}
    stop = asyncio.Event()

    async def submit(number):
        chance = random.Random(number)
        while not stop.is_set():
            data, holder = chance.choice(contents), f"receipt/{OWNER}/{number}-{time.monotonic()}"
            with suppress(aiohttp.ClientError, UnavailableError):
                if chance.random() < 0.6 and await depot.warehouses.missing(OWNER, [hash_of(data)]):
                    status, _ = await chance.choice([steady, victim]).request("PUT", hash_of(data), data=data)
                    assert status in (201, 503)
            await asyncio.sleep(chance.uniform(0, 0.2))
            if await depot.pin_patiently(data, holder=holder):
                seen["missing"] += 1
                continue
            seen["pinned"] += 1
            await asyncio.sleep(chance.uniform(0, 0.2))
            assert await steady.download(data) == (200, data)
            await depot.release(holder)

    async def progress():
        goal = {outcome: count + 10 for outcome, count in seen.items()}
        await wait_until_async(lambda: all(seen[outcome] >= goal[outcome] for outcome in goal), 120)

    async with asyncio.TaskGroup() as tasks:
        for number in range(6):
            tasks.create_task(submit(number))
        for _ in range(2):
            await progress()
            victim.kill()
            await victim.start()
        await progress()
        stop.set()
    assert await steady.metric("collected_files_total") > 0
