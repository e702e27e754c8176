"""Deadlines and budgets, with the real partition, scheduler and book of reservations."""

import random
from itertools import combinations
from statistics import median

import pytest
from msgspec.structs import replace

from idlegrid_model.booking import CancelReservation, Granted, ListReservations, Wishes
from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.ids import partition_of_user
from idlegrid_model.limits import MAX_PLANNED_PER_USER
from idlegrid_model.messages import Proposals
from idlegrid_model.outlines import Appraised
from idlegrid_model.reservations import ReservationsQuery
from idlegrid_model.tokens import Caller, Role
from tests.support.bazaar import Bazaar
from tests.support.dags import JOB, dag_workflow
from tests.support.sim import USER
from tests.support.workshop import brief_searches, job  # noqa: F401


@pytest.fixture
def grid():
    """A job of 10 s takes 20 s and costs 20 on a cheap worker, and takes 5 s and costs 50 on a dear one."""
    grid = Bazaar()
    grid.group("cheap", price=1, speed=0.5)
    grid.group("dear", price=10, speed=2.0)
    return grid


def sweep(jobs, work=10, **keys):
    """Speed 1 is the median worker's, which is 1.25 here."""
    return {"main": job(work, **{"estimate": work / 1.25, "array": f"1-{jobs}"} | keys)}


def in_group(group):
    return f'WorkerGroup == "{group}"'


def reservations(grid):
    return grid.office(ListReservations(USER, ReservationsQuery()))


@pytest.mark.parametrize("estimate", [8, None])
def test_a_loose_deadline_runs_on_the_cheap_group_alone(grid, estimate):
    application = grid.order(sweep(8, estimate=estimate), deadline="+200s")
    assert grid.level(application).groups == ("cheap",)
    assert grid.run_to_end(application) == pytest.approx(80, abs=1)
    assert grid.groups_used() == {"cheap": 8}
    assert (grid.level(application).deadline_state, grid.level(application).spent) == ("met", pytest.approx(160))


def test_the_verdict_has_the_end_and_the_cost_and_a_plan_says_the_same(grid):
    steps = sweep(8)
    plan = grid.quote(steps, deadline="+200s", budget=500)
    assert not grid.runs and {each.worker[:5] for each in plan.schedule} == {"cheap"}
    assert (plan.makespan, plan.cost) == pytest.approx((80, 160))
    for level in (plan.service_level, grid.level(grid.order(steps, deadline="+200s", budget=500))):
        assert (level.deadline_state, level.budget_state, level.pending) == ("reachable", "reachable", False)
        assert (level.deadline - level.predicted_end).total_seconds() == pytest.approx(120, abs=1)
        assert level.predicted_cost == pytest.approx(160, abs=0.5)


def test_a_tight_deadline_runs_on_the_dear_group(grid):
    application = grid.order(sweep(6), deadline="+19s")
    assert grid.run_to_end(application) < 19 and grid.groups_used() == {"dear": 6}
    assert grid.milestones(application) == ["submitted", "groups-chosen", "succeeded"]


@pytest.mark.slow
def test_the_cheap_group_does_what_it_can_of_work_that_it_cannot_do_alone(grid):
    application = grid.order(sweep(40), deadline="+250s")
    assert grid.run_to_end(application) < 250
    assert grid.groups_used()["cheap"] >= 14 and grid.milestones(application).count("groups-chosen") == 2


@pytest.mark.slow
def test_workers_that_are_long_gone_do_not_change_what_an_estimate_means(grid):
    for number in range(9):
        grid.partition.predictor.machines.meet(f"gone-{number}", 20_000, 1, grid.time)
    grid.run_to_end(grid.order(sweep(8), deadline="+200s"))
    assert grid.groups_used() == {"cheap": 8}


def test_cheapest_is_by_the_cost_of_the_work():
    grid = Bazaar()
    grid.group("slow", price=1, speed=1)
    grid.group("fast", price=2, speed=4)
    grid.run_to_end(grid.order(sweep(4), deadline="+1h"))
    assert grid.groups_used() == {"fast": 4}


@pytest.mark.slow
def test_speeds_that_only_the_jobs_show_are_learned_in_time():
    grid = Bazaar()
    grid.group("cheap", price=1, speed=0.5, mips=1000)
    grid.group("dear", price=10, speed=4, mips=1000)
    application = grid.order(sweep(24, estimate=None), deadline="+60s")
    assert grid.run_to_end(application) < 60
    assert grid.groups_used()["dear"] >= 18


def _go_away(grid):
    for name in grid.members("cheap"):
        grid.remove(name)


@pytest.mark.parametrize(
    "setback",
    [lambda grid: grid.slow_down("cheap", 4), _go_away, lambda grid: grid.fill("cheap")],
    ids=("slower", "gone", "full"),
)
@pytest.mark.slow
def test_a_slowdown_part_way_moves_the_rest_in_time(grid, setback):
    application = grid.order(sweep(16), deadline="+240s")
    grid.run_for(50)
    assert grid.groups_used().keys() == {"cheap"}
    setback(grid)
    assert grid.run_to_end(application) < 240 and grid.groups_used()["dear"] >= 6
    assert grid.milestones(application).count("groups-chosen") <= 3
    assert any(cause.kind == "service-level" for each in grid.own_events(application) for cause in each.causes)


@pytest.mark.slow
def test_work_goes_back_to_the_cheap_workers_when_they_do(grid):
    application = grid.order(sweep(40), deadline="+1h")
    _go_away(grid)
    grid.run_for(40)
    grid.group("cheap", price=1, speed=0.5)
    grid.run_to_end(application)
    assert 0 < grid.groups_used()["dear"] < 16 and grid.groups_used(since=60).keys() == {"cheap"}


@pytest.mark.parametrize(("budget", "soonest", "latest"), [(1000, 35, 45), (500, 60, 140), (321, 159, 161)])
@pytest.mark.slow
def test_a_budget_alone_buys_the_soonest_end_that_fits(grid, budget, soonest, latest):
    application = grid.order(sweep(16), budget=budget)
    assert soonest <= grid.run_to_end(application) <= latest
    assert grid.level(application).spent <= budget and grid.level(application).budget_state == "met"


def test_the_budget_wins_and_a_missed_deadline_stops_nothing(grid):
    application = grid.order(sweep(8), deadline="+30s", budget=165)
    assert (grid.level(application).deadline_state, grid.level(application).budget_state) == ("at-risk", "reachable")
    grid.run_for(30.2)
    assert grid.level(application).deadline_state == "violated"
    grid.run_to_end(application)
    assert grid.groups_used() == {"cheap": 8}
    assert grid.milestones(application)[2:] == ["deadline-at-risk", "deadline-violated", "succeeded"]


@pytest.mark.slow
def test_a_deadline_that_cannot_be_met_goes_as_fast_as_it_can(grid):
    assert grid.run_to_end(grid.order(sweep(20), deadline="+5s")) == pytest.approx(40, abs=1)


@pytest.mark.slow
def test_a_risk_that_passes_is_an_event_too(grid):
    application = grid.order(sweep(40), deadline="+70s")
    grid.group("spare", price=10, speed=2.0, workers=6)
    assert grid.run_to_end(application) < 70
    assert [each for each in grid.milestones(application) if "deadline" in each] == [
        "deadline-at-risk",
        "deadline-reachable",
    ]


def test_the_hold_at_the_budget_is_an_event_and_raising_it_goes_on(grid):
    application = grid.order(sweep(8), budget=90)
    grid.run_for(100)
    assert grid.level(application).held and grid.status(application).stalled
    grid.restart()
    grid.amend(application, budget=170)
    grid.run_to_end(application)
    events = [each for each in grid.milestones(application) if "budget" in each or each == "amended"]
    assert events == ["budget-at-risk", "budget-violated", "amended", "budget-reachable"]


@pytest.mark.slow
def test_a_deadline_can_be_given_changed_and_lifted_while_it_runs(grid):
    application = grid.order(sweep(60))
    assert grid.level(application) is None
    grid.amend(application, deadline="+1h")
    grid.run_for(45)
    assert grid.groups_used(since=1).keys() == {"cheap"}
    grid.amend(application, deadline="+200s")
    assert grid.level(application).groups == ("cheap", "dear")
    grid.amend(application, deadline="+1h")
    grid.amend(application, deadline=None)
    grid.restart()
    grid.run_for(30)
    assert grid.level(application) is None and grid.groups_used(since=50)["dear"] > 6
    assert grid.milestones(application).count("amended") == 4


def test_what_cannot_be_asked_is_refused(grid):
    with pytest.raises(InvalidError, match=r"2020-01-01T00:00:00Z passed .* ago"):
        grid.order(sweep(1), deadline="2020-01-01T00:00:00Z")
    assert not grid.partition.applications
    application = grid.order(sweep(1), budget=100)
    for change, words in (
        ({"deadline": "now"}, "passed"),
        ({"deadline": "18:30"}, "time zone"),
        ({"reserve": True}, "deadline"),
    ):
        with pytest.raises(InvalidError, match=words):
            grid.amend(application, **change)
    grid.run_to_end(application)
    with pytest.raises(ConflictError, match="has ended"):
        grid.amend(application, budget=5)


def test_a_step_that_only_dear_workers_can_run_takes_no_other_there(grid):
    special = job(10, 8, requirements='WorkerGroup == "dear"', needs=["main"])
    application = grid.order({**sweep(4), "special": special, "last": job(10, 8, needs=["special"])}, deadline="+1h")
    grid.run_to_end(application)
    assert [grid.groups_used(step) for step in ("main", "special", "last")] == [{"cheap": 4}, {"dear": 1}, {"cheap": 1}]


def test_a_step_with_no_worker_is_a_risk_and_runs_when_one_comes(grid):
    application = grid.order({"main": job(10, 8, requirements='WorkerGroup == "late"')}, deadline="+1h")
    assert grid.level(application).deadline_state == "at-risk" and "'main'" in grid.level(application).message
    assert grid.why(application, "main").reason == "requirements"
    grid.group("late", price=5)
    assert grid.run_to_end(application) < 11


def test_the_choice_outlasts_restarts_though_the_dear_workers_are_back_first(grid):
    application = grid.order(sweep(8), deadline="+10m")
    grid.run_for(19)
    away = grid.members("cheap")
    grid.restart()
    for name in away:
        del grid.machines[name]
    grid.restart_scheduler()
    grid.run_for(0.9)
    grid.machines |= away
    grid.run_to_end(application)
    assert grid.groups_used() == {"cheap": 8} and grid.milestones(application).count("groups-chosen") == 1


def test_on_an_empty_grid_the_first_worker_to_come_does_not_get_it_all():
    grid = Bazaar()
    application = grid.order(sweep(2), deadline="+1h", reserve=True)
    grid.run_for(5)
    assert grid.why(application, "main").reason == "no-workers"
    grid.group("dear", price=10, speed=2.0)
    grid.run_for(2)
    grid.group("cheap", price=1, speed=0.5)
    assert grid.run_to_end(application) < 60 and grid.groups_used() == {"cheap": 2}


@pytest.mark.slow
def test_jobs_wait_for_the_choice_but_not_for_good(grid):
    grid.loses = lambda message: isinstance(message, Appraised)
    application = grid.order(sweep(2), deadline="+1h")
    grid.run_for(100)
    assert not grid.runs and grid.why(application, "main").reason == "service-level"
    assert grid.run_to_end(application) < 160


def test_jobs_run_if_the_planner_fails(grid, monkeypatch):
    monkeypatch.setattr("idlegrid_scheduler.plans.planner.appraise", None)
    with pytest.raises(TypeError):
        grid.order(sweep(2), deadline="+1h")
    grid.run_for(0.1)
    assert len(grid.runs) == 2


@pytest.mark.slow
def test_more_applications_than_may_follow_a_plan_all_keep_to_their_groups(grid):
    applications = [grid.order(sweep(1, work=2), deadline="+1h") for _ in range(MAX_PLANNED_PER_USER + 2)]
    grid.run_to_end(applications[-1])
    assert grid.groups_used() == {"cheap": len(applications)}


def test_a_million_jobs_are_judged_as_a_whole(grid):
    level = grid.level(grid.order(sweep(1_000_000), deadline="+4000h"))
    assert level.groups == ("cheap",) and level.predicted_cost == pytest.approx(2e7, rel=0.001)


@pytest.mark.slow
def test_steps_beyond_the_horizon_count(grid):
    first = job(10, 8)
    chain = {f"s{at}": first | {"needs": [f"s{at - 1}"] * bool(at)} for at in range(300)}
    level = grid.level(grid.order(chain, deadline="+6500s"))
    assert level.groups == ("dear",) and level.predicted_cost == pytest.approx(300 * 50, rel=0.01)


def test_an_mpi_job_is_planned_with_all_its_ranks():
    grid = Bazaar()
    for name, price in (("a", 1), ("b", 2), ("c", 9)):
        grid.group(name, price, cpus=2, attributes={"Mips": 1000, "AllowsNetwork": True})
    steps = {"main": job(10, 10, mpi=6, array="1-3")}
    plan = grid.quote(steps, deadline="+1h")
    assert plan.service_level.groups == ("a", "b") and plan.makespan == pytest.approx(30)
    assert 3 * 80 <= plan.cost <= 3 * 100
    assert grid.quote(steps).makespan == pytest.approx(20)


def test_on_a_full_grid_a_reservation_makes_the_deadline(grid):
    grid.group("cheap", price=1, speed=0.5, cpus=4)
    grid.fill("cheap")
    grid.fill("dear")
    application = grid.order(sweep(6), deadline="+100s", reserve=True)
    assert (
        grid.level(application).deadline_state == "reachable"
        and "2 CPUs on the group cheap" in grid.level(application).reserving
    )
    assert grid.run_to_end(application) < 100 and grid.groups_used() == {"cheap": 6}
    (only,) = reservations(grid)
    assert only.state == "cancelled" and grid.level(application).spent == pytest.approx(only.charged, rel=0.01)


@pytest.mark.slow
def test_it_takes_fewer_cpus_if_that_is_all_there_is():
    grid = Bazaar()
    grid.group("cheap", price=1, workers=4)
    grid.fill("cheap")
    application = grid.order(sweep(12, estimate=10), deadline="+45s", reserve=True)
    assert "3 CPUs of the 4 wanted" in grid.level(application).reserving
    assert grid.run_to_end(application) < 45


def test_a_guess_that_the_budget_is_too_small_does_not_keep_it_from_reserving(grid):
    grid.fill("cheap")
    grid.fill("dear")
    application = grid.order(sweep(4, work=2, estimate=None), deadline="+60s", budget=40, reserve=True)
    assert grid.run_to_end(application) < 60 and grid.level(application).spent < 40


def test_it_says_why_nothing_was_reserved(grid):
    application = grid.order(sweep(6), deadline="+100s", budget=50, reserve=True)
    assert "budget" in grid.level(application).reserving and not reservations(grid)
    assert "not-reserved" in grid.milestones(application) and grid.runs


@pytest.mark.parametrize("lost", [(), Wishes, Granted])
@pytest.mark.parametrize(
    "end", [lambda grid, id: grid.act("cancel", id), Bazaar.delete, lambda grid, id: grid.amend(id, reserve=False)]
)
@pytest.mark.slow
def test_what_is_left_of_a_reservation_is_given_back(grid, end, lost):
    application = grid.order(sweep(20), deadline="+1h", reserve=True)
    grid.restart()
    grid.loses = lambda message: isinstance(message, lost)
    end(grid, application)
    grid.run_for(1)
    grid.loses = lambda message: False
    grid.run_for(10)
    assert [each.state for each in reservations(grid)] == ["cancelled"]


@pytest.mark.slow
def test_a_reservation_that_its_owner_cancels_is_not_made_again(grid):
    application = grid.order(sweep(6), deadline="+1h", reserve=True)
    grid.office(CancelReservation(USER, *grid.level(application).reservations))
    grid.run_to_end(application)
    assert len(reservations(grid)) == 1 and not grid.level(application).reserve


@pytest.mark.slow
def test_a_dag_keeps_to_its_groups_from_node_to_node(grid):
    dag = "JOB A job.sub\nJOB B job.sub\nJOB C job.sub\nPARENT A CHILD B C\n"
    spec = dag_workflow(grid, dag, {"job.sub": f'{JOB}environment = "WORK=10"\nqueue 2\n'})
    application = grid.submit_workflow(replace(spec, deadline="+10m"))
    grid.run_for(30)
    assert grid.level(application).predicted_cost == pytest.approx(120, rel=0.2)
    grid.run_to_end(application)
    assert grid.groups_used() == {"cheap": 6}


@pytest.mark.slow
def test_other_users_queued_jobs_count(grid):
    rival = next(name for name in map("user{}".format, range(99)) if partition_of_user(name) == grid.number)
    grid.submit_as(Caller(rival, Role.USER), **sweep(200, requirements='WorkerGroup == "cheap"'))
    grid.run_for(21)
    assert grid.level(grid.order(sweep(8), deadline="+130s")).groups != ("cheap",)


@pytest.mark.slow
def test_a_job_that_never_starts_on_the_chosen_workers_gets_others(grid):
    grid.loses = lambda message: isinstance(message, Proposals) and "cheap" in message.proposals[0].to.worker
    application = grid.order(sweep(1), deadline="+200s")
    assert 30 < grid.run_to_end(application) < 60


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_no_set_of_groups_that_is_in_time_would_have_cost_less(seed):
    rng = random.Random(seed)
    groups = {name: (rng.uniform(1, 9), rng.choice([0.5, 1, 2, 3]), rng.randint(1, 3)) for name in ("a", "b", "c")}
    jobs, work = rng.randint(6, 20), rng.uniform(4, 9)

    def run(names, **level):
        grid = Bazaar()
        for name in names:
            grid.group(name, *groups[name])
        typical = median(machine.speed for machine in grid.machines.values())
        application = grid.order(sweep(jobs, work, estimate=work / typical), **level)
        return grid.run_to_end(application), grid.status(application).cost

    fixed = [run(names) for size in (1, 2, 3) for names in combinations(groups, size)]
    deadline = rng.uniform(min(fixed)[0], max(fixed)[0]) / 0.8
    end, cost = run(groups, deadline=f"+{deadline:.2f}s")
    assert end <= deadline and cost <= 1.05 * min(price for ends, price in fixed if ends <= 0.8 * deadline)


@pytest.mark.parametrize("earlier", [1, 2])
@pytest.mark.slow
def test_a_tight_deadline_goes_by_earlier_runs_where_mips_say_nothing(earlier):
    grid = Bazaar()
    grid.group("cheap", price=1, speed=0.2, mips=1000)
    grid.group("dear", price=30, speed=2, mips=1000)
    step = job(10)
    for group in ("cheap", "dear"):
        grid.run_to_end(grid.order({"main": step | {"array": f"1-{earlier}", "requirements": in_group(group)}}))
    began, steps = grid.elapsed, {"main": step | {"array": "1-8"}}
    assert grid.quote(steps, deadline="+25s").service_level.groups == ("dear",)
    application = grid.order(steps, deadline="+25s")
    assert grid.level(application).deadline_state == "reachable"
    assert grid.run_to_end(application) < began + 25 and grid.groups_used(since=began) == {"dear": 8}


@pytest.mark.parametrize("seed", range(30, 46))
@pytest.mark.slow
def test_no_job_is_held_that_the_cheapest_workers_could_run(seed):
    rng, grid = random.Random(seed), Bazaar()
    speed, price, jobs = rng.choice([1, 1, 2, 4]), rng.choice([5, 10, 30]), rng.randint(2, 8)
    grid.group("cheap", price=1, workers=rng.randint(1, 2))
    grid.group("dear", price, speed, workers=rng.randint(1, 2))
    work = rng.choice([2, 10])
    budget = jobs * work * rng.uniform(1.05, price / speed)
    deadline = f"+{rng.uniform(0.3, 1) * jobs * work:.1f}s" if rng.random() < 0.5 else None
    estimate = work / median(machine.speed for machine in grid.machines.values()) * rng.choice([1, 1, 0.8])
    application = grid.order(sweep(jobs, work, estimate=estimate), budget=budget, deadline=deadline)
    while grid.status(application).state == "active" and not grid.level(application).held:
        assert grid.elapsed < 200
        grid.run_for(0.5)
    assert not grid.level(application).held or budget - grid.level(application).spent < work


@pytest.mark.parametrize(
    "relief", [lambda grid: grid.group("cheap", price=0.1, workers=0), lambda grid: grid.group("free", price=0)]
)
@pytest.mark.slow
def test_jobs_that_were_held_on_a_prediction_go_on_once_the_rest_fits(grid, relief):
    application = grid.order(sweep(4), budget=50)
    grid.run_for(100)
    grid.restart()
    grid.run_for(30)
    assert grid.level(application).held
    relief(grid)
    grid.run_to_end(application)
    assert grid.level(application).spent <= 50 and grid.milestones(application).count("budget-violated") == 1


def test_with_only_a_budget_speed_is_not_bought_with_nearly_all_of_it(grid):
    level = grid.level(grid.order(sweep(8), budget=380))
    assert level.predicted_cost <= 0.7 * 380


def test_the_plan_and_the_verdict_mean_the_same_by_an_estimate_after_faster_workers_have_gone(grid):
    for number in range(5):
        grid.partition.predictor.machines.meet(f"gone-{number}", 8000, 1, grid.time)
    application = grid.order(sweep(4), deadline="+200s")
    (step,) = grid.partition.applications[application].ordered
    predictor = grid.partition.predictor
    assert step.prediction(predictor).seconds / predictor.speed(USER.user, "cheap-0") == pytest.approx(20)
    grid.run_to_end(application)
    assert not [each.message for each in grid.own_events(application) if "predicted to take" in (each.message or "")]


def test_a_plans_event_has_the_verdicts_time(grid):
    grid.slow_down("cheap", 3)
    application, seen = grid.order(sweep(4), deadline="+1000s"), 0
    for _ in range(140):
        grid.run_for(0.5)
        plannings = grid.partition.applications[application].plannings
        if len(plannings) > seen and (end := grid.level(application).predicted_end):
            assert plannings[-1].seconds_left == pytest.approx((end - plannings[-1].time).total_seconds(), abs=5)
        seen = len(plannings)
    assert seen > 1


def test_held_jobs_are_not_said_to_be_released(grid):
    application = grid.order(sweep(8), budget=50)
    grid.run_for(30)
    grid.amend(application, budget=45)
    assert (grid.level(application).held, grid.level(application).assumptions) == (True, [])
