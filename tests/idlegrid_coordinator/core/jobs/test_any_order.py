"""Seeded storms of events against the real decisions. The simulation checks its invariants after every one."""

import itertools
import random

import pytest
from msgspec.structs import replace

from idlegrid_model.messages import Undeliverable
from idlegrid_model.protocol import Started, Stop
from tests.support.sim import Sim, file, worker

STEPS = {
    "split": {"outputs": ["*"], "retries": 1},
    "work": {"needs": ["split"], "each_file": "part*"},
    "side": {"array": "1-4", "retries": 2},
    "merge": {"needs": ["work", "side"]},
}


WITH_QUORUM = {
    "split": STEPS["split"] | {"quorum": 2},
    "work": STEPS["work"] | {"quorum": 2, "max_running": 3},
    "side": STEPS["side"] | {"quorum": 3},
    "merge": STEPS["merge"],
}


def end(sim, assignment, at, outcome, tasks=None):
    outputs = [file(f"part{number}") for number in range(3)] if assignment.template.step == "split" else []
    said = {"is_right": at.worker != "c"}
    sim.end(assignment, outcome, on=at, tasks=tasks, outputs=outputs if outcome == "succeeded" else [], result=said)


def drop(sim, dropped, made, chance):
    """The workers are written off, and come back in any order. Returns the attempts that were wanted and are not."""

    def wanted():
        return {
            (job, attempt): assignment.to
            for application in sim.partition.applications.values()
            for (job, attempt), assignment in application.open_attempts.items()
            if assignment.step.is_current(job, attempt)
        }

    before = wanted()
    for at in dropped:
        sim.lose(at)
    for at in chance.sample(dropped, len(dropped)):
        held = (
            replace(each, tasks=[task for task in each.tasks if before.get((task.job, task.attempt)) == at])
            for each, to in made
            if to == at
        )
        sim.announce(at, *held)
    return before.keys() - wanted().keys()


def storm(sim, app, chance, *, drops=False):
    """Any news of any assignment ever made may come at any time, so all of it comes twice, late or never."""
    made = []
    workers = [worker(name) for name in "abc"]
    for _ in range(150):
        event = chance.randrange(12 + drops)
        if event < 3 or not made:
            at = chance.choice(workers)
            made += [(each, at) for each in (sim.assign(at, chance.randint(1, 3)) if sim.demand.backlogs else [])]
            continue
        assignment, at = chance.choice(made[-6:])
        task = chance.choice(assignment.tasks)
        match event:
            case 3:
                sim.report(assignment, at, started=[Started(task.job, task.attempt, 0)])
            case 4 | 5:
                end(sim, assignment, at, chance.choice(["succeeded", "failed", "failed", "lost", "evicted"]), [task])
            case 6:
                sim.report(assignment, at, returned=[task.job])
            case 7:
                chance.choice([sim.lose, lambda at, id=assignment.id: sim.send(Undeliverable(at.session, id))])(at)
            case 8:
                sim.announce(chance.choice([at, at, *workers]), assignment)
            case 9 | 10:
                target = chance.choice([app, f"{app}_{task.job}", f"{app}:work"])
                sim.act(chance.choice(["cancel", "hold", "release", "release", "retry", "retry"]), target)
            case 11:
                before = sim.jobs(app), sim.status(app)
                sim.restart()
                assert (sim.jobs(app), sim.status(app)) == before
                sim.wait(10)
            case 12:
                drop(sim, chance.sample(workers, chance.randint(1, 3)), made, chance)
    return workers


@pytest.mark.parametrize("seed", range(60))
def test_whatever_happens_every_job_can_still_end_with_one_result(seed):
    sim = Sim()
    app = sim.submit(**STEPS)
    for at in storm(sim, app, random.Random(seed)):
        sim.lose(at)
    sim.act("retry", app)
    sim.act("release", app)
    while sim.demand.backlogs:
        at = worker("sound")
        for assignment in sim.assign(at, slots=2):
            end(sim, assignment, at, "succeeded")
    assert sim.status(app).counts == {"succeeded": 9}
    assert all(job.deciding_attempt.outcome == "succeeded" for job in sim.jobs(app))
    assert sim.partition.sessions == {}
    assert not any(key.startswith(("assignment/", "absent/")) for key in sim.records)


@pytest.mark.parametrize("seed", range(40))
def test_whatever_happens_a_quorum_of_different_machines_outvotes_the_one_that_lies(seed):
    sim = Sim()
    app = sim.submit(**WITH_QUORUM)
    for at in storm(sim, app, random.Random(seed), drops=True):
        sim.lose(at)
    sound = itertools.cycle(map(worker, "acdef"))
    # Failures from the storm may still leave a poll undecided.
    for _ in range(2):
        sim.act("retry", app)
        sim.act("release", app)
        while sim.demand.backlogs:
            for assignment in sim.assign(at := next(sound), slots=2):
                end(sim, assignment, at, "succeeded")
    assert sim.status(app).counts == {"succeeded": 9}
    for job in sim.jobs(app)[:-1]:
        agreed = [attempt for attempt in job.attempts if attempt.number in job.votes[0].attempts]
        assert len({attempt.worker for attempt in agreed}) == job.quorum > 1
        assert job.deciding_attempt in agreed
        assert all(attempt.result == job.result == {"is_right": True} for attempt in agreed)
    assert not any(key.startswith(("assignment/", "absent/", "votes/")) for key in sim.records)


@pytest.mark.parametrize("seed", range(10))
def test_short_disconnections_cost_a_quorum_no_attempt(seed):
    sim, chance, made, running = Sim(), random.Random(seed), [], []
    app = sim.submit(main={"array": "1-4", "quorum": chance.randint(2, 5)})
    workers = [worker(name) for name in "abcdef"]
    while sim.status(app).state == "active":
        if sim.demand.backlogs:
            for assignment in sim.assign(at := chance.choice(workers), chance.randint(1, 3)):
                made.append((assignment, at))
                running.append((assignment, at))
                if chance.random() < 0.8:
                    sim.report(assignment, at, started=[Started(t.job, t.attempt, 0) for t in assignment.tasks])
        assert not drop(sim, chance.sample(workers, chance.randint(1, 6)), made, chance)
        assert (sim.take(Stop), "held" in sim.states(app)) == ([], False)
        if running and chance.random() < 0.4:
            end(sim, *running.pop(chance.randrange(len(running))), "succeeded")
    assert sim.status(app).counts == {"succeeded": 4}
