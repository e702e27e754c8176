"""Loops and sub-workflows."""

import pytest

from idlegrid_coordinator.core.views.step_views import step_statuses
from idlegrid_model.errors import ConflictError, InvalidError, NotFoundError
from idlegrid_model.messages import Tick
from idlegrid_model.spec import Overrides
from tests.support.sim import file, workflow

REFINE = {
    "run": ["refine", "{iteration}"],
    "inputs": [file("state", "0"), file("data")],
    "outputs": ["*"],
    "until": "size < 0.01",
    "max_iterations": 3,
}
GENERATION = workflow(
    breed={"inputs": [file("population", "seed")], "outputs": ["child*"]},
    score={"needs": ["breed"], "each_file": "child*", "outputs": ["fit"]},
    select={"needs": ["score"], "outputs": ["population"]},
)


def contents(assignment):
    return sorted([*assignment.inputs, *assignment.tasks[0].inputs], key=lambda each: each.path)


def names(sim, app):
    return [(job.name, job.state) for job in sim.jobs(app)]


def generation(sim, number, best):
    breed = sim.finish(outputs=[file("child1", str(number)), file("child2", str(number))])
    for index in range(2):
        assert sim.finish(outputs=[file(f"score/{index}/fit")]).template.step == "score"
    sim.finish(outputs=[file("population", str(number))], result={"best": best})
    return breed


def test_a_loop_runs_on_its_own_outputs_until_its_result_will_do(sim):
    app = sim.submit(refine=REFINE, use={"needs": ["refine"], "when": "refine.size == 0.001"})
    first = sim.finish(outputs=[file("state", "1"), file("log1")], result={"size": 1})
    sim.restart()
    assert names(sim, app) == [
        ("refine.1", "succeeded"),
        ("refine.2", "queued"),
        ("refine", "waiting"),
        ("use", "waiting"),
    ]
    second = sim.finish(outputs=[file("state", "2")], result={"size": 0.001})
    assert [each.template.command({}) for each in (first, second)] == [["refine", "1"], ["refine", "2"]]
    assert contents(second) == [file("data"), file("log1"), file("state", "1")]
    sim.restart()
    assert contents(sim.finish()) == [file("log1"), file("state", "2")]
    assert sim.status(app).counts == {"succeeded": 3}
    assert sim.status(app).state == "succeeded"


def test_a_loop_fails_at_its_maximum_and_a_retry_allows_as_many_again(sim):
    app = sim.submit(refine=REFINE, use={"needs": ["refine"]})
    for total in (3, 6):
        for _ in range(3):
            sim.finish(result={"size": 1})
        sim.restart()
        *_, loop, use = sim.jobs(app)
        assert (loop.state, loop.reason, use.state) == ("failed", "max-iterations", "skipped")
        assert loop.message == f"size < 0.01 is still false after {total} iterations: size is 1"
        assert sim.act("retry", app) == 3
        sim.restart()
    assert sim.finish(result={"size": 0}).template.values == {"iteration": "7"}
    assert sim.finish().template.step == "use"


def test_a_loop_whose_result_lacks_the_attribute_fails_at_once(sim):
    app = sim.submit(refine=REFINE)
    sim.finish(result={"length": 1})
    assert sim.jobs(app)[1].message == "until: size < 0.01 is undefined: there is no size; there is only length"


@pytest.mark.parametrize("until", ["iteration == 2", "{iteration} == 2", "max(size) < 4"])
def test_a_loop_of_a_sweep_repeats_all_of_it(sim, until):
    app = sim.submit(work={"array": "1-2", "until": until})
    for size in (1, 4, 1, 3):
        sim.finish(result={"size": size})
    assert [name for name, _ in names(sim, app)] == ["work.1[1]", "work.1[2]", "work.2[1]", "work.2[2]"]
    assert sim.status(app).state == "succeeded"


@pytest.mark.parametrize("until", ["best > 5", "select.best > 5"])
def test_a_loop_of_several_steps_fans_out_in_each_generation(sim, until):
    app = sim.submit(evolve={"workflow": GENERATION, "until": until}, use={"needs": ["evolve"]})
    assert contents(generation(sim, 1, best=1)) == [file("population", "seed")]
    sim.restart()
    assert contents(generation(sim, 2, best=9)) == [file("population", "1")]
    sim.restart()
    assert contents(sim.finish()) == [file("population", "2")]
    assert [name for name, _ in names(sim, app)][3:] == [
        *("evolve.1.select", "evolve.2.breed", "evolve.2.score[0]", "evolve.2.score[1]", "evolve.2.select", "use")
    ]
    application = sim.partition.applications[app]
    assert [step.name for step in step_statuses(application) if step.final] == ["use"]
    assert [step.name for step in step_statuses(application, "evolve.1") if step.final] == ["evolve.1.select"]
    assert step_statuses(application, "evolve")[-1].counts == {"succeeded": 8}


def test_a_retry_goes_on_in_the_iteration_that_failed_with_the_new_inputs_from_then_on(sim):
    app = sim.submit(evolve={"workflow": GENERATION, "until": "best > 5", "inputs": [file("tool", "bad")]})
    generation(sim, 1, best=1)
    sim.finish("failed")
    assert names(sim, app)[-2:] == [("evolve.2.select", "skipped"), ("evolve", "skipped")]
    assert sim.jobs(app)[-1].message == "step 'evolve.2.breed' did not succeed"
    with pytest.raises(ConflictError):
        sim.delete(f"{app}:evolve.1")
    assert sim.act("retry", f"{app}:evolve.2.breed", Overrides(inputs=[file("tool", "good")])) == 4
    assert contents(generation(sim, 2, best=1)) == [file("population", "1"), file("tool", "good")]
    sim.restart()
    assert contents(generation(sim, 3, best=9)) == [file("population", "2"), file("tool", "good")]
    assert sim.status(app).state == "succeeded"


def test_a_sub_workflow_is_unfolded_only_when_it_is_reached(sim):
    inner = workflow(
        clean={"each_file": "raw*", "outputs": ["{stem}.ok"]}, index={"needs": ["clean"], "outputs": ["ix"]}
    )
    app = sim.submit(
        get={"outputs": ["*"]},
        prepare={"needs": ["get"], "workflow": inner},
        unused={"needs": ["get"], "workflow": inner, "when": "false"},
        use={"needs": ["prepare", "unused"]},
    )
    assert [job.id for job in sim.jobs(app)] == [f"{app}_0", f"{app}:prepare", f"{app}:unused", f"{app}_1"]
    sim.finish(outputs=[file("raw1"), file("notes")])
    assert contents(sim.finish(outputs=[file("raw1.ok")])) == [file("notes"), file("raw1")]
    sim.restart()
    sim.finish(outputs=[file("ix")])
    assert contents(sim.finish()) == [file("ix")]
    assert [name for name, _ in names(sim, app)] == ["get", "prepare.clean[0]", "prepare.index", "unused", "use"]
    assert sim.status(app).state == "succeeded"


def test_loops_nest_and_each_step_has_its_innermost_iteration(sim):
    app = sim.submit(outer={"workflow": workflow(inner={"until": "iteration == 2"}), "until": "iteration == 2"})
    assert [sim.finish().template.values["iteration"] for _ in range(4)] == ["1", "2", "1", "2"]
    assert (sim.jobs(app)[-1].name, sim.status(app).state) == ("outer.2.inner.2", "succeeded")


def test_a_listing_goes_on_from_the_job_that_stood_for_the_next_iteration(sim):
    app = sim.submit(refine=REFINE, use={"needs": ["refine"]})
    cursor = sim.jobs(app)[1].id
    sim.finish(result={"size": 1})
    assert [job.name for job in sim.page(app, cursor).jobs] == ["refine.2", "refine", "use"]
    cursor = sim.jobs(app)[2].id
    sim.finish(result={"size": 0})
    assert [job.name for job in sim.page(app, cursor).jobs] == ["use"]
    with pytest.raises(InvalidError, match=f"2 jobs; name one, such as {app}:refine.1"):
        sim.events(f"{app}:refine")


def test_holding_a_loop_stops_its_later_iterations_and_cancelling_ends_them(sim):
    app = sim.submit(refine=REFINE)
    running = sim.run()
    sim.act("hold", f"{app}:refine.2")
    sim.end(running, result={"size": 1})
    assert sim.status(app).stalled
    sim.restart()
    sim.act("release", app)
    assert sim.act("cancel", f"{app}:refine") == 2
    assert sim.status(app).state == "cancelled"
    assert sim.act("retry", app) == 2
    sim.finish(result={"size": 0})
    assert sim.status(app).state == "succeeded"


def test_unfolding_stops_at_the_limit_on_steps(sim, monkeypatch):
    monkeypatch.setattr("idlegrid_coordinator.core.workflows.unfolding.MAX_STEPS_PER_APPLICATION", 50)
    app = sim.submit(spin={"workflow": workflow(never={"when": "false"}), "until": "false"})
    assert sim.status(app).counts == {"skipped": 49, "failed": 1}
    assert "limit of 50 steps" in sim.jobs(app)[-1].message


def test_an_iteration_that_never_came_is_not_found_but_a_listing_goes_on_from_it(sim):
    app = sim.submit(loop={"until": "true"}, later={"needs": ["loop"]})
    sim.finish()
    with pytest.raises(NotFoundError, match=r"the loop has had 1 iteration$"):
        sim.page(app, step="loop.2")
    assert [job.name for job in sim.page(app, f"{app}:loop.2").jobs] == ["later"]


@pytest.mark.parametrize("sweep", [{}, {"each_file": "seed*"}])
def test_files_that_pile_up_are_kept_for_the_present_iteration_alone(sim, sweep):
    inner = workflow(run={"outputs": ["*"], **sweep})
    app = sim.submit(loop={"workflow": inner, "inputs": [file("seed")], "until": "false"})
    for number in range(5):
        sim.finish(outputs=[file(f"frame{number}"), file("state", str(number))])
    jobs = sim.jobs(app)
    for _ in range(2):
        loop = sim.partition.applications[app].steps["loop"]
        assert [round.number for round in loop.rounds if round.carried] == [6]
        assert not any(each.path != "seed" for round in loop.rounds[:-1] for each in round.steps["run"].inherited)
        sim.restart()
    assert sim.jobs(app) == jobs
    assert {*sim.run().inputs} - {file("seed")} == {*(file(f"frame{n}") for n in range(5)), file("state", "4")}


@pytest.mark.parametrize("restarts", [False, True])
def test_an_input_that_a_retry_replaces_reaches_all_the_inner_steps_that_are_still_to_run(sim, restarts):
    app = sim.submit(both={"workflow": workflow(one={}, other={}), "inputs": [file("tool", "bad")]})
    sim.finish("failed")
    sim.act("retry", app, Overrides(inputs=[file("tool", "good")]))
    if restarts:
        sim.restart()
    assert [sim.finish().inputs for _ in range(2)] == [[file("tool", "good")]] * 2


def test_iterations_that_run_nothing_leave_the_partition_time_for_others(sim, monkeypatch):
    monkeypatch.setattr("idlegrid_coordinator.core.workflows.flow._ROUNDS_AT_ONCE", 10)
    app = sim.submit(spin={"workflow": workflow(never={"when": "false"}), "until": "iteration == 25"})
    assert sim.status(app).counts == {"skipped": 10, "waiting": 1}
    sim.restart()
    assert sim.status(app).counts == {"skipped": 20, "waiting": 1}
    sim.send(Tick())
    assert (sim.status(app).state, sim.status(app).counts) == ("succeeded", {"skipped": 25})
