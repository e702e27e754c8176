"""Jobs that stand still for a machine's owner, and what a job's attempts add up to."""

import pytest

from idlegrid_coordinator.core.views import job_reasons
from idlegrid_model.ids import Target
from idlegrid_model.limits import MAX_SUSPENSION_EVENTS
from idlegrid_model.protocol import Standing, Started, Stop
from tests.support.sim import A, B


def stand(sim, assignment, version, suspended, **usage):
    task = assignment.tasks[0]
    sim.wait(1)
    sim.report(assignment, started=[Started(task.job, task.attempt, 0, Standing(version, suspended, **usage))])


def story(sim, app):
    return [event.event for event in sim.events(f"{app}_0")][1:]


def test_the_latest_version_decides_whatever_comes_twice_or_late(sim):
    app = sim.submit(main={"array": "1-2"})
    first = sim.run()
    for version, suspended, expected in [(1, True, 1), (1, True, 1), (2, False, 0), (1, True, 0), (5, True, 1)]:
        stand(sim, first, version, suspended)
        sim.report(first, started=[Started(0, 1, 0)])
        sim.restart()
        assert sim.status(app).counts == {"queued": 1, "suspended" if expected else "running": 1}
    assert [job.id for job in sim.page(app, state="suspended").jobs] == [f"{app}_0"]
    why, _ = job_reasons.explain(sim.partition.applications[app], Target(app, 0))
    assert (why.reason, "suspended on a" in why.message) == ("suspended", True)
    assert story(sim, app) == ["started", "suspended", "continued", "suspended"]


def test_the_history_keeps_the_latest_few_turns_and_the_true_start(sim):
    app = sim.submit(main={})
    first = sim.run()
    began = sim.jobs(app)[0].attempts[0].started
    for version in range(1, 101):
        stand(sim, first, version, version % 2 == 1)
    sim.end(first, seconds=50.0, suspended_seconds=50.0, notes=["it started over"])
    stand(sim, first, 101, True)
    turns = ["suspended", "continued"] * (MAX_SUSPENSION_EVENTS // 2)
    assert story(sim, app) == ["started", *turns, "noted", "succeeded"]
    assert (sim.jobs(app)[0].attempts[0].started, sim.states(app)) == (began, ["succeeded"])
    assert not any(key.startswith("standing/") for key in sim.records)


@pytest.mark.parametrize(("action", "state"), [("cancel", "cancelled"), ("hold", "held")])
def test_a_suspended_job_can_be_stopped_and_stays_so(sim, action, state):
    app = sim.submit(main={})
    stand(sim, first := sim.run(), 1, True)
    assert (sim.act(action, app), sim.take(Stop)) == (1, [Stop(assignment=first.id, jobs=[0])])
    stand(sim, first, 2, False)
    assert sim.states(app) == [state]


def test_a_machine_that_is_switched_off_while_its_job_is_suspended_is_not_that_jobs_fault(sim):
    app = sim.submit(main={})
    for _ in range(6):
        stand(sim, sim.run(), 1, True)
        sim.lose()
        assert sim.states(app) == ["queued"]


@pytest.mark.parametrize("suspended", [True, False])
def test_an_attempt_that_comes_back_is_adopted_as_it_last_said_it_stood(sim, suspended):
    app = sim.submit(main={})
    stand(sim, first := sim.run(), 1, not suspended)
    sim.lose()
    stand(sim, first, 2, suspended)
    assert sim.states(app) == ["queued"]
    sim.announce(A, first)
    stand(sim, first, 1, not suspended)
    assert sim.states(app) == ["suspended" if suspended else "running"]


def test_cpu_time_covers_all_attempts_and_a_lost_one_up_to_its_last_standing(sim):
    app = sim.submit(main={"checkpoint": "state"})
    sim.finish("evicted", cpu_seconds=100.0)
    stand(sim, sim.run(), 1, False, seconds=25.0, cpu_seconds=20.0)
    assert sim.jobs(app)[0].cpu_seconds == 120
    sim.lose()
    sim.end(sim.run(B), on=B, cpu_seconds=3.0)
    (job,) = sim.jobs(app)
    assert (job.cpu_seconds, [each.number for each in job.logged_attempts]) == (123, [1, 2, 3])
