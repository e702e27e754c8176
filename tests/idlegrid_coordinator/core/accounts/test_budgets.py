"""At its budget an application's jobs are held. A CPU second costs 1 here, unless it is on a dear worker."""

import random
from datetime import timedelta

import msgspec
import pytest
from pytest import approx

from idlegrid_coordinator.core.accounts import budgets
from idlegrid_coordinator.core.views import job_reasons
from idlegrid_model.errors import ConflictError
from idlegrid_model.ids import Target
from idlegrid_model.messages import Proposal, Proposals, Tick
from idlegrid_model.outlines import Amend
from idlegrid_model.protocol import Assignment, Gauge, Standing, Started, Stop
from idlegrid_model.service_levels import Amendment
from tests.support import gangs
from tests.support.books import CHEAP, DEAR
from tests.support.dags import Dag
from tests.support.sim import PLATFORM, START, USER, A, B, Sim, workflow


def submit(sim, budget, **steps):
    return sim.submit_workflow(msgspec.structs.replace(workflow(**steps), budget=budget))


def amend(sim, app, budget):
    sim.send(Amend(USER, Target(app), Amendment(budget=budget)))


def run(sim, slots=1, on=A, tariff=CHEAP, **terms):
    made = sim.assign(on, slots, tariff=tariff, **terms)
    gangs.start(sim, *((each, on) for each in made))
    return made


def reasons(sim, app):
    return [job.reason if job.state == "held" else job.state for job in sim.jobs(app)]


def ring(sim):
    """Waits for the last alarm that was set."""
    seconds, alarm = sim.partition.alarms.pop()
    sim.wait(seconds)
    sim.send(alarm)


def answer(sim, assignment, seconds, on=A):
    """As a worker that has been asked how long its jobs have run."""
    assert assignment.id in [order.assignment for order in sim.take(Gauge)]
    standing = Standing(round(10 * sim.time), seconds=seconds)
    sim.report(assignment, on, started=[Started(task.job, task.attempt, 0, standing) for task in assignment.tasks])


def overspend(sim, **steps):
    app = submit(sim, 100, **steps)
    (assignment,) = run(sim)
    sim.wait(120)
    sim.end(assignment, seconds=120)
    return app


def test_no_job_starts_that_would_go_past_the_budget_with_those_that_run(sim):
    app = submit(sim, 35, main={"array": "1-6", "estimate": 10})
    (assignment,) = run(sim, slots=6)
    assert (len(assignment.tasks), run(sim, slots=3), sim.demand.backlogs) == (3, [], [])
    explanation, _ = job_reasons.explain(sim.partition.applications[app], Target(app, job=4))
    assert "would cost about 10.00 in the group cheap" in explanation.message
    assert not sim.status(app).stalled
    sim.wait(5)
    sim.end(assignment, seconds=5)
    (assignment,) = run(sim, slots=3)
    sim.end(assignment, seconds=5)
    assert (sim.status(app).state, sim.status(app).cost) == ("succeeded", 30)


def test_when_nothing_runs_and_the_next_job_cannot_be_paid_for_all_are_held(sim):
    app = submit(sim, 15, main={"array": "1-3", "estimate": 10}, then={"needs": ["main"]})
    sim.end(*run(sim, slots=3), seconds=10)
    assert run(sim) == []
    sim.restart()
    assert reasons(sim, app) == ["succeeded", "over-budget", "over-budget", "over-budget"]
    assert sim.status(app).stalled
    assert sim.jobs(app)[1].message == (
        "the application has spent 10.00 of its budget of 15.00, and its next job would cost about 10.00 in the group"
        f" cheap; to go on, raise it with `idlegrid amend {app} --budget AMOUNT`"
    )


def test_a_prediction_from_other_commands_starts_few_enough_jobs_that_they_can_end(sim):
    sim.submit(main={"run": ["sleep", "10"], "array": "1-3"})
    sim.end(*run(sim, slots=3), seconds=10)
    submit(sim, 55, main={"run": ["sleep", "15"], "array": "1-9"})
    assert len(run(sim, slots=9)[0].tasks) == 2


def test_a_dear_worker_does_not_keep_the_job_from_a_cheap_one(sim):
    app = submit(sim, 15, main={"array": "1-2", "estimate": 10})
    shape = sim.demand.backlogs[0].shape
    offers = [(B, DEAR), (A, CHEAP)]
    sim.send(Proposals([Proposal(to.worker, shape, to, PLATFORM, 1, 0.0, 1, tariff=tariff) for to, tariff in offers]))
    assert (len(sim.take(Assignment)), reasons(sim, app)) == (1, ["queued", "queued"])


def test_an_endless_job_is_stopped_at_the_budget_and_not_at_the_next_tick(sim):
    app = submit(sim, 23, main={})
    (assignment,) = run(sim)
    sim.wait(10)
    sim.restart()
    sim.announce(A, assignment)
    sim.send(Tick())
    assert (sim.states(app), sim.take(Stop)) == (["running"], [])
    ring(sim)
    answer(sim, assignment, 23)
    assert (sim.time, reasons(sim, app), len(sim.take(Stop))) == (approx(123), ["over-budget"], 1)
    sim.end(assignment, "cancelled", seconds=23.5, message="it was cancelled")
    assert (reasons(sim, app), sim.status(app).cost) == (["over-budget"], 23.5)
    assert "has spent 23.50 of its budget of 23.00" in sim.jobs(app)[0].message
    (attempt,) = sim.jobs(app)[0].attempts
    assert attempt.reason == "over-budget" and "budget" in attempt.message


def test_jobs_that_are_slow_to_start_and_to_be_reported_are_not_stopped_by_a_budget_that_is_enough(sim):
    app = submit(sim, 5, main={"array": "1-4", "estimate": 1})
    (assignment,) = run(sim, slots=4)
    for seconds in (0, 0, 0, 1, 1):
        sim.wait(2)
        sim.send(Tick())
        answer(sim, assignment, seconds)
        sim.restart()
        sim.announce(A, assignment)
    sim.wait(60)
    sim.send(Tick())
    assert (sim.take(Stop), sim.status(app).service_level.budget_state != "violated") == ([], True)
    sim.end(assignment, seconds=1)
    assert (sim.status(app).state, sim.status(app).cost) == ("succeeded", 4)


def test_a_hold_says_that_the_next_job_would_not_fit(sim):
    app = submit(sim, 15, main={"array": "1-3", "estimate": 10})
    sim.end(*run(sim), seconds=10)
    run(sim)
    assert sim.status(app).service_level.message == (
        "10.00 of the budget of 15.00 is spent, and the next job would not fit, so its jobs are held"
    )


def test_short_jobs_are_handed_ahead_only_as_far_as_the_budget_goes(sim):
    app = submit(sim, 1.005, main={"array": "1-1000"})
    while sim.demand.backlogs:
        for assignment in run(sim, spare_seconds=5.0, count=500):
            # Their ends are reported together, and later.
            sim.wait(0.25)
            sim.send(Tick())
            sim.end(assignment, seconds=0.01)
    assert (sim.status(app).counts, sim.status(app).cost) == ({"succeeded": 100, "held": 900}, approx(1))


def test_a_hold_for_a_lost_attempt_ends_if_that_turns_out_to_have_cost_less(sim):
    app = submit(sim, 50, main={"array": "1-2", "estimate": 10})
    (assignment,) = run(sim)
    sim.wait(60)
    sim.lose()
    budgets.on_forecast(sim.partition, sim.partition.applications[app], 0.0, has_moved=False)
    assert reasons(sim, app) == ["over-budget"] * 2
    sim.end(assignment, seconds=10)
    assert reasons(sim, app) == ["succeeded", "queued"]


def test_release_and_retry_do_not_get_round_it(sim):
    app = overspend(sim, main={"array": "1-3"})
    with pytest.raises(ConflictError, match=r"spent 120\.00 of its budget of 100\.00"):
        sim.act("release", f"{app}_1")
    sim.act("cancel", app)
    sim.act("retry", app)
    assert (reasons(sim, app), sim.demand.backlogs) == (["succeeded", "over-budget", "over-budget"], [])


def test_raising_it_releases_what_it_held_and_nothing_else(sim):
    app = submit(sim, 100, main={"array": "1-5"})
    sim.act("hold", f"{app}_2")
    sim.end(*run(sim), seconds=120)
    assert sim.act("hold", f"{app}_4") == 1
    sim.restart()
    amend(sim, app, 110)
    assert reasons(sim, app) == ["succeeded", "over-budget", "held", "over-budget", "held"]
    assert "of 110.00" in sim.jobs(app)[1].message
    amend(sim, app, 1000)
    sim.restart()
    assert reasons(sim, app) == ["succeeded", "queued", "held", "queued", "held"]
    assert [event.event for event in sim.events(f"{app}_1")][-2:] == ["held", "released"]


def test_lowering_it_holds_at_once_and_a_success_that_crosses_the_stop_counts(sim):
    app = submit(sim, None, main={"array": "1-2"})
    (assignment,) = run(sim)
    sim.wait(50)
    amend(sim, app, 40)
    answer(sim, assignment, 50)
    assert reasons(sim, app) == ["over-budget"] * 2
    sim.end(assignment, seconds=50)
    amend(sim, app, None)
    assert reasons(sim, app) == ["succeeded", "queued"]


@pytest.mark.parametrize("later", [{"each_file": "*.txt"}, {"until": "true"}, {"workflow": workflow(x={}, y={})}])
def test_steps_that_open_later_are_held_and_released_too(sim, later):
    app = submit(sim, 10, first={"outputs": ["*.txt"]}, then={"needs": ["first"], **later})
    (assignment,) = run(sim)
    sim.wait(20)
    sim.send(Tick())
    answer(sim, assignment, 20)
    sim.end(assignment, seconds=20, outputs=[sim.upload(f"{name}.txt", name) for name in "abc"])
    sim.restart()
    assert ({*reasons(sim, app)[1:]}, sim.demand.backlogs) == ({"over-budget"}, [])
    amend(sim, app, 1000)
    while sim.demand.backlogs:
        sim.end(*run(sim))
    assert sim.status(app).state == "succeeded"


@pytest.mark.parametrize("ends", [0, 1, 2, 3])
def test_a_dag_goes_on_from_whichever_stage_it_was_held_in(sim, ends):
    dag = Dag(sim, "JOB A job.sub\nSCRIPT PRE A script\nSCRIPT POST A script\nJOB B job.sub\nPARENT A CHILD B\n")
    for _ in range(ends):
        dag.end(*dag.start())
    (assignment,) = run(sim)
    sim.wait(20)
    amend(sim, dag.id, 10)
    answer(sim, assignment, 20)
    sim.end(assignment, "cancelled" if ends == 3 else "succeeded", seconds=20, exit_code=0)
    dag.restart()
    assert sim.status(dag.id).stalled and {*reasons(sim, dag.id)} <= {"succeeded", "over-budget"}
    amend(sim, dag.id, None)
    while dag.start():
        dag.end(*dag.start())
    assert dag.state == "succeeded"


def test_an_application_that_ends_past_its_budget_has_succeeded(sim):
    assert sim.status(overspend(sim, main={})).state == "succeeded"


def test_a_budget_of_nothing_runs_only_where_it_is_free(sim):
    app = submit(sim, 0, main={"array": "1-2"})
    sim.end(*run(sim, tariff=msgspec.structs.replace(CHEAP, reservation="1", prepaid_seconds=1000)), seconds=5)
    assert (run(sim), reasons(sim, app)) == ([], ["succeeded", "over-budget"])


def test_an_mpi_job_is_predicted_by_all_of_its_seats(sim):
    app = submit(sim, 4.5, main={"mpi": 3, "estimate": 3600})
    assert (gangs.seat(sim, (A, 1), (B, 2)), reasons(sim, app)) == ([], ["over-budget"])
    amend(sim, app, 5)
    assert len(gangs.seat(sim, (A, 1), (B, 2))) == 2


def test_a_reservation_is_spent_as_it_passes_and_its_rest_is_kept_back(sim):
    app = submit(sim, 100, main={"estimate": 30})
    start = START + timedelta(seconds=sim.time + 10)
    budgets.on_reserved(sim.partition, sim.partition.applications[app], "1", start, start + timedelta(seconds=40), 80)
    assert (run(sim), sim.states(app)) == ([], ["queued"])
    sim.restart()
    sim.wait(30)
    sim.send(Tick())
    assert sim.status(app).cost == 40
    amend(sim, app, 50)
    ring(sim)
    assert (sim.time, reasons(sim, app)) == (approx(135), ["over-budget"])


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(5, 100))])
def test_whatever_happens_it_is_overspent_by_a_tick_at_most_and_no_job_is_lost(seed):
    sim, chance, running = Sim(), random.Random(seed), {}
    budget = chance.uniform(20, 200)
    app = submit(sim, budget, main={"array": "1-12"}, then={"needs": ["main"], "array": "1-3"})

    def pass_a_second():
        for id in {order.assignment for order in sim.take(Gauge)} & running.keys():
            assignment, began, _ = running[id]
            standing = Standing(round(sim.time), seconds=sim.time - began)
            sim.report(assignment, started=[Started(task.job, task.attempt, 0, standing) for task in assignment.tasks])
        stopped = {stop.assignment for stop in sim.take(Stop)}
        for id, (assignment, began, length) in list(running.items()):
            if id in stopped or sim.time - began >= length:
                outcome = "cancelled" if id in stopped else chance.choice(["succeeded", "succeeded", "evicted"])
                for _ in range(chance.choice([1, 2])):
                    sim.end(assignment, outcome, seconds=sim.time - began)
                del running[id]
        while sim.demand.backlogs and len(running) < 3:
            running.update({each.id: (each, sim.time, chance.choice([2, 10, 60])) for each in run(sim)})
        sim.wait(1)
        if chance.random() < 0.03:
            sim.restart()
        sim.announce(A, *(each for each, _, _ in running.values()))
        if sim.time % 10 == 0:
            sim.send(Tick())

    def go_as_far_as_it_can():
        while running or (sim.status(app).state == "active" and not sim.status(app).stalled):
            assert sim.time < 5000
            pass_a_second()

    go_as_far_as_it_can()
    assert sim.status(app).cost <= budget + 3 * 11
    assert {*reasons(sim, app)} <= {"succeeded", "over-budget"}
    if sim.status(app).stalled:
        amend(sim, app, None)
    go_as_far_as_it_can()
    assert sim.status(app).counts == {"succeeded": 15}
