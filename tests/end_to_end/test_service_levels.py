"""A cheap slow group and a dear fast one, on a real grid."""

import json
from collections import Counter

import pytest

from idlegrid import Grid
from idlegrid_model.errors import ConflictError, InvalidError
from tests.support.grid import new_name, running_grid
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def market(servers, tmp_path_factory):
    """A CPU-second costs 1 in the cheap group and 20 in the dear one, which is four times as fast."""
    with (
        running_grid(servers, tmp_path_factory.mktemp("grid"), workers=0) as grid,
        Grid(grid.url, grid.token) as client,
    ):
        for group, price, mips in (("cheap", 3600, 1000), ("dear", 72000, 4000)):
            grid.start_worker(f"{group}-1", "--group", group, "--cpus", "2", "--attr", f"Mips={mips}")
            grid.cli("group", "set", group, "--price", price)
        wait_until(lambda: sum(worker.state == "idle" for worker in client.workers()) == 2, timeout=60)
        yield grid, client


def work(tmp_path):
    """2 s on a cheap worker, or what the file `pace` says, and 0.5 s on a dear one. It has never been timed."""
    (tmp_path / "pace").write_text("2")
    return f"case $IDLEGRID_WORKER in cheap*) sleep $(cat {tmp_path}/pace);; *) sleep 0.5;; esac # {new_name('run')}"


def groups_used(application):
    return Counter(job.attempts[-1].worker.partition("-")[0] for job in application.jobs())


def test_a_loose_deadline_runs_on_the_cheap_group(market, tmp_path):
    grid, client = market
    steps = {"main": {"shell": work(tmp_path), "array": "1-4", "estimate": "0.8s"}}
    (tmp_path / "work.json").write_text(json.dumps({"steps": steps}))
    terms = ("work.json", "--deadline", "5m", "--budget", "100")
    plan = grid.cli("plan", *terms, cwd=tmp_path).stdout
    assert "runs on: the group cheap" in plan and "the deadline looks reachable" in plan and "costs: " in plan
    done = grid.cli("run", "--json", *terms, cwd=tmp_path)
    assert "the deadline looks reachable" in done.stderr and "on the group cheap it should end at" in done.stderr
    status = json.loads(done.stdout)
    assert (status["service_level"]["deadline_state"], status["service_level"]["budget_state"]) == ("met", "met")
    application = client.application(status["id"])
    assert groups_used(application) == {"cheap": 4}
    with pytest.raises(ConflictError, match="has ended"):
        application.amend(budget=5)


def test_a_tight_deadline_runs_on_the_dear_group(market, tmp_path):
    _, client = market
    application = client.submit(shell=work(tmp_path), array="1-40", estimate="0.8s", deadline="20s")
    assert "dear" in application.service_level.groups
    assert groups_used(application.wait(60))["dear"] >= 25 and application.service_level.deadline_state == "met"


def test_a_slowdown_part_way_moves_the_rest(market, tmp_path):
    _, client = market
    application = client.submit(shell=work(tmp_path), array="1-24", estimate="0.8s", deadline="45s")
    wait_until(lambda: application.counts.get("succeeded", 0) >= 4, timeout=30)
    assert application.service_level.groups == ("cheap",)
    (tmp_path / "pace").write_text("10")
    assert groups_used(application.wait(60))["dear"] >= 10 and application.service_level.deadline_state == "met"
    assert any("in place of the group cheap" in (each.message or "") for each in application.events())


def test_violations_are_told_and_the_terms_can_be_changed(market):
    grid, client = market
    late = grid.cli("run", "--deadline", "2s", "--estimate", "6s", "--", "sleep", "4")
    assert "warning: the deadline is at risk" in late.stderr and "the deadline has been missed" in late.stderr
    with pytest.raises(InvalidError, match="passed"):
        client.submit(["true"], deadline="2020-01-01T00:00:00Z")
    application = client.submit(["sleep", "1"], array="1-6", budget=2.5, requirements='WorkerGroup == "cheap"')
    application.wait(60, or_stalled=True)
    assert "budget: 2.50 (violated)" in grid.cli("status", application.id).stdout
    assert "the budget of 50.00 looks enough" in grid.cli("amend", application.id, "--budget", "50").stderr
    assert application.wait(60).state == "succeeded"
    events = [each["event"] for each in grid.json("events", application.id)]
    assert events.index("budget-violated") < events.index("amended") < events.index("budget-reachable")


def test_a_reservation_makes_the_deadline_on_a_full_grid(market, tmp_path):
    grid, client = market
    with Grid(grid.url, grid.json("user", "add", new_name("ada"))["token"]) as other:
        long = other.submit(["sleep", "600"], array="1-8")
        wait_until(lambda: long.counts.get("running") == 4, timeout=30)
        application = client.submit(shell=work(tmp_path), array="1-3", estimate="0.8s", deadline="40s", reserve=True)
        assert application.service_level.reservations and application.service_level.deadline_state == "reachable"
        assert groups_used(application.wait(60)) == {"cheap": 3} and application.service_level.deadline_state == "met"
        wait_until(lambda: [each["state"] for each in grid.json("reservation", "list")] in ([], ["cancelled"]))
        long.cancel()
        (row,) = client.usage("application,group", application=application.id)
        (reservation,) = grid.json("reservation", "list")
        assert (row.group, row.attempts, row.attempt_cost) == ("cheap", 3, pytest.approx(0, abs=0.1))
        assert 5 < row.reservation_cost == pytest.approx(reservation["charged"]) == row.reserved_cpu_seconds
        assert grid.json("status", application.id)["cost"] == pytest.approx(row.cost, abs=0.5)
        assert other.usage().total.reservation_cost == 0
