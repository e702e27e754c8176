import asyncio

import pytest

from idlegrid_model.errors import UnavailableError
from idlegrid_runtime.batches import Batches


class Desk:
    def __init__(self):
        self.requests = asyncio.Queue()

    async def ask(self, items):
        answer = asyncio.get_running_loop().create_future()
        self.requests.put_nowait((items, answer))
        return await answer


def start(batches, *items):
    return [asyncio.create_task(batches.with_others(item)) for item in items]


async def test_those_that_wait_together_are_one_request_up_to_a_bound():
    desk = Desk()
    waiting = start(Batches(desk.ask, 3), "a", "b", "a", "c", "d")
    for expected in (["a", "b", "c"], ["d"]):
        items, answer = await desk.requests.get()
        assert items == expected
        answer.set_result("".join(items))
    assert await asyncio.gather(*waiting) == ["abc"] * 4 + ["d"]


async def test_nobody_gets_the_answer_to_a_request_that_had_left_nor_waits_it_out():
    desk = Desk()
    batches = Batches(desk.ask, 10)
    [first] = start(batches, "a")
    _, old = await desk.requests.get()
    later = start(batches, "a", "b")
    items, new = await desk.requests.get()
    assert items == ["a", "b"]
    new.set_result("new")
    assert await asyncio.gather(*later) == ["new", "new"]
    old.set_result("old")
    assert await first == "old"


async def test_one_that_leaves_does_not_cancel_the_others_and_all_hear_of_a_failure():
    desk = Desk()
    leaving, staying = start(Batches(desk.ask, 10), "a", "b")
    _, answer = await desk.requests.get()
    leaving.cancel()
    await asyncio.wait([leaving])
    answer.set_exception(UnavailableError("no coordinator"))
    with pytest.raises(UnavailableError):
        await staying
