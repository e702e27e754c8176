import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idlegrid import InvalidError, dry_run
from idlegrid._submission import prepare_workflow
from idlegrid_model.conditions import decide
from idlegrid_model.template import Template


@pytest.fixture
def steps(write):
    return lambda text, **values: dry_run(write("w.yaml", text).name, set=values)["steps"]


def paths(files):
    return [file["path"] for file in files]


def test_values_stay_as_typed_and_only_the_steps_that_name_them_get_them(steps):
    found = steps(
        """
parameters: {a: 007, b: {type: number, default: 1.10}, c: no, d: {type: integer}, e: {type: boolean, default: Yes}}
steps:
  one: {run: [echo, "{a}", "{b}", "{c}"], env: {D: "{d}"}, outputs: "{e}.txt"}
  other: {shell: echo}
""",
        d="016",
    )
    assert found["one"]["values"] == {"a": "007", "b": "1.10", "c": "no", "d": "016", "e": "true"}
    assert found["one"]["run"] == ["echo", "{a}", "{b}", "{c}"]
    assert found["other"] == {"shell": "echo"}


def test_keys_take_parameters(steps):
    found = steps(
        """
parameters: {n: 4, gb: 2, temperatures: "1,2", wired: yes, tag: "3.12"}
steps:
  a: {shell: x, array: "1-{n}", cpus: "{n}", memory: "{gb}G", max_running: "{gb}", network: "{wired}"}
  b: {shell: x, param: {t: "{temperatures}", u: ["{temperatures}", "{n}"]}, max_failures: "{gb}%"}
  c: {shell: x, until: "left < {gb}", max_iterations: "{n}", image: "python:{tag}", timeout: "{n}m"}
  d: {shell: x, each_row: [{size: "{n}"}], attr: {Tag: '"{tag}"'}}
""",
        n="007",
    )
    assert found["a"] == {"shell": "x", "array": "1-007", "cpus": 7, "memory": "2G", "max_running": 2, "network": True}
    assert (found["b"]["param"], found["b"]["max_failures"]) == ({"t": ["1", "2"], "u": ["1,2", "007"]}, "2%")
    assert [found["c"][key] for key in ("until", "max_iterations", "image")] == ["left < 2", 7, "python:3.12"]
    assert (found["d"]["each_row"]["rows"], found["d"]["attr"]) == ([["007"]], {"Tag": '"3.12"'})


@pytest.mark.parametrize(
    ("declared", "value", "literal"),
    [
        ({}, "007", "7"),
        ({}, "-1.50", "(-1.5)"),
        ({}, "True", "true"),
        ({}, "no", '"no"'),
        ({"type": "string"}, "007", '"007"'),
        ({"type": "boolean"}, "no", "false"),
        ({"type": "number"}, "1e3", "1000.0"),
    ],
)
def test_an_expression_gets_a_literal_of_the_parameters_type(declared, value, literal):
    workflow = {"parameters": {"v": declared}, "steps": {"a": {"shell": "x", "requirements": "Site == {v}"}}}
    assert dry_run(workflow, set={"v": value})["steps"]["a"]["requirements"] == f"Site == {literal}"


PIECES = st.sampled_from([*"\"'\\{}$`\n\t *;#é", "{index}", "{iteration}", "{v}", "$(id)", "//", "/*", "||", "-n", "1"])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(PIECES, max_size=6).map("".join))
def test_any_value_reaches_a_script_and_a_condition_literally(value):
    step = {"shell": """printf '%s\\0' {v} "{v}" '{v}'""", "until": 'said =?= {v} && twice =?= "{v}{v}"'}
    inner = {"parameters": {"v": {"type": "string"}}, "steps": {"a": step}}
    outer = {"parameters": {"w": {"type": "string"}}, "steps": {"b": {"workflow": inner, "set": {"v": "{w}"}}}}
    bound = prepare_workflow(outer, {"set": {"w": value}}).workflow.steps["b"].workflow.steps["a"]
    printed = subprocess.run(Template.of("a", bound).command({"index": "0"}), capture_output=True, check=True).stdout
    assert printed.decode() == f"{value}\0" * 3
    assert decide(bound.until, {"said": value, "twice": value * 2, "iteration": 1})[0]
    assert not decide(bound.until, {"said": value + "x", "twice": value * 2, "iteration": 1})[0]


def test_local_paths_take_values_but_not_as_globs(steps, write):
    for name in ("a[1]/x0.txt", "a[1]/x1.txt", "a1/x0.txt", "a1/x1.txt"):
        write(name, "row\n")
    found = steps(
        """
parameters: {sample: }
steps:
  a: {shell: x, inputs: "{sample}/*.txt", stdin: "{sample}/x0.txt"}
  b: {shell: x, array: 0-1, inputs: "{sample}/x{index}.*"}
  c: {shell: x, each_file: "{sample}/*"}
  d: {shell: x, each_line: "{sample}/x0.txt"}
""",
        sample="a[1]",
    )
    assert paths(found["a"]["inputs"]) == paths(found["c"]["each_file"]) == ["a[1]/x0.txt", "a[1]/x1.txt"]
    assert paths(found["b"]["job_inputs"]["{sample}/x{index}.*"]["a[1]/x1.*"]) == ["a[1]/x1.txt"]
    assert found["d"]["each_line"] == ["row"]


FILES = """
parameters:
  one: {type: file}
  many: {type: files}
  spare: {type: file, default: []}
steps:
  named: {run: [cat, "{one}", "{spare}"]}
  piped: {shell: cat, stdin: "{one}"}
  swept: {shell: "cat {file}", each_file: "{many}"}
  some: {shell: ls, inputs: "{many}/sub/*"}
  opened: {shell: ls, unpack: "{one}"}
  listed: {shell: "echo {line}", each_line: "{one}"}
  inner: {workflow: lib/inner.yaml, set: {every: "{many}", first: "{many}/a.*"}}
"""
INNER = """
parameters: {every: {type: files}, first: {type: file}, own: {type: file, default: own.txt}}
steps:
  a: {shell: "cat {file} {first} {own}", each_file: "{every}"}
"""


def test_files_go_into_a_folder_of_their_parameters_name(steps, write):
    for name in ("../-rf", "mine/a.smi", "mine/sub/b.smi", "lib/own.txt"):
        write(name, name)
    write("lib/inner.yaml", INNER)
    found = steps(FILES, one=Path("../-rf"), many="mine/**/*.smi")
    assert (paths(found["named"]["inputs"]), found["named"]["values"]) == (["one/-rf"], {"one": "one/-rf", "spare": ""})
    assert paths(found["piped"]["inputs"]) == paths(found["opened"]["unpack"]) == ["one/-rf"]
    assert paths(found["swept"]["each_file"]) == ["many/a.smi", "many/sub/b.smi"]
    assert "inputs" not in found["swept"]
    assert paths(found["some"]["inputs"]) == ["many/sub/b.smi"]
    assert found["listed"]["each_line"] == ["../-rf"]
    inner = found["inner"]["workflow"]["steps"]["a"]
    assert paths(inner["each_file"]) == ["every/a.smi", "every/sub/b.smi"]
    assert paths(inner["inputs"]) == ["first/a.smi", "own/own.txt"]


def test_a_default_file_is_beside_the_workflow_and_need_not_exist_if_it_is_replaced(write):
    write("project/w.yaml", "parameters: {data: {type: file, default: d.txt}}\nsteps: {a: {run: [cat, '{data}']}}")
    write("mine.txt")
    submission = prepare_workflow("project/w.yaml", {"set": ["data=mine.txt"]})
    assert [content.path.name for content in submission.contents.values()] == ["mine.txt"]
    write("project/d.txt")
    assert paths(dry_run("project/w.yaml")["steps"]["a"]["inputs"]) == ["data/d.txt"]


def test_an_inline_workflow_sees_the_parameters_around_it_and_a_file_does_not(steps, write, caplog):
    write("inner.yaml", "parameters: {size: 1}\nsteps: {a: {shell: 'echo {size} {n}', cpus: '{size}'}}")
    found = steps("""
parameters: {n: 3}
steps:
  inline: {workflow: {steps: {a: {shell: "echo {n}", cpus: "{n}"}}}}
  file: {workflow: inner.yaml, set: {size: "1{n}"}}
""")
    inline, file = (found[name]["workflow"]["steps"]["a"] for name in ("inline", "file"))
    assert (inline["values"], inline["cpus"], file["values"], file["cpus"]) == ({"n": "3"}, 3, {"size": "13"}, 13)
    [warning] = caplog.messages
    assert warning.startswith("w.yaml:5: inner.yaml:2: step 'a': {n} stays as typed")


def test_the_command_line_sets_parameters(cli, write):
    write("w.yaml", "name: 'n{n}'\nparameters: {n: , in: {type: files}}\nsteps: {a: {run: [ls, '{n}', '{in}']}}")
    write("a.txt"), write("b.txt")
    status, out, _ = cli("run", "w.yaml", "--set", "n=a=b", "--set=in=a.txt", "--set=in=b.txt", "--dry-run", "--json")
    assert (status, json.loads(out)["name"]) == (0, "na=b")
    assert paths(json.loads(out)["steps"]["a"]["inputs"]) == ["in/a.txt", "in/b.txt"]
    for args, message in [
        (["w.yaml", "--set", "nn=1"], "--set nn: the workflow has no such parameter; did you mean 'n'?"),
        (["w.yaml", "--set", "n=1"], "w.yaml:2: --set in: it has no default, so it must be set"),
        (["w.yaml", "--set", "n=1", "--set", "n=2"], "--set n: it takes one value, not 2"),
        (["w.yaml", "--set", "n"], "--set: 'n' is not of the form NAME=VALUE"),
        (["w.yaml", "--set", "in=c.txt"], "--set in: 'c.txt' does not exist"),
        (["--set", "n=1", "--", "echo"], "--set is for a workflow"),
    ]:
        status, _, err = cli("submit", *args)
        assert (status, message in err) == (2, True), err


def test_a_near_miss_draws_a_warning(steps, caplog):
    steps("parameters: {seed: 1}\nsteps:\n  a:\n    shell: echo {sed}; awk '{print}'\n")
    assert caplog.messages == [
        "w.yaml:3: step 'a': {sed} is not a placeholder and stays as typed; did you mean {seed}?"
    ]


@pytest.mark.parametrize(
    ("parameter", "value", "message"),
    [
        ("{type: integer}", "1.5", "set: p: '1.5' is not a whole number"),
        ("{type: integer}", "١٢", "is not a whole number"),
        ("{type: number}", "nan", "'nan' is not a number"),
        ("{type: number}", "1e999", "is not a number"),
        ("{type: boolean}", "maybe", "expected true or false"),
        ("{min: 1, max: 5}", "5.5", "5.5 is above the greatest value, 5"),
        ("{min: 1, default: 0}", "1", "w.yaml:2: parameter 'p': 0 is below the least value, 1"),
        ("{choices: [a, b]}", "c", "'c' is not one of the choices, 'a' and 'b'"),
        ("{type: string}", "a\0", "NUL"),
        ("{type: string}", "a" * 70_000, "limit on a value"),
        ("{type: file}", "*.txt", "it takes one file, not a.txt and b.txt"),
        ("{type: files}", [], "it needs a file"),
        ("{type: int}", "1", "w.yaml:2: parameter 'p': type: 'int' is not a type; did you mean 'integer'"),
        ("{defualt: 1}", "1", "w.yaml:2: parameter 'p': unknown key 'defualt'; did you mean 'default'"),
        ("{type: string, min: 1}", "1", "w.yaml:2: parameter 'p': min and max need the type"),
        ("{min: 2, max: 1}", "1", "w.yaml:2: .* above max"),
        ("{min: low}", "1", "w.yaml:2: parameter 'p': min: 'low' is not a number"),
        ("{type: integer, choices: [a]}", "1", "w.yaml:2: .* 'a' is not a whole number"),
        ("{type: file, choices: [a.txt]}", "a.txt", "cannot have choices"),
        ("[1, 2]", "1", "w.yaml:2: parameter 'p': default: it takes one value, not 2"),
    ],
    ids=lambda value: str(value)[:20].replace("\0", ""),
)
def test_wrong_declarations_and_arguments_are_refused(steps, write, parameter, value, message):
    write("a.txt"), write("b.txt")
    with pytest.raises(InvalidError, match=message):
        steps(f"parameters:\n  p: {parameter}\nsteps: {{a: {{shell: x}}}}", p=value)


HEAD = "parameters: {n: many, data: {type: files, default: a.txt}}\nsteps:\n  a:\n    shell: x\n"
CALL = "parameters: {n: many}\nsteps:\n  a:\n    workflow: inner.yaml\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("parameters:\n  file: 1\n", "w.yaml:2: parameter 'file': {file} is one of the grid's own placeholders"),
        ("parameters:\n  max-size: 1\n", "w.yaml:2: parameter 'max-size': .* only letters"),
        ("parameters: [a, b]\n", "w.yaml:1: parameters: expected each parameter under its name"),
        ("parameters:\n  n: 1\n  n: 2\n", "w.yaml:3: the key 'n' is given twice"),
        (HEAD + "    cpus: '{n}'\n", "w.yaml:5: step 'a': cpus: 'many' is not a whole number"),
        (HEAD + "    cpus: {n}\n", "w.yaml:5: step 'a': cpus: .* quote text that has braces"),
        (HEAD + "    param: {n: [1, 2]}\n", "w.yaml:5: step 'a': param: {n} is a parameter of the workflow too"),
        (HEAD + "    each_row: [{n: 1}]\n", "w.yaml:5: step 'a': each_row: {n} is a parameter of the workflow too"),
        (HEAD + "    inputs: data/own.txt\n", "w.yaml:5: step 'a': inputs: 'data/own.txt' lies where the files of"),
        (HEAD + "    inputs: '{data}/*.csv'\n", "w.yaml:5: step 'a': inputs: .* matches none .* data/a.txt"),
        (HEAD + "    inputs: 'old/{data}'\n", "w.yaml:5: step 'a': inputs: {data} stands for files"),
        (HEAD + "    each_file: ['{data}', a.txt]\n", "w.yaml:5: step 'a': each_file: give either"),
        (HEAD + "    set: {n: 1}\n", "w.yaml:5: step 'a': set: this is for a step that is a workflow"),
        (HEAD.replace("many", "../up") + "    outputs: '{n}'\n", "w.yaml:3: step 'a': '../up' leads out"),
        (
            HEAD.replace("shell: x", "workflow: own.yaml") + "    inputs: '{data}'\n",
            "w.yaml:5: step 'a': inputs: 'data/own.txt' lies where the files of",
        ),
        (CALL, "w.yaml:3: step 'a': set: size: it has no default, so it must be set"),
        (CALL + "    set:\n      sise: 1\n", "w.yaml:6: step 'a': set: sise: .* did you mean 'size'"),
        (CALL + "    set:\n      size: '{n}'\n", "w.yaml:6: step 'a': set: size: 'many' is not a whole number"),
        (CALL + "    set: {size: 0}\n", "w.yaml:4: inner.yaml:3: step 'b': cpus: 0 is out of range"),
    ],
)
def test_errors_name_the_line(steps, write, text, message):
    write("a.txt"), write("data/own.txt"), write("own.yaml", "steps: {b: {shell: x, inputs: data}}")
    write("inner.yaml", "parameters: {size: {type: integer}}\nsteps:\n  b: {shell: x, cpus: '{size}'}\n")
    with pytest.raises(InvalidError, match=message):
        steps(text)


@pytest.mark.parametrize(
    ("text", "unsent"),
    [
        ("a: {each_file: '{texts}', shell: 'grep -c . {file} > {stem}.n'}", None),
        ("a: {each_file: '{texts}/*.txt', run: [cat, './{file}']}", None),
        ("a: {each_file: '{texts}', shell: 'true'}, b: {each_job: a, shell: 'cat {file}'}", None),
        ("a: {workflow: {steps: {b: {each_file: '{texts}', shell: 'cat {file}'}}}}", None),
        ("a: {inputs: '{texts}', shell: 'cat texts/a.txt'}", None),
        ("a: {each_file: '{texts}/*.txt', shell: 'cat {file} texts/words'}", "texts/words"),
    ],
)
def test_a_parameters_file_that_the_job_gets_is_not_called_unsent(steps, write, caplog, text, unsent):
    write("texts/a.txt"), write("texts/words")
    steps(f"parameters: {{texts: {{type: files}}}}\nsteps: {{{text}}}", texts="texts")
    assert [f"{unsent!r} is here but is not sent" in message for message in caplog.messages] == [True] * bool(unsent)
