"""Second attempts for the late jobs of steps that ask for them."""

import random

import pytest

from idlegrid.cli._work.relay import describe_move, describe_race
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.messages import Tick
from idlegrid_model.protocol import Standing, Started, Stop
from tests.support.sim import A, B, Sim, file, worker

LATE = {"speculate": True, "estimate": 10}


def tick(sim, seconds, *held):
    """The workers say that they still have these attempts."""
    sim.wait(seconds)
    for on, assignment in held:
        sim.announce(on, assignment)
    sim.send(Tick())


def spare(sim):
    return [(each.shape.shunned, each.count) for each in sim.demand.backlogs if each.shape.spare]


def race(sim, **step):
    app = sim.submit(main=LATE | step)
    first = sim.run(A)
    tick(sim, 30, (A, first))
    second = sim.run(B)
    sim.wait(1)
    return app, first, second


def stopped(sim):
    return [stop.assignment for stop in sim.take(Stop)]


def test_only_a_job_far_beyond_its_prediction_is_wanted_elsewhere(sim):
    sim.submit(main=LATE | {"priority": 5})
    first = sim.run()
    tick(sim, 19, (A, first))
    assert spare(sim) == []
    tick(sim, 2, (A, first))
    (backlog,) = sim.demand.backlogs
    assert (backlog.shape.shunned, backlog.count, backlog.is_short) == (("a",), 1, False)
    assert backlog.shape.priority < -1_000_000
    assert sim.assign(A) == []


@pytest.mark.parametrize("step", [{"estimate": 10}, {"speculate": True}])
def test_it_takes_the_option_and_a_prediction(sim, step):
    sim.submit(main=step)
    tick(sim, 1000, (A, sim.run()))
    assert spare(sim) == []


def test_the_steps_own_jobs_give_the_prediction_and_queued_ones_come_first(sim):
    app = sim.submit(main={"speculate": True, "array": "1-4"})
    slow = sim.run()
    sim.finish(seconds=2)
    tick(sim, 30, (A, slow))
    assert spare(sim) == []
    sim.finish(seconds=2)
    last = sim.run()
    sim.send(Tick())
    assert spare(sim) == [(("a",), 1)]
    sim.end(last, "evicted")
    assert (spare(sim), sim.status(app).counts["queued"]) == ([], 1)


def test_a_long_suspension_needs_no_prediction_and_the_job_runs_while_either_attempt_does(sim):
    app = sim.submit(main={"speculate": True})
    first = sim.run()
    sim.report(first, started=[Started(0, 1, 0, Standing(1, suspended=True))])
    tick(sim, 50, (A, first))
    assert spare(sim) == []
    tick(sim, 20, (A, first))
    (second,) = sim.assign(B)
    assert sim.states(app) == ["suspended"]
    sim.report(second, B, started=[Started(0, 2, 0)])
    assert sim.states(app) == ["running"]
    sim.report(second, B, started=[Started(0, 2, 0, Standing(1, suspended=True))])
    sim.restart()
    assert sim.states(app) == ["suspended"]
    sim.report(first, started=[Started(0, 1, 0, Standing(2, suspended=False))])
    assert sim.states(app) == ["running"]
    sim.end(first, "evicted")
    assert sim.states(app) == ["suspended"]
    assert "suspended on a for 1m10s" in next(e.message for e in sim.events(f"{app}_0") if e.event == "speculated")


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("winner", [1, 2])
def test_the_first_to_succeed_wins_and_the_other_is_stopped(sim, winner, restarts):
    app, *both = race(sim)
    if restarts:
        sim.restart()
    tick(sim, 100, (A, both[0]), (B, both[1]))
    assert (spare(sim), stopped(sim), sim.status(app).counts) == ([], [], {"running": 1})
    (won, won_on), (lost, lost_on) = list(zip(both, (A, B), strict=True))[:: 1 if winner == 1 else -1]
    sim.end(won, on=won_on, seconds=131 if winner == 1 else 100)
    assert (stopped(sim), sim.status(app).state) == ([lost.id], "succeeded")
    assert sim.jobs(app)[0].attempts[2 - winner].reason == "outrun"
    sim.end(lost, "cancelled", on=lost_on, seconds=100 if winner == 1 else 131)
    (job,) = sim.jobs(app)
    assert (job.accepted, job.attempts[2 - winner].reason) == (winner, "outrun")
    assert job.logged_attempts == [job.attempts[winner - 1]]
    events = [event.event for event in sim.events(job.id)]
    assert events == ["submitted", "started", "speculated", "started", "succeeded", "cancelled"]


def test_a_success_that_comes_second_changes_nothing(sim):
    app, first, second = race(sim)
    sim.end(second, on=B, result={"by": 2})
    sim.end(first, result={"by": 1})
    assert sim.jobs(app)[0].result == {"by": 2}


@pytest.mark.parametrize("setback", ["failed", "evicted", "lost"])
@pytest.mark.parametrize("which", [0, 1])
def test_after_a_setback_to_one_the_other_goes_on_and_nothing_is_charged(sim, setback, which):
    app, *both = race(sim, retries=1)
    workers = [A, B]
    if setback == "lost":
        sim.lose(workers[which])
    else:
        sim.end(both[which], setback, on=workers[which])
    other = (workers[1 - which], both[1 - which])
    tick(sim, 100, other)
    assert (sim.states(app), sim.demand.backlogs, stopped(sim)) == (["running"], [], [])
    sim.end(other[1], "failed", on=other[0])
    assert sim.states(app) == ["queued"]
    sim.finish("failed")
    assert sim.states(app) == ["failed"]


def test_a_second_attempt_that_is_returned_is_asked_for_again(sim):
    app = sim.submit(main=LATE)
    tick(sim, 30, (A, sim.run()))
    (second,) = sim.assign(B)
    assert spare(sim) == []
    sim.report(second, B, returned=[0])
    assert (sim.states(app), spare(sim)) == (["running"], [(("a",), 1)])
    assert sim.run(B).tasks[0].attempt == 2


def test_a_restart_forgets_no_straggler(sim):
    sim.submit(main=LATE)
    tick(sim, 30, (A, sim.run()))
    sim.restart()
    assert spare(sim) == [(("a",), 1)]


@pytest.mark.parametrize(("action", "undoing"), [("cancel", "retry"), ("hold", "release")])
def test_both_are_stopped_with_their_job_and_stay_unwanted(sim, action, undoing):
    app, first, second = race(sim)
    sim.act(action, app)
    assert stopped(sim) == [first.id, second.id]
    sim.act(undoing, app)
    third = sim.run(worker("c"))
    sim.end(first, "cancelled")
    sim.end(second, "failed", on=B)
    sim.end(third, "failed", on=worker("c"))
    assert (sim.states(app), sim.jobs(app)[0].accepted) == (["failed"], 3)


def test_second_attempts_count_towards_max_running(sim):
    sim.submit(main=LATE | {"array": "1-3", "max_running": 3})
    (three,) = sim.assign(A, slots=3)
    sim.report(three, started=[Started(job, 1, 0) for job in range(3)])
    tick(sim, 30, (A, three))
    assert spare(sim) == []
    sim.end(three, tasks=three.tasks[:1], seconds=10)
    (second,) = sim.assign(B, slots=2)
    assert len(second.tasks) == 1
    sim.restart()
    assert spare(sim) == []


def test_the_second_attempt_starts_from_the_latest_checkpoint_where_that_can_be_restored(sim):
    sim.submit(main=LATE | {"checkpoint": "auto"})
    first = sim.run()
    saved = Checkpoint(1, 1, [file("image")], "wide")
    sim.report(first, started=[Started(0, 1, 0, Standing(1, checkpoint=saved))])
    tick(sim, 30, (A, first))
    assert sim.demand.backlogs[0].shape.checkpoint_platform == "wide"
    assert sim.run(B).tasks[0].checkpoint == saved


def test_a_follower_of_the_log_reads_one_attempt_at_a_time_and_is_told_why(sim):
    def told():
        (job,) = sim.jobs(app)
        return [describe_race(job, each) or describe_move(job, each) for each in job.attempts_in_turn]

    app, _, second = race(sim)
    assert told() == ["it is late, so attempt 2 on b runs as well; the first to succeed counts"]
    sim.end(second, on=B, seconds=1)
    assert told() == ["it is stopped, since attempt 2 on b succeeded first; the output of that one follows", None]
    app, first, _ = race(sim, run=["other"])
    sim.end(first, "evicted")
    assert told() == ["it was evicted from a; attempt 2 goes on", None]


@pytest.mark.parametrize("seed", range(40))
def test_whatever_befalls_them_a_job_has_at_most_two_attempts_apart_and_ends_well(seed):
    chance, sim = random.Random(seed), Sim()
    limit = chance.choice([None, 4])
    app = sim.submit(main=LATE | {"array": "1-3", "retries": 100, "max_running": limit})
    out = []
    for _ in range(80):
        on = worker(chance.choice("abc"))
        match chance.randrange(10):
            case 0 | 1 | 2 | 3 if sim.demand.backlogs:
                for assignment in sim.assign(on):
                    out.append((on, assignment))
                    if chance.random() < 0.8:
                        sim.report(assignment, on, started=[Started(t.job, t.attempt, 0) for t in assignment.tasks])
                    elif chance.random() < 0.5:
                        sim.report(out.pop()[1], on, returned=[assignment.tasks[0].job])
            case 0 | 1 | 2 | 3 | 4:
                tick(sim, 25)
            case 5 if out:
                on, assignment = out.pop(chance.randrange(len(out)))
                sim.end(assignment, chance.choice(["failed", "evicted", "evicted", "succeeded"]), on=on, seconds=10)
            case 6 if chance.random() < 0.5:
                sim.lose(on)
            case 7:
                sim.act(chance.choice(["hold", "cancel", *["release", "retry"] * 3]), f"{app}_{chance.randrange(3)}")
            case 8:
                before = sim.jobs(app)
                sim.restart()
                assert sim.jobs(app) == before
        application = sim.partition.applications[app]
        live = [
            [application.open_attempts[job, each].to.worker for each in application.steps["main"].live_attempts(job)]
            for job in range(3)
        ]
        assert all(len(each) == len(set(each)) <= 2 for each in live)
        assert sum(map(len, live)) <= (limit or 6)
    for on, assignment in out:
        sim.end(assignment, "evicted", on=on)
    sim.act("retry", app)
    sim.act("release", app)
    while sim.demand.backlogs:
        sim.finish()
    assert sim.status(app).counts == {"succeeded": 3}
