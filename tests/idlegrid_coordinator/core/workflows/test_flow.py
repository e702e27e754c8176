import pytest

from tests.support.sim import file

FAN_OUT = {
    "split": {"outputs": ["*"]},
    "search": {"needs": ["split"], "each_file": "part*", "outputs": ["{stem}.tsv"], "inputs": [file("db")]},
    "merge": {"needs": ["search"]},
}


def paths(files):
    return [each.path for each in files]


def test_each_file_fans_out_over_an_earlier_steps_outputs(sim):
    app = sim.submit(**FAN_OUT)
    assert [job.id for job in sim.jobs(app)] == [f"{app}_0", f"{app}:search", f"{app}_1"]
    sim.finish(outputs=[file("part2.fa"), file("index"), file("part1.fa")])
    sim.restart()
    assert [(job.name, job.state) for job in sim.jobs(app)] == [
        ("split", "succeeded"),
        ("search[0]", "queued"),
        ("search[1]", "queued"),
        ("merge", "waiting"),
    ]
    first = sim.finish(outputs=[file("part1.tsv")])
    assert (paths(first.inputs), paths(first.tasks[0].inputs)) == (["db", "index"], ["part1.fa"])
    assert first.tasks[0].params == {"file": "part1.fa", "dir": ".", "stem": "part1"}
    sim.finish(outputs=[file("part2.tsv")])
    assert paths(sim.finish().inputs) == ["part1.tsv", "part2.tsv"]
    assert sim.status(app).state == "succeeded"


def test_each_file_that_matches_nothing_fails_and_says_what_there_was(sim):
    app = sim.submit(**FAN_OUT)
    sim.finish(outputs=[file("chunk1.fa")])
    sim.restart()
    _, search, merge = sim.jobs(app)
    assert (search.state, search.reason, merge.state) == ("failed", "input-missing", "skipped")
    assert "chunk1.fa" in search.message


@pytest.mark.parametrize("own", [{"inputs": [file("out", "mine")]}, {"each_file": [file("out", "mine")]}, {}])
def test_two_files_for_one_path_fail_the_step_that_would_get_both(sim, own):
    app = sim.submit(a={"outputs": ["out"]}, b={"outputs": ["out"]}, c={"needs": ["a", "b"], **own})
    sim.finish(outputs=[file("out", "one")])
    sim.finish(outputs=[file("out", "one" if own else "two")])
    job = sim.jobs(app)[2]
    assert (job.state, job.reason) == ("failed", "file-conflict")
    assert "'out'" in job.message


def test_a_failure_stops_only_what_depends_on_it_and_retry_goes_on_from_there(sim):
    app = sim.submit(a={}, b={}, c={"needs": ["a", "b"]}, d={"needs": ["c"]}, e={"needs": ["b"]})
    sim.finish("failed")
    sim.finish()
    sim.finish()
    assert sim.states(app) == ["failed", "succeeded", "skipped", "skipped", "succeeded"]
    assert (sim.jobs(app)[2].reason, sim.jobs(app)[2].message) == ("upstream-failed", "step 'a' did not succeed")
    assert sim.status(app).state == "failed"
    sim.restart()
    assert sim.act("retry", f"{app}:c") == 0
    assert sim.act("retry", f"{app}_0") == 3
    assert sim.status(app).ended is None
    assert [sim.finish().template.step for _ in range(3)] == ["a", "c", "d"]
    assert sim.status(app).state == "succeeded"


def test_steps_come_after_what_they_need_however_they_were_written(sim):
    app = sim.submit(last={"needs": ["first"]}, first={})
    assert [job.name for job in sim.jobs(app)] == ["first", "last"]


def test_a_held_fan_out_stays_held_when_it_expands(sim):
    app = sim.submit(**FAN_OUT)
    sim.act("hold", f"{app}:search")
    assert not sim.status(app).stalled
    sim.finish(outputs=[file(f"part{number}") for number in range(600)])
    sim.restart()
    assert sim.status(app).counts == {"succeeded": 1, "held": 600, "waiting": 1}
    assert sim.status(app).stalled
    assert sim.act("release", app) == 600


def test_after_waits_for_success(sim):
    first = sim.submit(main={})
    second = sim.submit(main={"after": [str(first)]})
    sim.restart()
    assert sim.states(second) == ["waiting"]
    sim.finish()
    assert sim.states(second) == sim.states(sim.submit(main={"after": [str(first)]})) == ["queued"]


def test_a_failure_skips_a_long_chain_of_applications_and_retry_resumes_it(sim):
    chain = [sim.submit(main={})]
    for _ in range(40):
        chain.append(sim.submit(main={"after": [str(chain[-1])]}))
    sim.finish("failed")
    assert {sim.status(app).state for app in chain} == {"failed"}
    assert sim.jobs(chain[1])[0].message == f"application {chain[0]} did not succeed"
    assert [sim.act("retry", app) for app in (chain[1], chain[0], chain[1])] == [0, 1, 1]
    sim.finish()
    assert sim.states(chain[1]) == ["queued"]


def test_inputs_with_placeholders_go_to_their_own_job(sim):
    choices = {f"/data/{number}/in": [file("in", str(number))] for number in (1, 2)}
    sim.submit(main={"array": "1-2", "job_inputs": {"/data/{index}/in": choices}, "stdin": "/data/{index}/in"})
    (assignment,) = sim.assign(slots=2)
    assert [(task.inputs, task.stdin) for task in assignment.tasks] == [(files, "in") for files in choices.values()]


def test_an_input_that_a_fanned_out_job_turns_out_to_lack_is_named(sim):
    sim.submit(split={"outputs": ["*"]}, b={"needs": ["split"], "each_file": "*", "job_inputs": {"{stem}.ref": {}}})
    sim.finish(outputs=[file("x.fa")])
    assert sim.run().tasks[0].missing == ["x.ref"]
