"""Random workflows in the whole language, disturbed at random, must end as they would have undisturbed."""

import random

import pytest

from idlegrid_coordinator.core.views.step_views import step_statuses
from tests.support.sim import Sim, file, workflow


def random_steps(chance, depth=0, cache=False):
    steps = {}
    for name in (f"s{depth}{number}" for number in range(chance.randint(2, 5 - depth))):
        needs = chance.sample(sorted(steps), min(len(steps), chance.randint(0, 2)))
        step = {"needs": needs, "outputs": [f"{name}-*"], "run": [name], "cache": cache}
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
                step = {"needs": needs, "workflow": workflow(**random_steps(chance, depth + 1, cache))}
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


def ends(sim, app):
    return [(job.name, job.state, job.accepted and job.deciding_attempt.outputs) for job in sim.jobs(app)]


def disturb(sim, app, chance, inputs_by_job):
    running = []
    for _ in range(60):
        if sim.partition.searches.new and chance.random() < 0.7:
            sim.send(sim.recall())
        while sim.partition.lookups:
            sim.send(sim.look_up())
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
    steps = random_steps(chance, cache=seed % 3 == 0)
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


@pytest.mark.parametrize("seed", range(20))
def test_a_workflow_that_reuses_results_at_random_moments_ends_as_if_it_had_run(seed):
    chance = random.Random(seed)
    steps = random_steps(chance, cache=True)
    sim = Sim()
    first = sim.submit(**steps)
    drain(sim, {})
    expected = ends(sim, first)
    deleted = chance.sample([job for job in sim.jobs(first) if job.attempts] or sim.jobs(first), 1)
    for job in deleted:
        sim.delete(job.id)
    sim.looks_up, ran = False, {}
    app = sim.submit(**steps)
    disturb(sim, app, chance, ran)
    sim.looks_up = True
    sim.act("retry", app)
    sim.act("release", app)
    drain(sim, ran)
    assert ends(sim, app) == expected
    assert {name for name, _ in ran if "last" not in name} <= {job.step for job in deleted}
    assert sim.status(app).reused == sum(job.reused_from is not None for job in sim.jobs(app))
