"""The grid's activity: each attempt's time once and when it was spent, whatever happens to workers and owners."""

import random

import pytest
from pytest import approx

from idlegrid_api.activity import Period, as_seen_by, combined
from idlegrid_coordinator.core.accounts import metering
from idlegrid_model.activity import INTERVALS, MAX_INTERVALS, GetActivity, resolution
from idlegrid_model.errors import InvalidError
from idlegrid_model.messages import Tick
from idlegrid_model.protocol import Standing, Started
from idlegrid_model.tokens import Caller, Role
from tests.support.sim import USER, A, B, Sim

HOUR, DAY = 3600, 86400


@pytest.fixture
def sim():
    sim = Sim()
    sim.send(Tick())
    return sim


def part(sim, period):
    return metering.activity(sim.partition, GetActivity(period.interval, period.numbers[0]))


def activity(sim, seconds=HOUR):
    period = Period(*resolution(seconds), sim.partition.now.wall.timestamp())
    return combined(period, [part(sim, period)], silent=0)


def tick(sim, times=1, *, holding=(), every=10):
    for _ in range(times):
        sim.wait(every)
        if holding:
            sim.announce(A, *holding)
        sim.send(Tick())


def figures(sim):
    return {key: record for key, record in sim.records.items() if key.startswith(metering.RECORD_PREFIXES)}


def test_a_long_job_shows_while_it_runs_and_adds_nothing_at_its_end(sim):
    sim.submit(main={"array": "1-3", "cpus": 4})
    tick(sim, 2)
    running = sim.run()
    tick(sim, 30, holding=[running])
    during = activity(sim)
    assert (during.queued, during.running, during.cpus, during.cpu_seconds) == (2, 1, 4, 1200)
    assert [(each.queued, each.running, each.cpus) for each in during.points[-33:]] == (
        [(0, 0, 0)] + [(3, 0, 0)] * 2 + [(2, 1, 4)] * 30
    )
    sim.end(running, seconds=300)
    tick(sim)
    for period in (HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, 366 * DAY):
        after = activity(sim, period)
        assert (after.cpu_seconds, after.total_cpu_seconds, after.succeeded, after.failed) == (1200, 1200, 1, 0)
        assert sum(each.cpus * each.seconds for each in after.points) == approx(1200, rel=0.01)
    assert max(each.cpus for each in activity(sim).points) == 4


def test_what_has_ended_outlasts_a_restart_before_any_tick_and_the_deletion_of_its_application(sim):
    app = sim.submit(main={"array": "1-2", "retries": 1})
    for outcome in ("succeeded", "failed", "failed"):
        sim.finish(outcome, seconds=2)
    sim.delete(app)
    sim.restart()
    tick(sim)
    sim.restart()
    (user,) = activity(sim).users
    assert (user.name, user.cpu_seconds, user.succeeded, user.failed) == (USER.user, 6, 1, 1)


def test_an_idle_partition_writes_nothing(sim):
    tick(sim, 3)
    assert figures(sim) == {}
    sim.act("hold", sim.submit(held={}))
    sim.submit(main={})
    sim.finish(seconds=1)
    tick(sim, 2)
    before = figures(sim)
    tick(sim, 3)
    sim.restart()
    tick(sim, 3)
    assert all(record is before.get(key) for key, record in figures(sim).items())


def test_time_without_an_owner_is_filled_in_once_the_worker_is_heard(sim):
    sim.submit(main={"array": "1-2"})
    running = sim.run()
    tick(sim, 3, holding=[running])
    sim.time += 600
    sim.restart()
    sim.send(Tick())
    tick(sim, 2, holding=[running])
    assert {(each.queued, each.cpus) for each in activity(sim).points[-65:]} == {(1, 1)}


def test_a_worker_that_went_down_with_the_grid_earns_nothing_for_that_time(sim):
    sim.submit(main={})
    tick(sim, 3, holding=[sim.run()])
    sim.time += DAY
    sim.restart()
    tick(sim, 4)
    sim.lose()
    tick(sim)
    assert (activity(sim).total_cpu_seconds, activity(sim).running) == (30, 0)


@pytest.mark.parametrize("quorum", [1, 2])
@pytest.mark.parametrize("is_adopted", [True, False])
def test_an_attempt_that_was_written_off_and_comes_back_counts_once(sim, quorum, is_adopted):
    sim.submit(main={"quorum": quorum})
    running = sim.run()
    tick(sim, 5, holding=[running])
    sim.lose()
    assert activity(sim).cpu_seconds == 50
    sim.restart()
    if is_adopted:
        sim.announce(A, running)
        sim.restart()
    tick(sim, 3, holding=[running] * is_adopted)
    assert activity(sim).cpu_seconds == (80 if is_adopted else 50)
    for _ in range(2):
        sim.end(running, seconds=80)
    assert activity(sim).cpu_seconds == 80


def test_a_suspended_attempt_and_a_deleted_one_count_for_what_they_ran(sim):
    app = sim.submit(main={})
    running = sim.run()
    tick(sim, 2, holding=[running])
    sim.report(running, started=[Started(0, 1, 0, Standing(1, suspended=True))])
    tick(sim, 5, holding=[running])
    assert (activity(sim).cpu_seconds, activity(sim).running) == (20, 0)
    sim.delete(app)
    sim.submit(main={})
    sim.finish(seconds=5)
    assert activity(sim).cpu_seconds == 25


def test_a_clock_that_is_set_back_loses_nothing(sim):
    sim.submit(main={"array": "1-2"})
    for _ in range(2):
        sim.finish(seconds=5)
        tick(sim, every=-100)
    tick(sim, every=300)
    assert (activity(sim).cpu_seconds, activity(sim).succeeded) == (10, 2)


def test_years_of_work_take_a_bounded_number_of_records(sim):
    sim.submit(main={})
    running = sim.run()
    tick(sim, 3, holding=[running], every=400 * DAY)
    stored = set(figures(sim))
    tick(sim, 2, holding=[running], every=30 * DAY)
    assert len(stored) <= len(figures(sim)) <= 2 + 33 * len(INTERVALS)
    sim.restart()
    for interval in INTERVALS:
        year = activity(sim, interval * MAX_INTERVALS)
        assert (len(year.points), {each.cpus for each in year.points}) == (MAX_INTERVALS + 1, {1})
        assert year.total_cpu_seconds == 1260 * DAY


@pytest.mark.parametrize("seed", range(8))
def test_the_points_add_up_to_what_the_attempts_took(seed):
    sim, chance, running, took = Sim(), random.Random(seed), [], 0.0
    app = sim.submit(main={"array": "1-8", "cpus": 2, "retries": 1})
    while sim.status(app).state == "active":
        sim.wait(chance.uniform(1, 15))
        event = chance.randrange(5)
        if event < 2 and sim.demand.backlogs:
            running.append((sim.run(at := chance.choice([A, B])), at, sim.time))
        elif event < 3 and running:
            assignment, at, began = running.pop(chance.randrange(len(running)))
            sim.end(assignment, chance.choice(["succeeded", "failed", "evicted"]), at, seconds=sim.time - began)
            took += 2 * (sim.time - began)
        else:
            sim.restart() if event == 3 else sim.send(Tick())
    tick(sim)
    whole, counts = activity(sim, 6 * HOUR), sim.status(app).counts
    assert whole.cpu_seconds == whole.total_cpu_seconds == approx(took, abs=0.01)
    assert sum(each.cpus * each.seconds for each in whole.points) == approx(took, abs=2)
    for state in ("succeeded", "failed"):
        assert sum(getattr(each, state) for each in whole.points) == counts.get(state, 0)


def test_a_user_sees_the_others_only_as_one(sim):
    sim.submit(main={})
    sim.finish(seconds=3)
    tick(sim)
    period = Period(*resolution(HOUR), sim.partition.now.wall.timestamp())
    parts = [part(sim, period) for _ in range(3)]
    for each, name in zip(parts, (USER.user, "ada", "grace"), strict=True):
        each.users = {name: each.users[USER.user]}
    whole = combined(period, parts, silent=13)
    assert [(each.name, each.cpu_seconds) for each in as_seen_by(USER, whole).users] == [(None, 6), (USER.user, 3)]
    assert len(as_seen_by(Caller("root", Role.ADMIN), whole).users) == 3
    assert (as_seen_by(USER, whole).cpu_seconds, whole.silent_partitions) == (9, 13)


@pytest.mark.parametrize("seconds", [0, 59, 367 * DAY])
def test_a_period_that_is_not_kept_is_refused(seconds):
    with pytest.raises(InvalidError, match="from 1m to 366d"):
        resolution(seconds)
