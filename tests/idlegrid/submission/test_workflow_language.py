"""Branches, loops, final steps and sub-workflows, as far as the client reads and checks them."""

import json
import sys

import pytest

from idlegrid import InvalidError, dry_run
from idlegrid._submission import prepare_workflow
from idlegrid_model.graphs import step_order
from idlegrid_model.limits import MAX_WORKFLOW_DEPTH
from idlegrid_workflows.keys import STEP_KEYS


@pytest.fixture
def steps(write):
    return lambda text: dry_run(write("w.yaml", text).name)["steps"]


def test_steps_keep_their_order_as_far_as_needs_and_final_steps_allow():
    written = {"end": {"always": True}, "c": {"needs": "b"}, "a": {}, "b": {"array": "1-2"}, "d": {"each_job": "b"}}
    workflow = prepare_workflow(
        {"steps": {name: {"shell": "x", **keys} for name, keys in written.items()}}, {}
    ).workflow
    assert step_order(workflow.steps) == ["a", "b", "c", "d", "end"]
    assert (workflow.steps["d"].needs, workflow.steps["d"].array) == (["b"], None)


def test_a_follower_finds_local_files_by_its_leaders_placeholders(steps, write):
    write("a.fq"), write("b.fq"), write("ref/a.idx"), write("ref/b.idx")
    found = steps("steps:\n  a: {shell: x, each_file: '*.fq'}\n  b: {shell: x, each_job: a, inputs: 'ref/{stem}.idx'}")
    assert list(found["b"]["job_inputs"]["ref/{stem}.idx"]) == ["ref/a.idx", "ref/b.idx"]


def test_a_sub_workflows_paths_are_relative_to_its_own_file(steps, write):
    write("lib/deep/in.txt", "deep"), write("lib/in.txt", "shallow"), write("in.txt", "top!!")
    write("lib/deep/c.yaml", "steps: {c: {run: [echo, no, 007, 1.10, 16], inputs: in.txt}}")
    write("lib/b.json", '{"steps": {"b": {"workflow": "deep/c.yaml", "inputs": "in.txt"}}}')
    b = steps("steps: {a: {workflow: lib/b.json}}")["a"]["workflow"]["steps"]["b"]
    c = b["workflow"]["steps"]["c"]
    assert [(step["inputs"][0]["path"], step["inputs"][0]["size"]) for step in (b, c)] == [("in.txt", 7), ("in.txt", 4)]
    assert c["run"] == ["echo", "no", "007", "1.10", "16"]


def test_files_that_cross_a_sub_workflows_border_are_not_looked_for_here(steps, write):
    write("seed.txt")
    found = steps("""
steps:
  make: {shell: x, outputs: "part*"}
  inner:
    needs: make
    inputs: seed.txt
    workflow:
      steps:
        swept: {shell: x, each_file: "part*", stdin: seed.txt, outputs: "{stem}.out"}
  last: {shell: x, needs: inner, each_file: "*.out"}
""")
    swept = found["inner"]["workflow"]["steps"]["swept"]
    assert (swept["each_file"], swept["stdin"], "inputs" in swept) == ("part*", "seed.txt", False)
    assert found["last"]["each_file"] == "*.out"


def test_priority_and_cache_are_handed_down_and_options_replace_them(write):
    write("inner.yaml", "steps: {plain: {shell: x}, own: {shell: x, priority: 1, cache: no}}")
    write("w.yaml", "cache: yes\nsteps: {a: {workflow: inner.yaml, priority: 5}}")

    def handed(**options):
        inner = prepare_workflow("w.yaml", options).workflow.steps["a"].workflow
        return [(step.priority, step.cache) for step in inner.steps.values()]

    assert handed() == [(5, True), (1, False)]
    assert handed(priority=9, cache="refresh") == [(9, "refresh")] * 2


def test_no_cache_asks_for_fresh_results(cli):
    assert (
        json.loads(cli("run", "--no-cache", "--dry-run", "--json", "--", "x")[1])["steps"]["main"]["cache"] == "refresh"
    )
    assert "not both" in cli("submit", "--cache", "--no-cache", "--", "x")[2]


@pytest.mark.parametrize("key", STEP_KEYS)
def test_a_wrong_type_is_refused_at_its_line(steps, key):
    for value in ("[[[1]]]", "{a: {b: {c: d}}}"):
        with pytest.raises(InvalidError, match=r"^w\.yaml:4: step 'a': "):
            steps(f"steps:\n  a:\n    {'shell: x' if key == 'cpus' else 'cpus: 1'}\n    {key}: {value}\n")


A = "steps:\n  one: {shell: x}\n  many: {shell: x, array: 1-2}\n  a:\n    shell: x\n"
INLINE = "steps:\n  a:\n    workflow:\n      steps:\n        b:\n          shell: x\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (A + "    needs: ['']\n", "6: step 'a': needs: '' is not a step"),
        (A + "    each_job: mny\n", "6: step 'a': each_job: 'mny' is not a step; did you mean 'many'"),
        (A + "    each_job: one\n", "6: step 'a': each_job follows a sweep, but 'one' has only one job"),
        (A + "    each_job: many\n    array: 1-2\n", "7: step 'a': array: with each_job"),
        (A + "    until: x\n    each_job: many\n", "7: step 'a': a loop .* cannot go item by item"),
        (A + "    each_job: many\n    when: many.x > 1\n", "7: step 'a': when is decided once"),
        (A + "    needs: one\n    when: onee.x > 1\n", "7: step 'a': when: 'onee' is not among .* did you mean 'one'"),
        (A + "    needs: one\n    when: score > 1\n", "7: .* is written one.score"),
        (A + "    when: iteration > 1\n", "6: step 'a': when: 'iteration' is not among the steps"),
        (A + "    when: outcome == 1\n", "6: step 'a': when: 'outcome' is not among the steps"),
        (A + "    until: x >\n", "6: step 'a': until: "),
        (A + "    until: error < 1\n", "6: step 'a': until: error is a word of the language"),
        (A + "    until: maks(x) < 1\n", "6: .* there is no function 'maks'"),
        (A + "    max_iterations: 3\n", "6: step 'a': max_iterations bounds a loop"),
        (A + "    until: x\n    max_iterations: 10001\n", "7: .* must be <= 10000"),
        (A + "    max_failures: 1\n", "6: step 'a': max_failures is for a sweep"),
        (A + "    max_failures: 101%\n", "6: .* not a percentage"),
        (A + "    cache: sometimes\n", "6: step 'a': cache: expected true, false or refresh"),
        (A + "    always: yes\n    until: x\n", "6: step 'a': a step that always runs cannot be a loop"),
        (
            A + "    always: yes\n  b:\n    shell: x\n    needs: a\n",
            "9: step 'b': it needs 'a', which always runs last",
        ),
        (A + "    needs: c\n  b: {shell: x, needs: a}\n  c: {shell: x, needs: b}\n", "6: .* cycle: a -> c -> b -> a"),
        (A + "  main:\n    shell: x\n    max_iterations: 3\n", "8: max_iterations bounds a loop"),
        (A + "  a.b: {shell: x}\n", "6: step 'a.b': a step's name has only letters"),
        (INLINE + "    cpus: 2\n", "7: step 'a': a step that is a workflow cannot have cpus"),
        (INLINE + "    array: 1-2\n", "7: step 'a': a step that is a workflow cannot have array"),
        (INLINE + "          shel: x\n", "7: step 'a': step 'b': unknown key 'shel'"),
        (INLINE + "          needs: a\n", "7: step 'a': step 'b': needs: 'a' is not a step"),
        (INLINE + "          after: 17\n", "7: step 'a.b': a sub-workflow cannot have after"),
        (INLINE + "      after: 17\n", "7: step 'a': after: this is not for a sub-workflow"),
        ("steps:\n  a:\n    workflow: {}\n", "3: step 'a': the workflow has no steps"),
        ("steps:\n  a:\n    workflow: x.yaml\n", "3: step 'a': workflow: 'x.yaml' does not exist"),
        ("steps:\n  a:\n    workflow: w.yaml\n", "3: step 'a': workflow: .* cycle: w.yaml -> w.yaml"),
    ],
)
def test_errors_name_the_line_of_their_key(steps, text, message):
    with pytest.raises(InvalidError, match=rf"^w\.yaml:{message}"):
        steps(text)


def test_conditions_may_read_what_the_grid_sets_where_it_sets_it(steps):
    found = steps("""
steps:
  loop: {until: "iteration == 3", workflow: {steps: {a: {shell: x, when: "{iteration} > 1"}}}}
  end: {always: yes, shell: x, when: outcome == "failed"}
""")
    assert (found["loop"]["workflow"]["steps"]["a"]["when"], found["end"]["always"]) == ("{iteration} > 1", True)


@pytest.mark.parametrize(
    ("inner", "message"),
    [
        ("", " is empty"),
        ("name: x\n", ":1: the workflow has no steps"),
        ("steps:\n\tb: x\n", ":2: .* not tabs"),
        ("steps:\n  b:\n    shell: x\n    shell: y\n", ":4: the key 'shell' is given twice"),
        ("steps:\n  b:\n    shel: x\n", ":3: step 'b': unknown key 'shel'"),
        ("steps:\n  b:\n    shell: x\n    inputs: w.yaml\n", ":4: step 'b': inputs: 'w.yaml' does not exist"),
        ("steps:\n  b:\n    shell: x\n    needs: b\n", ":4: .* cycle: b -> b"),
        ("steps:\n  b:\n    shell: x\n    max_iterations: 2\n", ":4: step 'a.m.b': max_iterations bounds"),
        ('{"steps": {\n"b": {"shell": "x",\n"cpus": 0}}}', ":3: step 'b': cpus: 0 is out of range"),
        ("steps:\n  b:\n    workflow: ../w.yaml\n", ":3: .* cycle: w.yaml -> middle.yaml -> inner.yaml -> w.yaml"),
    ],
)
def test_an_error_in_a_sub_workflows_file_is_reached_from_the_outer_one(steps, write, inner, message):
    write("lib/inner.yaml", inner), write("lib/middle.yaml", "steps:\n  m: {workflow: inner.yaml}")
    with pytest.raises(InvalidError, match=rf"^w\.yaml:3: lib.middle\.yaml:2: lib.inner\.yaml{message}"):
        steps("steps:\n  a:\n    workflow: lib/middle.yaml\n")


def test_nesting_is_bounded(steps, write):
    for level in range(2, MAX_WORKFLOW_DEPTH + 1):
        write(f"{level}.yaml", f"steps: {{a: {{workflow: {level + 1}.yaml}}}}")
    write(f"{MAX_WORKFLOW_DEPTH + 1}.yaml", "steps: {a: {shell: x}}")
    assert steps("steps: {a: {workflow: 3.yaml}}")
    with pytest.raises(InvalidError, match=rf"{MAX_WORKFLOW_DEPTH}\.yaml:1: the limit on workflow depth"):
        steps("steps: {a: {workflow: 2.yaml}}")
    endless = {"steps": {}}
    endless["steps"]["a"] = {"workflow": endless}
    with pytest.raises(InvalidError, match="the limit on workflow depth"):
        dry_run(endless)


def test_files_that_multiply_each_other_stop_at_the_limit_on_steps(steps, write, monkeypatch):
    monkeypatch.setattr("idlegrid_model.checks.workflows.MAX_STEPS_PER_APPLICATION", 100)
    for level in range(8):
        write(f"{level}.yaml", json.dumps({"steps": {f"s{n}": {"workflow": f"{level + 1}.yaml"} for n in range(10)}}))
    write("8.yaml", "steps: {a: {shell: x}}")
    with pytest.raises(InvalidError, match="at most 100 steps"):
        steps("steps: {a: {workflow: 0.yaml}}")


def calls_to_prepare(count, step):
    steps = {"s0": {"shell": "x", "array": "1-2"}} | {f"s{n}": step(f"s{n - 1}") for n in range(1, count)}
    calls = []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        prepare_workflow({"parameters": {"p": 1}, "steps": steps}, {})
    finally:
        sys.setprofile(None)
    return len(calls)


@pytest.mark.parametrize(
    "step",
    [
        lambda last: {"shell": "x {p}", "needs": last, "inputs": "in.txt", "outputs": last, "cpus": "{p}"},
        lambda last: {"workflow": "inner.yaml", "needs": last},
    ],
    ids=["chain", "sub-workflows"],
)
def test_the_work_of_preparing_grows_with_the_steps_and_no_faster(write, step):
    write("in.txt"), write("inner.yaml", "steps: {a: {shell: x}}")
    calls_to_prepare(200, step)  # fills the caches
    assert calls_to_prepare(200, step) < 11 * calls_to_prepare(20, step)


def test_sub_workflows_that_multiply_past_the_limit_are_refused_before_any_is_drafted(steps, write):
    def naming(file):
        return "steps:\n" + "".join(f"  s{number}: {{workflow: {file}}}\n" for number in range(10))

    for level in range(1, 9):
        write(f"{level}.yaml", naming(f"{level + 1}.yaml"))
    write("9.yaml", "steps: {a: {shell: x, mistake: 1}}")
    with pytest.raises(InvalidError, match=r"^w\.yaml:1: .*the limit on steps per application"):
        steps(naming("1.yaml"))
