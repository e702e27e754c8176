"""What needs no server: repair's choices, the locks, errands and settings."""

import asyncio

import pytest

from idlegrid_model.errors import FormatError, InvalidError, UnavailableError
from idlegrid_runtime.settings import Settings
from idlegrid_warehouse import tasks
from idlegrid_warehouse.options import Options
from idlegrid_warehouse.records.pins import Tally
from idlegrid_warehouse.replication.goals import Goal, plan_offers
from idlegrid_warehouse.storage.folder import Folder
from idlegrid_warehouse.storage.locks import Locks
from idlegrid_warehouse.upkeep.coordinators import Streak

DEFAULT, ONE, THREE = Tally(0, True, 0), Tally(1, False, 0), Tally(3, False, 0)


@pytest.mark.parametrize(
    ("counted", "tally", "copies", "offered", "need"),
    [
        ("a", DEFAULT, {"a": "same"}, "", None),
        ("ab", DEFAULT, {"a": "same"}, "b", "short"),
        ("ab", DEFAULT, {"a": "same", "b": "same"}, "", None),
        ("ab", DEFAULT, {"a": "same", "b": "other pins"}, "b", None),
        ("ab", DEFAULT, {}, "", "lost"),
        ("ab", ONE, {"a": "same"}, "", None),
        ("ab", THREE, {"a": "same", "b": "same"}, "", "short"),
        ("abc", THREE, {"a": "same"}, "bc", "short"),
        ("abc", DEFAULT, {"b": "same"}, "ab", "short"),
        ("b", ONE, {"a": "same"}, "b", "short"),
    ],
)
def test_repair_offers_a_file_to_those_that_should_have_it(counted, tally, copies, offered, need):
    goal = Goal("a", frozenset(counted))
    surveys = {name: {"x": copies[name]} if name in copies else {} for name in {"a", *counted}}
    offers = plan_offers(goal, {"x": tally}, surveys, {"x": set(copies)}, {})
    assert ("".join(sorted(offers)), goal.need(tally, copies)) == (offered, need)
    assert all(sources["x"] in copies for sources in offers.values())


async def test_the_collector_gets_its_turn_among_overlapping_users_and_has_it_alone(tmp_path):
    locks, inside = Locks(Folder(tmp_path)), set()

    async def use(number):
        while True:
            async with locks.keeping():
                inside.add(number)
                await asyncio.sleep(0.005 + number / 1000)
                inside.remove(number)

    users = [asyncio.create_task(use(number)) for number in range(5)]
    await asyncio.sleep(0)
    assert inside
    async with locks.collecting():
        for _ in range(10):
            await asyncio.sleep(0.002)
            assert not inside
    for user in users:
        user.cancel()
    await asyncio.wait(users)


async def test_a_long_errand_is_begun_once_and_its_failure_is_told_once(monkeypatch):
    monkeypatch.setattr(tasks, "PATIENCE", 0.001)
    errands, begun, may_end = tasks.SharedTasks(2), [], asyncio.Event()

    async def copy():
        begun.append(True)
        await may_end.wait()
        raise UnavailableError("full")

    assert [await errands.attend({"x": copy}) for _ in range(3)] == [({"x"}, [])] * 3
    may_end.set()
    await asyncio.sleep(0)
    pending, (failure,) = await errands.attend({"x": copy})
    assert (pending, str(failure), len(begun)) == (set(), "full", 1)
    await errands.attend({"x": copy})
    assert len(begun) == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [("COLLECT_AFTER", "soon"), ("COLLECT_AFTER", "0s"), ("SCRUB_RATE", "9"), ("WAREHOUSE_NAME", "A")],
)
def test_a_wrong_setting_is_named(name, value):
    with pytest.raises(InvalidError, match=f"IDLEGRID_{name}"):
        Options.from_settings(Settings({f"IDLEGRID_{name}": value}))


def test_a_streak_ends_with_a_failure_and_with_time_in_which_nobody_looked():
    streak, weekend = Streak(), 200_000
    looks = [(True, 0), (True, 20), (False, 22), (True, 24), (True, 26), (True, weekend), (True, weekend + 2)]
    assert [streak.observe(*look) for look in looks] == [0, 20, 0, 0, 2, 0, 2]


async def test_background_work_outlives_any_error_but_a_wrong_format(monkeypatch):
    monkeypatch.setattr(tasks, "_FIRST_BACKOFF", 0)
    errors = [KeyError("at"), UnavailableError("away"), ValueError(), FormatError("too new")]

    async def work():
        raise errors.pop(0)

    with pytest.raises(FormatError):
        await asyncio.wait_for(tasks.repeat(work, 0), 30)
