import pytest

from idlegrid_coordinator.core.jobs.pins import claims_of, pins_for
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.checks import check_workflow
from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.protocol import Ended
from idlegrid_model.requests import Submit
from idlegrid_model.spec import Overrides
from idlegrid_model.states import Outcome
from idlegrid_model.transfers import SharedFolder
from tests.support.sim import USER, file, workflow


def submit(sim, files, **steps):
    spec = workflow(**steps)
    spec.folder = SharedFolder(root="/work", files=files)
    check_workflow(spec)
    return int(sim.send(Submit(USER, "key", "fingerprint", spec, {})).id)


def test_each_job_gets_the_common_files_once_and_its_own(sim):
    transfer = {"inputs": ["db", "in/{index}"], "stdin": "in/{index}", "log": "log.{cluster}"}
    app = submit(sim, [file("db"), file("in/4")], main={"array": "4-5", "transfer": transfer})
    (assignment,) = sim.assign(slots=2)
    assert [each.path for each in assignment.inputs] == ["db"]
    first, second = assignment.tasks
    assert ([each.path for each in first.inputs], first.stdin, first.absent) == (["4"], "4", [])
    assert set(second.absent) == {"in/5"}
    log = sim.jobs(app)[1].event_log
    assert (log.path, log.cluster, log.process) == (f"log.{app}", app, 5)


def test_later_jobs_find_what_any_earlier_one_left_also_after_a_restart(sim):
    app = submit(
        sim,
        [file("x", "submitted"), file("stale")],
        a={"transfer": {"remaps": {"y": "kept/y"}}, "retries": 1},
        b={"needs": ["a"], "transfer": {"whole": True}},
        c={"needs": ["b"], "transfer": {"inputs": ["."]}},
    )
    sim.finish("failed", outputs=[file("x", "first"), file("y")])
    sim.finish(outputs=[file("x", "second")])
    with pytest.raises(ConflictError, match="may still need"):
        sim.delete(f"{app}_0")
    sim.finish(removed=["stale"])
    sim.restart()
    assert {each.path: each.size for each in sim.run().inputs} == {"x": len("second"), "kept/y": 1}
    first, second = sim.jobs(app)[0].attempts
    assert [each.path for each in first.outputs] == ["x", "kept/y"]
    assert first.delivery < second.delivery


def test_a_retry_lays_its_inputs_over_the_folder(sim):
    app = submit(sim, [file("x", "old")], main={"transfer": {"inputs": ["x", "new"]}})
    sim.finish("failed")
    sim.act("retry", app, Overrides(inputs=[file("x", "mended"), file("new")]))
    sim.restart()
    assert sim.run().inputs == [file("x", "mended"), file("new")]


def test_new_inputs_void_a_checkpoint_and_reach_ordinary_steps_too(sim):
    saving = {"checkpoint": ["state"]}
    steps = {name: {"transfer": {"inputs": [name]}, **saving} for name in "ab"}
    app = submit(sim, [file("a", "old a"), file("b", "old b")], **steps, plain={"inputs": [file("a", "old a")]})
    for assignment in [sim.run() for _ in range(3)][:2]:
        sim.end(assignment, "evicted", checkpoint=Checkpoint(attempt=1, number=1, files=[file("state")]))
    sim.act("cancel", app)
    sim.act("retry", app, Overrides(inputs=[file("a", "new a"), file("b", "old b")]))
    runs = {each.template.step: each for each in (sim.run() for _ in range(3))}
    assert [runs[name].tasks[0].checkpoint is not None for name in "ab"] == [False, True]
    assert runs["a"].inputs == runs["plain"].inputs == [file("a", "new a")]


def test_a_job_that_runs_again_gets_the_input_that_it_returned(sim):
    submit(sim, [file("state", "0")], main={"transfer": {"inputs": ["state"]}, "retries": 1})
    sim.finish("failed", outputs=[file("state", "10")])
    sim.restart()
    assert sim.run().inputs == [file("state", "10")]


def test_the_last_delivery_of_a_batch_is_the_last_after_a_restart(sim):
    app = submit(sim, [], a={"array": "0-1", "transfer": {}}, b={"needs": ["a"], "transfer": {"inputs": ["out"]}})
    (assignment,) = sim.assign(slots=2)
    ends = [
        Ended(job=job, attempt=1, ago=0, outcome=Outcome.SUCCEEDED, outputs=[file("out", str(job))]) for job in (1, 0)
    ]
    sim.report(assignment, ended=ends)
    sim.restart()
    first, second = (job.attempts[0].delivery for job in sim.jobs(app)[:2])
    assert (sim.run().inputs, first > second) == ([file("out", "0")], True)


def test_only_a_change_to_what_it_would_be_given_makes_a_whole_job_run_again(sim):
    app = submit(sim, [file("deep/in"), file(".outside/db")], main={"transfer": {"whole": True, "inputs": ["deep/in"]}})
    assignment = sim.run()
    given = [each for each in assignment.inputs if each.path == "in"]
    sim.end(assignment, outputs=[file("in", "changed"), file(".outside/db", "changed")], rewritten=given)
    assert sim.states(app) == ["succeeded"]


def test_a_file_does_not_replace_a_folder(sim):
    app = submit(sim, [file("results/old")], main={"transfer": {"remaps": {"x": "results"}}})
    sim.finish(outputs=[file("x"), file("y")])
    (job,) = sim.jobs(app)
    assert (job.reason, [each.path for each in job.attempts[0].outputs]) == ("output-invalid", ["y"])


def test_an_output_with_no_place_fails_its_job(sim):
    app = submit(sim, [], main={"transfer": {"remaps": {"x": "."}}})
    sim.finish(outputs=[file("x")])
    assert (sim.states(app), sim.jobs(app)[0].reason) == (["failed"], "output-invalid")


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"transfer": {}, "cache": True}, "cannot have cache"),
        ({"transfer": {"whole": True, "outputs": []}}, "no outputs or remaps"),
        ({"run": None, "node": {}}, "one of submit, text and dag"),
        ({"node": {"submit": "a.sub"}}, "cannot have run"),
        ({"policy": {"periodic_hold": "1 +"}}, "periodic_hold"),
    ],
)
def test_keys_that_cannot_go_together_are_refused(sim, step, cause):
    with pytest.raises(InvalidError, match=cause):
        submit(sim, [], main=step)


def test_a_transfer_needs_a_folder(sim):
    with pytest.raises(InvalidError, match="has none"):
        sim.submit(main={"transfer": {}})


def test_the_folders_files_have_as_many_copies_as_any_step_asks_for(sim):
    spec = workflow(a={"transfer": {}, "replicas": 3}, b={"transfer": {}})
    spec.folder = SharedFolder(root="/work", files=[file("x")])
    [pin] = pins_for(claims_of(sim.partition, Submit(USER, "key", "fingerprint", spec, {})))
    assert pin.replicas == 3
