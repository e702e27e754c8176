"""The JSON Schema of workflow files, held against the code that reads them."""

import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

import idlegrid
from idlegrid._submission.local_files import LocalDisk
from idlegrid_model.spec import Step
from idlegrid_workflows.keys import PARAMETER_KEYS, STEP_KEYS, WORKFLOW_KEYS, read_keys
from idlegrid_workflows.workflow_file import WorkflowFile

ROOT = Path(__file__).parents[3]
SCHEMA = idlegrid.workflow_schema()
VALIDATOR = Draft7Validator(SCHEMA)
SAMPLES = [
    *("word", "7", "007", "'7'", "-3", "0", "1.10", "99999999999", "true", "no", "False", "null", "5%", "1-9"),
    *("2 GiB", "512m", "1h30m", ".5s", "A=1", "[]", "[a, 1, true, ~]", "[A=1]", "[[a]]", "[{a: 1}]", "[{a: [1]}]"),
    *("{}", "{a: 1}", "{a: [1, 2]}", "{a: {b: 1}}", "{steps: {a: {run: x}}}"),
]


def complaints(text):
    """As an editor has them, whose parser makes numbers and booleans."""
    return [error.message for error in VALIDATOR.iter_errors(YAML(typ="safe").load(text))]


def test_it_is_a_schema_with_just_the_keys_that_are_read_each_described():
    Draft7Validator.check_schema(SCHEMA)
    step, parameter = SCHEMA["definitions"]["step"], SCHEMA["definitions"]["parameter"]
    for described, read in (SCHEMA, WORKFLOW_KEYS), (step, STEP_KEYS), (parameter, PARAMETER_KEYS):
        assert described["properties"].keys() == read.keys(), "idlegrid_model.file_schema must have every key"
        assert all(key["description"].endswith(".") for key in described["properties"].values())


def test_every_field_of_a_step_is_a_key():
    assert set(Step.__struct_fields__) ^ STEP_KEYS.keys() == {"job_inputs", "set"}


def test_the_command_prints_it_and_the_copy_in_the_docs_is_current(cli):
    status, out, _ = cli("schema")
    assert (status, json.loads(out)) == (0, SCHEMA)
    assert (ROOT / "docs/workflow.schema.json").read_text() == out, "run: idlegrid schema > docs/workflow.schema.json"


def test_it_accepts_every_value_that_a_key_takes(write):
    accepted = 0
    for sample in SAMPLES:
        file = WorkflowFile(LocalDisk(), write("value.yaml", f"value: {sample}"))
        typed, parsed = file.content()["value"], YAML(typ="safe").load(sample)
        for key in STEP_KEYS:
            try:
                read = read_keys({key: typed}, STEP_KEYS, file)
                if isinstance(read.get("workflow"), dict):
                    read_keys(read["workflow"], WORKFLOW_KEYS, file)["steps"]
            except (idlegrid.InvalidError, KeyError):
                continue
            accepted += 1
            assert VALIDATOR.is_valid({"steps": {"one": {"run": "x", key: parsed}}}), f"{key}: {sample}"
    assert accepted > 300


@pytest.mark.parametrize(
    "step",
    [
        "{shel: x}",
        "{cpus: 2}",
        "{shell: [x]}",
        "{run: [[x]]}",
        "{run: x, cpus: 0}",
        "{run: x, cpus: two}",
        "{run: x, memory: 512}",
        "{run: x, timeout: '10'}",
        "{run: x, always: sometimes}",
        "{run: x, each_row: [a]}",
        "{workflow: {steps: {inner: {run: x, neds: a}}}}",
    ],
)
def test_it_refuses_what_the_client_refuses(write, step):
    text = f"steps: {{one: {step}}}"
    assert complaints(text)
    with pytest.raises(idlegrid.InvalidError):
        idlegrid.dry_run(write("workflow.yaml", text))


def test_parameters_may_stand_in_typed_keys(write):
    text = """
    parameters: {n: 2, size: {default: 1G, choices: [1G, 2G]}, on: {type: boolean, default: true}}
    steps: {one: {run: x, array: "1-{n}", cpus: "{n}", memory: "{size}", timeout: "{n}m", network: "{on}"}}
    """
    assert idlegrid.dry_run(write("workflow.yaml", text))["steps"]["one"]["cpus"] == 2
    assert complaints(text) == []
    assert complaints(text.replace("boolean", "bool"))


def test_the_examples_and_the_workflows_in_the_docs_are_valid():
    texts = {path: path.read_text() for path in (ROOT / "examples").rglob("*.yaml")}
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")]:
        texts |= {(page, at): text for at, text in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S))}
    workflows = {place: text for place, text in texts.items() if re.search("^steps:", text, re.M)}
    assert len(workflows) >= 8
    assert {place: found for place, text in workflows.items() if (found := complaints(text))} == {}
