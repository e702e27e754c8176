"""Random workflows in the whole language, disturbed at random, must end as they would have undisturbed."""

import random

import pytest

from idlegrid_coordinator.core.job_views import step_statuses
from tests.support.sim import Sim, file, workflow


def random_steps(chance, depth=0):
    steps = {}
    for name in (f"s{depth}{number}" for number in range(chance.randint(2, 5 - depth))):
        needs = chance.sample(sorted(steps), min(len(steps), chance.randint(0, 2)))
        step = {"needs": needs, "outputs": [f"{name}-*"], "run": [name]}
        sweeps = [need for need in needs if steps[need].keys() & {"array", "each_job", "each_file"}]
        leaders = [need for need in sweeps if "until" not in steps[need]]
        commands = [need for need in needs if steps[need].keys().isdisjoint({"workflow", "when"})]
        match chance.randrange(8):
            case 0:
                step |= {"array": "1-3", "max_running": chance.choice([None, 1])}
            case 1 | 2 | 3 if leaders:
                step["each_job"] = leaders[0]
            case 1 | 4 if len(needs) == len(commands) == 1 and "each_job" not in steps[needs[0]]:
                step["each_file"] = f"{needs[0]}-*"
            case 5 if depth < 2:
                step = {"needs": needs, "workflow": workflow(**random_steps(chance, depth + 1))}
            case 6:
                step["array"] = "1-2"
        if "each_job" not in step and chance.random() < 0.25:
            step["until"] = "iteration == 2"
        if chance.random() < 0.2:
            step["when"] = chance.choice(["true", "false"])
        steps[name] = step
    if chance.random() < 0.4:
        steps[f"last{depth}"] = {"always": True, "needs": [chance.choice(sorted(steps))], "run": ["last"]}
    return steps


def succeed(sim, assignment, inputs_by_job):
    """A job's output depends on all that it was given, so that any slip shows in the last ones."""
    (task,) = assignment.tasks
    step = sim.partition.applications[assignment.application].step_of(task.job)
    given = repr((sorted((each.path, each.sha256) for each in assignment.inputs + task.inputs), step.spec.values))
    if step.is_current(task.job, task.attempt):
        inputs_by_job[step.name, task.index] = given
    sim.end(assignment, outputs=[file(f"{step.key}-{step.name}-{task.index}", given)] * bool(step.spec.outputs))


def drain(sim, inputs_by_job):
    while sim.demand.backlogs:
        succeed(sim, sim.run(), inputs_by_job)


def seen(sim, app):
    return sim.jobs(app), sim.status(app).counts, step_statuses(sim.partition.applications[app])


def disturb(sim, app, chance, inputs_by_job):
    running = []
    for _ in range(60):
        match chance.randrange(10):
            case 0 | 1 | 2 | 3 if sim.demand.backlogs:
                running.append(sim.run())
            case 4 | 5 | 6 if running:
                succeed(sim, running.pop(chance.randrange(len(running))), inputs_by_job)
            case 7 if running:
                sim.end(running.pop(), "failed")
            case 8:
                step = chance.choice(list(sim.partition.applications[app].steps))
                action = chance.choice(["cancel", "hold", "release", "release", "retry", "retry", "retry"])
                # The success of an attempt that was stopped would count, but not be noted here.
                while running and action in ("cancel", "hold"):
                    sim.end(running.pop(), "evicted")
                sim.act(action, chance.choice([app, f"{app}:{step}"]))
            case 9:
                before = seen(sim, app)
                sim.restart()
                assert seen(sim, app) == before
    for assignment in running:
        sim.end(assignment, "evicted")


@pytest.mark.parametrize("seed", range(60))
def test_failures_cancels_holds_and_restarts_change_no_jobs_inputs(seed):
    chance = random.Random(seed)
    steps = random_steps(chance)
    calm, expected = Sim(), {}
    calm_app = calm.submit(**steps)
    drain(calm, expected)
    assert calm.status(calm_app).state == "succeeded"

    sim, actual = Sim(), {}
    app = sim.submit(**steps)
    disturb(sim, app, chance, actual)
    sim.act("retry", app)
    sim.act("release", app)
    drain(sim, actual)
    assert [(job.name, job.state) for job in sim.jobs(app)] == [(job.name, job.state) for job in calm.jobs(calm_app)]
    assert (sim.status(app).state, actual) == ("succeeded", expected)
