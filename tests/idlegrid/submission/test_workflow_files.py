import json

import pytest

from idlegrid import InvalidError, dry_run
from idlegrid._submission import prepare_workflow


@pytest.fixture
def steps(write):
    return lambda text, name="w.yaml": dry_run(write(name, text).name)["steps"]


def test_scalars_stay_as_they_were_typed(steps):
    step = steps("steps:\n a:\n  run: [echo, no, 007, 1.10, null, 1e3, 0x10, 2024-01-01, true]\n  env: {A: off, B: }")[
        "a"
    ]
    assert step["run"] == ["echo", "no", "007", "1.10", "null", "1e3", "0x10", "2024-01-01", "true"]
    assert step["env"] == {"A": "off", "B": ""}


@pytest.mark.parametrize("tail", ["}", ",}"])
def test_json_is_read_alike_by_both_parsers(steps, tail):
    text = '{\n\t"steps": {"a": {"run": ["echo", 1.10, true, "\\ud83d\\ude00"], "cpus": 2, "memory": null}}' + tail
    assert steps(text, "w.json") == {"a": {"run": ["echo", "1.10", "true", "😀"], "cpus": 2}}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_saved_on_windows(steps, encoding):
    text = "steps:\r\n  a:\r\n    shell: |\r\n      echo é\r\n      echo 2\r\n"
    assert steps(text.encode(encoding))["a"]["shell"] == "echo é\necho 2\n"


def test_anchors_share_keys(steps):
    found = steps("steps:\n  a: &base\n    shell: x\n    cpus: 2\n  b:\n    <<: *base\n    shell: y\n")
    assert found["b"] == {"shell": "y", "cpus": 2}


def test_local_paths_are_relative_to_the_file(write):
    write("project/data/in.txt", "x")
    write("project/w.yaml", "steps:\n  a:\n    shell: x\n    inputs: data/in.txt\n")
    assert dry_run("project/w.yaml")["steps"]["a"]["inputs"][0]["path"] == "data/in.txt"


def test_options_replace_the_files_priority_and_add_to_its_after(write):
    write("w.yaml", "priority: 3\nafter: 17\nsteps:\n  a: {shell: x}\n  b: {shell: x, priority: 5, after: [18]}\n")
    own = prepare_workflow("w.yaml", {}).workflow
    assert (own.name, [(s.priority, s.after) for s in own.steps.values()]) == ("w", [(3, ["17"]), (5, ["18", "17"])])
    chosen = prepare_workflow("w.yaml", {"name": "n", "priority": "9", "after": ["19"]}).workflow
    assert (chosen.name, chosen.steps["b"].priority, chosen.steps["a"].after) == ("n", 9, ["17", "19"])


STEP = "steps:\n  a:\n    shell: x\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STEP + "    output: y\n", "w.yaml:4: step 'a': unknown key 'output'; did you mean 'outputs'"),
        (STEP + "    each-file: y\n", "did you mean 'each_file'"),
        (STEP + "    colour: blue\n", "unknown key 'colour'"),
        ("step:\n  a: {}\n", "w.yaml:1: unknown key 'step'; did you mean 'steps'"),
        (STEP + "    shell: y\n", "w.yaml:4: the key 'shell' is given twice"),
        (STEP + "  a:\n    shell: y\n", "w.yaml:4: the key 'a' is given twice"),
        ('{"steps": {"a": {"shell": "x",\n"shell": "y"}}}', "w.yaml:2: the key 'shell' is given twice"),
        (json.dumps({"steps": {"a": {"shell": "x", "cpus": 0}}}, indent=1), "w.yaml:5: step 'a': cpus: 0 is out of"),
        (STEP + "    memory: 512\n", "w.yaml:4: step 'a': memory: '512' is not a size"),
        (STEP + "    inputs: [gone]\n", "w.yaml:4: step 'a': inputs: 'gone' does not exist"),
        (STEP + "    outputs: [../up]\n", "w.yaml:4: .* leads out"),
        (STEP + "    needs: [aa]\n", "w.yaml:4: .* did you mean 'a'"),
        (STEP + "    needs: [a]\n", "w.yaml:4: .* cycle: a -> a"),
        (STEP + "    run: [y]\n", "w.yaml:4: step 'a': .* not both"),
        (STEP + "    outputs: [*.txt]\n", r"w.yaml:4: .* starts with \* in quotes"),
        (STEP + "\tcpus: 2\n", "w.yaml:4: .* not tabs"),
        (STEP + "---\n" + STEP, "w.yaml:5: a second document"),
        ("name:\u00a0x\n" + STEP, "no-break space"),
        ("steps:\n  a:\n    run: [cat, {file}]\n", "w.yaml:3: .* quote text that has braces"),
        ("steps:\n  a:\n    run: cat file\n", "w.yaml:3: .* as a list"),
        ("steps:\n  a:\n    shell: ! grep -q x log\n", "w.yaml:3: put text that starts with ! in quotes"),
        ("steps:\n  - shell: x\n", "w.yaml:1: steps: expected each step under its name"),
        ("steps:\n  a:\n", "w.yaml:2: step 'a': expected keys"),
        ("steps: &s\n  a: *s\n", "alias contains itself"),
        ("steps: \x07\n", "w.yaml:1: YAML does not allow the character 0x7"),
        ("a = 1\nb = 2\n", "w.yaml:1: expected keys"),
        ("# nothing\n", "is empty"),
        ("name: x\n", "has no steps"),
    ],
)
def test_errors_name_the_line_and_the_remedy(steps, text, message):
    with pytest.raises(InvalidError, match=message):
        steps(text)
