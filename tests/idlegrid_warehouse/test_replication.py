"""Two warehouses that work, shared by all of these."""

import asyncio
import os

import aiohttp
import pytest
import pytest_asyncio
from yarl import URL

from idlegrid_local import retiring
from idlegrid_model.errors import InvalidError, UnavailableError
from tests.idlegrid_warehouse.depot import HOLDER, MIB, OWNER, hash_of, running_depot
from tests.support.waiting import wait_until_async

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def pair(servers, tmp_path_factory):
    async with running_depot(servers, tmp_path_factory.mktemp("depot")) as depot:
        yield depot, *await depot.start("a", "b")


async def read(url):
    async with aiohttp.request("GET", URL(url, encoded=True)) as response:
        return await response.read()


async def test_a_pin_returns_only_once_both_have_each_file(pair):
    depot, a, b = pair
    files = [await a.upload(), await b.upload(), await a.upload(b""), await b.upload(os.urandom(3 * MIB))]
    assert await depot.pin_patiently(*files, b"never uploaded", jobs=[0, 1, 2, 3, 4]) == [hash_of(b"never uploaded")]
    for job, data in enumerate(files):
        assert (a.has(data), b.has(data)) == (True, True)
        assert a.pins(data) == b.pins(data) == {(HOLDER, job)}
    assert await depot.warehouses.missing(OWNER, list(map(hash_of, files))) == []


async def test_one_copy_is_all_that_is_made_when_one_is_asked_for(pair):
    depot, a, b = pair
    data = await a.upload()
    assert await depot.pin(data, replicas=1) == []
    await depot.repair()
    assert not b.has(data)
    assert await b.download(data) == (200, data)
    assert await b.download(data, headers={"Range": "bytes=990-"}) == (206, data[990:])


async def test_more_copies_than_warehouses_are_refused(pair):
    depot, a, _ = pair
    with pytest.raises(InvalidError, match="the grid has 2"):
        await depot.warehouses.check_replicas(3)
    with pytest.raises(UnavailableError, match="only 2 of 3 copies"):
        await depot.pin(await a.upload(), replicas=3, holder="receipt/ada/greedy")
    await depot.release("receipt/ada/greedy")


async def test_a_hash_alone_gives_another_user_nothing(pair):
    depot, a, b = pair
    data = await a.upload()
    await depot.pin(data)
    assert await depot.pin(data, owner="eve", holder="receipt/eve/key") == [hash_of(data)]
    assert await depot.warehouses.missing("eve", [hash_of(data)]) == [hash_of(data)]
    assert [(await each.download(data, owner="eve"))[0] for each in (a, b)] == [404, 404]


async def test_a_reader_gets_good_bytes_from_a_rotten_copys_address_and_it_is_repaired(pair):
    depot, a, b = pair
    data = await a.upload()
    await depot.pin(data)
    for damaged in (a, b):
        damaged.rot(data)
        assert await damaged.download(data) == (200, data)
        assert await read(await depot.warehouses.find("files", hash_of(data), OWNER)) == data
        await wait_until_async(lambda damaged=damaged: damaged.has(data))
    assert await b.metric("rotten_files_total") >= 1
    await depot.until("b", lambda status: status.repaired >= 1)


async def test_rot_is_neither_copied_nor_counted(pair):
    depot, a, b = pair
    alone, twice = await a.upload(), await b.upload(await a.upload())
    a.rot(alone)
    a.rot(twice)
    assert await depot.pin_patiently(alone, twice, replicas=2) == [hash_of(alone)]
    assert (b.path(alone).exists(), a.has(twice)) == (False, True)
    assert await depot.warehouses.missing(OWNER, [hash_of(alone)]) == [hash_of(alone)]


async def test_an_ordered_repair_finds_what_nobody_has_read_and_tells_what_is_lost(pair):
    depot, a, b = pair
    rotten, removed, lost = files = [await a.upload() for _ in range(3)]
    await depot.pin(*files)
    a.rot(rotten)
    b.path(removed).unlink()
    a.rot(lost)
    b.path(lost).unlink()
    await depot.repair()
    assert (a.has(rotten), b.has(removed), b.path(lost).exists()) == (True, True, False)
    assert [each.lost for each in await depot.warehouses.describe()] == [1, 1]
    await b.upload(lost)
    await depot.repair()
    assert a.has(lost)
    assert [each.lost for each in await depot.warehouses.describe()] == [0, 0]


async def test_a_live_log_is_read_where_most_of_it_is(pair):
    depot, a, b = pair
    for name, (short, long) in {"16-0-1.stdout": (a, b), "16-0-1.stderr": (b, a)}.items():
        await short.request("PUT", name, shelf="logs", data=b"one")
        await long.request("PUT", name, shelf="logs", data=b"one two")
        assert await read(await depot.warehouses.find("logs", name)) == b"one two"


async def test_a_copy_that_many_ask_for_is_made_once(pair):
    depot, a, b = pair
    data = await a.upload(os.urandom(20 * MIB))
    before = await b.metric('bytes_total{direction="in"}')
    assert await asyncio.gather(*(depot.pin_patiently(data) for _ in range(5))) == [[]] * 5
    assert await b.metric('bytes_total{direction="in"}') - before == len(data)
    assert await a.metric('bytes_total{direction="out"}') >= len(data)


async def test_a_warehouse_is_retired_by_a_repair_without_it(pair):
    depot, a, b = pair
    data = await b.upload()
    await depot.pin(data, replicas=1)
    await depot.repair(without="b")
    assert (a.has(data), a.pins(data)) == (True, {(HOLDER, None)})


async def test_a_hand_over_that_fell_short_says_so_after_its_files_are_counted_again(pair):
    depot, _, b = pair
    await depot.repair(without="b")
    before = (await depot.status("b")).left_short
    await depot.pin(await b.upload(), replicas=2)
    await depot.repair(without="b")
    await depot.until("b", lambda status: status.short_of_copies == 0)
    statuses = await depot.warehouses.describe()
    assert statuses[1].left_short == before + 1
    assert "fewer copies than they should" in retiring.hindrance(statuses, "b")
    await depot.repair()
    assert [(each.repaired_without, each.left_short) for each in await depot.warehouses.describe()] == [("", 0)] * 2
