import asyncio
import itertools
import random

import pytest
from msgspec.structs import replace

from idlegrid_model.limits import MIB
from idlegrid_worker.bridge.copying import Copies, CopyError, LackingError, Side
from idlegrid_worker.connection import courier
from idlegrid_worker.connection.courier import Courier
from tests.idlegrid_worker.scripted_grid import Warehouse
from tests.support.waiting import wait_until_async

LARGE = random.Random(1).randbytes(3 * MIB)


class Crossing:
    def __init__(self, http):
        self.copies, self.source, self.target, self._courier = Copies(), Warehouse(), Warehouse(), Courier(http)

    async def copy(self, file, most_rounds=None):
        def side(url):
            async def sign():
                return [f"{url}/files/{file.sha256}"]

            return Side(self._courier, sign, most_rounds)

        await self.copies.copy(file.sha256, file, *map(side, self.urls))


@pytest.fixture
async def crossing(http, serve, monkeypatch):
    monkeypatch.setattr(courier, "pauses", lambda *_: itertools.repeat(0.001))
    made = Crossing(http)
    made.urls = await serve(made.source.routes()), await serve(made.target.routes())
    return made


@pytest.mark.parametrize("content", [b"", b"small", LARGE], ids=len)
async def test_a_file_that_many_want_crosses_once(crossing, content):
    file = crossing.source.add("in", content)
    await asyncio.gather(*(crossing.copy(file) for _ in range(5)))
    assert crossing.target.files == {file.sha256: content} and crossing.source.downloads(file) == [0] * bool(content)


async def test_a_large_file_that_is_there_does_not_cross(crossing):
    await crossing.copy(file := crossing.target.add("in", LARGE))
    with pytest.raises(CopyError, match="size"):
        await crossing.copy(replace(file, size=file.size + 1))
    assert not crossing.source.requests


@pytest.mark.parametrize("side", ["source", "target"])
async def test_a_copy_goes_on_from_where_it_was_cut(crossing, side):
    file = crossing.source.add("in", LARGE)
    getattr(crossing, side).cuts = 1
    await crossing.copy(file)
    assert crossing.target.files[file.sha256] == LARGE
    offsets = [offset for method, _, offset in crossing.target.requests if method == "PUT"]
    assert offsets == ([0] if side == "source" else [0, len(LARGE) // 2])


async def test_a_copy_outlives_one_of_those_who_wait_but_not_all(crossing):
    file, crossing.target.refusal = crossing.source.add("in", b"x"), 503
    before = asyncio.all_tasks()
    first, second = (asyncio.create_task(crossing.copy(file)) for _ in range(2))
    await wait_until_async(lambda: crossing.target.requests)
    first.cancel()
    crossing.target.refusal = None
    await second
    crossing.target.refusal = 503
    third = asyncio.create_task(crossing.copy(file))
    await asyncio.sleep(0)
    (copying,) = (task for task in asyncio.all_tasks() - before if "Copies._copy" in repr(task))
    third.cancel()
    await asyncio.wait([copying])
    assert copying.cancelled()


@pytest.mark.parametrize("size", [3, 5, 9])
async def test_other_bytes_or_another_size_never_arrive(crossing, size):
    file = replace(crossing.source.add("out", b"right"), size=size)
    if size == 5:
        crossing.source.files[file.sha256] = b"wrong" * MIB
    with pytest.raises(CopyError, match=r"hash|damaged"):
        await crossing.copy(file)
    assert not crossing.target.files and len(crossing.source.downloads(file)) <= 3


async def test_a_missing_file_a_quota_and_a_dead_warehouse_each_end_the_copy(crossing):
    with pytest.raises(LackingError, match="is not in the warehouse"):
        await crossing.copy(Warehouse().add("in", b"absent"))
    file = crossing.source.add("in", b"x")
    for crossing.target.refusal, cause in ((413, "quota"), (503, "do not answer")):
        with pytest.raises(CopyError, match=cause):
            await crossing.copy(file, most_rounds=4)
