"""Volunteers' tabs that have closed, and the jobs that are only for tabs."""

import pytest

from idlegrid_model.messages import Restriction
from idlegrid_model.states import WorkerState
from tests.idlegrid_scheduler.bridges.test_overflow import Home, overflowing
from tests.support.market import jobs

TAB = "volunteer-0123456789"


def visit(market, name):
    market.offer(name, attributes={"IsVolunteer": True})
    market.leave(name)


def offline_at(market, now):
    market.pool.on_tick(now, market.wall)
    return set(market.pool.fleet.offline)


def test_a_closed_tab_is_soon_forgotten_unless_it_may_need_resuming(market):
    barred = f"{TAB}-2"
    market.rules(restricted={barred: Restriction(WorkerState.QUARANTINED, "it was outvoted")})
    for name in (TAB, barred, "pc"):
        visit(market, name)
    assert offline_at(market, 60) == {TAB, barred, "pc"}
    assert offline_at(market, 600) == {barred, "pc"}
    assert offline_at(market, 100_000) == set()


def test_only_the_latest_closed_tabs_are_remembered(market):
    names = [f"{TAB}-{number}" for number in range(1, 151)]
    for market.now, name in enumerate(names):
        visit(market, name)
    assert offline_at(market, market.now) == set(names[-100:])
    assert market.pool.fleet.known.bit_count() == 100


def test_why_does_not_count_on_a_tab_that_has_closed(market):
    fresh, begun = (jobs(1, quorum=2, volunteers=True, requirements="IsVolunteer", voters=by) for by in ((), (TAB,)))
    market.offer("pc")
    visit(market, TAB)
    assert f"only {TAB} could run it, but {TAB} has left" in market.why(fresh).message
    market.now = 600
    market.offer("pc")
    assert offline_at(market, 600) == set()
    assert market.why(fresh).message.endswith("it is only for volunteers, and no volunteer's tab is connected")
    assert f"{TAB} has left" in market.why(begun).message


@pytest.mark.parametrize(
    ("requirements", "stays"),
    [
        ("IsVolunteer", True),
        ("Cpus > 0 && TARGET.isvolunteer =?= true", True),
        ("IsVolunteer =!= true", False),
        ("IsVolunteer || Cpus > 0", False),
    ],
)
def test_a_job_for_tabs_is_not_offered_to_a_flock(requirements, stays):
    home = overflowing(backlog := jobs(1, volunteers=True, requirements=requirements))
    assert bool(home.told["away"]) != stays
    assert ("since it is only for this grid's volunteers" in home.why(backlog).message) == stays


def test_why_does_not_hope_for_a_disconnected_bridge_that_would_not_take_a_job_for_tabs():
    home = Home()
    home.offer("pc")
    home.demand(backlog := jobs(1, volunteers=True, requirements="IsVolunteer"))
    home.round()
    unconnected = home.why(backlog)
    home.bridge()
    assert unconnected == home.why(backlog)
    assert "bridge" not in unconnected.message
