import pytest

from idlegrid_model.errors import ConflictError
from idlegrid_model.spec import Overrides
from tests.support.sim import B, file, workflow

PIPE = {
    "align": {"param": {"sample": ["a", "b", "c"]}, "outputs": ["{sample}.bam"]},
    "sort": {"needs": ["align"], "each_job": "align", "run": ["sort", "{sample}.bam"], "outputs": ["{sample}.ok"]},
    "merge": {"needs": ["sort"]},
}


def test_an_item_goes_on_without_waiting_for_the_slowest_and_before_new_items_begin(sim):
    app = sim.submit(**PIPE)
    slow = sim.run(B)
    sim.finish(outputs=[file("b.bam")])
    sim.restart()
    (task,) = (assignment := sim.finish(outputs=[file("b.ok")])).tasks
    assert (assignment.inputs, task.inputs, task.params) == ([], [file("b.bam")], {"sample": "b"})
    assert sim.states(app) == ["running", "succeeded", "queued", "waiting", "succeeded", "waiting", "waiting"]
    sim.end(slow, on=B, outputs=[file("a.bam")])
    for name in ("a.ok", "c.bam", "c.ok"):
        sim.finish(outputs=[file(name)])
    assert sim.finish().inputs == [file(f"{name}.ok") for name in "abc"]
    assert not any(key.startswith("item/") for key in sim.records)


@pytest.mark.parametrize("tolerance", [0, 1])
def test_a_failed_item_stops_only_itself(sim, tolerance):
    app = sim.submit(**PIPE | {"align": PIPE["align"] | {"max_failures": tolerance}})
    sim.finish("failed")
    for _ in range(4):
        sim.finish()
    sim.restart()
    assert sim.states(app)[3:] == ["skipped", "succeeded", "succeeded", "queued" if tolerance else "skipped"]
    assert sim.jobs(app)[3].message == "align[0] did not succeed"
    assert sim.act("retry", app) == (0 if tolerance else 3)
    assert [sim.finish().template.step for _ in range(1 if tolerance else 3)][-1] == "merge"
    assert sim.status(app).state == "succeeded"


def test_it_follows_a_fan_out_through_several_steps_and_waits_for_its_other_needs(sim):
    app = sim.submit(
        split={"outputs": ["*"]},
        one={"needs": ["split"], "each_file": "part*", "outputs": ["{stem}.1"]},
        index={"outputs": ["ix"]},
        two={"needs": ["one", "index"], "each_job": "one", "outputs": ["{stem}.2"]},
        three={"needs": ["two"], "each_job": "two", "run": ["compare", "{file}", "{stem}.2"]},
    )
    sim.finish(outputs=[file("part1")])
    sim.finish(outputs=[file("part1.1")])
    sim.restart()
    assert sim.finish(outputs=[file("ix")]).template.step == "index"
    two = sim.finish(outputs=[file("part1.2")])
    assert (two.inputs, two.tasks[0].inputs) == ([file("ix")], [file("part1.1")])
    sim.restart()
    assert sim.finish().tasks[0].inputs == [file("part1"), file("part1.2")]
    assert sim.status(app).state == "succeeded"


def test_it_is_bypassed_with_the_sweep_that_it_follows(sim):
    app = sim.submit(**PIPE | {"check": {}, "align": PIPE["align"] | {"needs": ["check"], "when": "check.go"}})
    sim.finish(result={"go": False})
    sim.restart()
    assert (sim.status(app).state, sim.status(app).counts) == ("succeeded", {"succeeded": 1, "skipped": 7})


def test_a_chain_of_any_length_opens_once_its_files_are_known(sim):
    chain = {f"s{at}": {"needs": [f"s{at - 1}"], "each_job": f"s{at - 1}"} for at in range(1, 1200)}
    app = sim.submit(split={"outputs": ["*"]}, s0={"needs": ["split"], "each_file": "*"}, **chain)
    sim.finish(outputs=[file("a"), file("b")])
    assert sim.status(app).counts == {"succeeded": 1, "queued": 2, "waiting": 2 * len(chain)}


def test_an_inner_follower_awaits_its_other_needs_although_its_leader_opens_at_once(sim):
    inner = workflow(
        lead={"each_file": "*.in"},
        index={"outputs": ["index"]},
        follow={"needs": ["lead", "index"], "each_job": "lead"},
    )
    sim.submit(outer={"workflow": inner, "inputs": [file("a.in")]})
    sim.finish()
    sim.finish(outputs=[file("index")])
    assert sim.run().inputs == [file("a.in"), file("index")]


def test_a_file_that_a_retry_replaces_reaches_the_followers_that_still_wait(sim):
    app = sim.submit(
        align={"each_file": [file("a"), file("b")]},
        sort={"needs": ["align"], "each_job": "align"},
        count={"needs": ["sort"], "each_job": "sort", "run": ["wc", "{file}"]},
    )
    sim.finish("failed")
    sim.run(B)
    sim.act("retry", app, Overrides(inputs=[file("a", "mended")]))
    assert [sim.finish().tasks[0].inputs for _ in range(3)] == [[file("a", "mended")], [], [file("a", "mended")]]


def test_an_items_file_cannot_be_deleted_while_a_follower_has_yet_to_read_it(sim):
    app = sim.submit(
        split={"outputs": ["*"]},
        align={"needs": ["split"], "each_file": "*"},
        sort={"needs": ["align"], "each_job": "align"},
        count={"needs": ["sort"], "each_job": "sort", "run": ["wc", "{file}"]},
    )
    sim.finish(outputs=[file("part")]), sim.finish(), sim.finish()
    with pytest.raises(ConflictError, match="step 'count' still needs"):
        sim.delete(f"{app}:split")
    assert sim.finish().tasks[0].inputs == [file("part")]
    assert sim.delete(f"{app}:split") == 1
