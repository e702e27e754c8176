"""condor explain and condor convert, and the keys of workflow files that these need."""

import json
import re
import shutil
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

import idlegrid
from idlegrid._htcondor.converting import as_yaml
from idlegrid._htcondor.explaining import convert_condor, explain_condor
from idlegrid._submission.local_files import LocalDisk
from idlegrid._submission.prepare import prepare_workflow
from idlegrid_model.job_policies import JobPolicy
from idlegrid_model.nodes import Node, Script
from idlegrid_model.template import Template
from idlegrid_model.transfers import Transfer
from idlegrid_workflows.keys.shared_folder import NODE_KEYS, POLICY_KEYS, SCRIPT_KEYS, TRANSFER_KEYS
from idlegrid_workflows.workflow_file import WorkflowFile

CASES = [
    case
    for case in sorted((Path(__file__).parents[2] / "idlegrid_condor/cases").glob("*/*"))
    if not json.loads((case / "expect.json").read_text()).get("error")
]
SCHEMA = idlegrid.workflow_schema()
JOB = "executable = run.sh\narguments = $(Process) $(what)\noutput = out.$(Process)\nqueue 3\n"
EVERYTHING = {
    "job.sub": """
        executable = run.sh
        arguments = "{index} {{index}} ${cluster} '{cluster} $(Cluster)' null ~ 007 !x '' $(a)"
        environment = "A='{index}: #' B= C=$(a)"
        batch_name = no: 1
        transfer_output_files = x, y
        transfer_output_remaps = "x = out/{index}.$(Process)"
        preserve_relative_paths = true
        request_disk = 1537
        allowed_execute_duration = 90
        checkpoint_exit_code = 85
        transfer_checkpoint_files = state.$(Process)
        max_retries = 2
        success_exit_code = 3
        hold = true
        periodic_release = HoldReasonCode == 3 && NumHolds < 3
        requirements = OpSys == "LINUX"
        priority = -4
        +Tag = {"a", "b"}
        queue a in (yes, {a}, 1.10)
    """,
    "flow.dag": """
        ENV SET A={index};B=
        JOB a-1 {
          executable = run.sh

          arguments = {index} #: x
        }
        JOB 2 one.sub DIR sub NOOP
        SUBDAG EXTERNAL null inner.dag DONE
        FINAL z one.sub
        VARS ALL_NODES x="" y="~" +Z="\\"q\\""
        VARS 2 APPEND w="null"
        SCRIPT DEFER 1 0 DEBUG s.log STDOUT POST 2 ../run.sh {index} $RETURN null
        RETRY a-1 2 UNLESS-EXIT 0
        ABORT-DAG-ON a-1 0 RETURN 0
        PRIORITY 2 -1
        CATEGORY ALL_NODES +true
        MAXJOBS +true 2
        PARENT a-1 null CHILD 2
    """,
}


@pytest.fixture
def job(write):
    write("run.sh", "#!/bin/sh\n")
    return write("job.sub", JOB).name


def prepared(file):
    return prepare_workflow(file, {}).workflow


def assert_converts(file):
    for to in ("converted.yaml", "converted.json"):
        text = convert_condor(file, to=to)
        Draft7Validator(SCHEMA).validate(YAML(typ="safe").load(text))
        assert prepared(to) == prepared(file)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}-{case.name}")
def test_a_converted_file_gives_the_same_submission(case, here):
    shutil.copytree(case, here, dirs_exist_ok=True)
    file = here / ("flow.dag" if case.parent.name == "dag" else "job.sub")
    # A URL can be explained, but not run.
    file.write_bytes(re.sub(rb",\s*https://[^,\s]+", b"", file.read_bytes()))
    assert_converts(file.name)


@pytest.mark.parametrize("file", EVERYTHING)
def test_so_does_one_with_every_key_and_awkward_texts(file, write):
    for name, text in {"run.sh": "", "one.sub": JOB, "sub/one.sub": JOB, **EVERYTHING}.items():
        write(name, text)
    assert_converts(file)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("a1 \n\t:#-?!&*,[]{}'\"\\|>%@`~=\x85\u2028\x7fé😀", max_size=8), min_size=1, max_size=6))
def test_any_text_is_read_as_it_was_written(tmp_path_factory, texts):
    keys = {"flow": texts, "pairs": dict(zip(texts, texts, strict=True)), "block": {"x": [[]], "y": "\n".join(texts)}}
    (file := tmp_path_factory.getbasetemp() / "texts.yaml").write_bytes(as_yaml(keys).encode())
    assert WorkflowFile(LocalDisk(), file).content() == keys


def test_explain_shows_the_first_jobs_or_prints_all_as_json(cli, job, write):
    write("many.txt", JOB.replace("queue 3", "notification = always\nqueue 1000000"))
    status, out, err = cli("condor", "explain", "many.txt", "what = x y")
    assert (status, out.splitlines()[:2]) == (0, ["1,000,000 jobs", "job 0: ./run.sh 0 x y"])
    assert "stdout: out.4\n" in out and out.endswith("... and 999,995 more; --limit shows more\n")
    assert err.count("many.txt:4: ") == 1
    status, out, _ = cli("condor", "explain", job, "what=x", "--json")
    assert [each["arguments"] for each in json.loads(out)["jobs"]] == [["0", "x"], ["1", "x"], ["2", "x"]]
    assert json.loads(out) == explain_condor(job, set={"what": "x"})
    assert len(explain_condor("many.txt", limit=2)["jobs"]) == 2


def test_explain_shows_a_dags_nodes(cli, job, write):
    write("flow", "JOB a job.sub\nJOB b-1 job.sub\nFINAL z job.sub\nPARENT a CHILD b-1\nRETRY b-1 2 UNLESS-EXIT 0")
    status, out, _ = cli("condor", "explain", "flow")
    assert status == 0
    assert "b-1: the jobs of job.sub, read when it is ready\n  after: a\n  retries: 2, unless the status is 0\n" in out
    printed = json.loads(cli("condor", "explain", "flow", "--json")[1])
    assert (printed["nodes"], printed["edges"]) == (["a", "b-1", "z"], [["a", "b-1"]])
    assert printed == explain_condor("flow") and printed["details"][2]["final"]


@pytest.mark.parametrize("command", ["explain", "convert"])
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gone.sub"], "cannot read 'gone.sub'"),
        (["job.sub", "other.sub"], "stray 'other.sub'"),
        (["flow.dag", "a=1"], "takes no NAME=VALUE"),
        (["flow.dag"], "flow.dag:2: there is no node named 'b'"),
    ],
)
def test_bad_input_exits_with_2_and_prints_no_result(cli, job, write, command, words, message):
    write("flow.dag", "JOB a job.sub\nRETRY b 1")
    status, out, err = cli("condor", command, *words, "--json")
    assert (status, out) == (2, "") and message in err


def test_convert_replaces_a_file_only_when_asked(cli, job, write):
    mine = write("job.yaml", "mine")
    status, _, err = cli("condor", "convert", job, "--to", "job.yaml")
    assert (status, mine.read_text()) == (1, "mine") and "--overwrite" in err
    assert cli("condor", "convert", job, "what=x", "--to", "job.yaml", "--overwrite")[0] == 0
    assert mine.read_text() == cli("condor", "convert", job, "what=x")[1]
    assert json.loads(cli("condor", "convert", job, "--json")[1])["steps"]["main"]["array"] == "0-2"


def test_convert_says_when_it_writes_down_the_environment(cli, job, write, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "secret")
    _, out, err = cli("condor", "convert", write("env.sub", "getenv = MY_TOKEN\n" + JOB).name)
    assert "MY_TOKEN: secret" in out and "your environment holds now for MY_TOKEN" in err


def test_a_file_converted_into_another_folder_finds_the_same_files(job, write, here):
    (here / "flows").mkdir()
    convert_condor(job, to="flows/job.yaml")
    workflow = prepared("flows/job.yaml")
    assert workflow.steps["main"].transfer.initialdir == ".."
    assert f".outside{here}/run.sh" in [file.path for file in workflow.folder.files]
    write("flow.dag", "JOB a job.sub\nSCRIPT PRE a run.sh")
    with pytest.raises(idlegrid.InvalidError, match="could not run the scripts of a"):
        convert_condor("flow.dag", to="flows/flow.yaml")


def test_a_sub_workflows_paths_start_at_its_own_file(write):
    write("sub/run.sh"), write("sub/job.sub", JOB)
    steps = "{j: {run: ./run.sh, transfer: {program: run.sh}}, n: {node: {submit: job.sub, category: c}}}"
    write("sub/inner.yaml", f"categories: {{c: 2}}\nsteps: {steps}")
    workflow = prepared(write("outer.yaml", "steps: {inner: {workflow: sub/inner.yaml}}").name)
    inner = workflow.steps["inner"].workflow
    assert inner.steps["j"].transfer == Transfer(initialdir="sub", program="sub/run.sh")
    assert (inner.steps["n"].node.dir, inner.categories) == ("sub", {"c": 2})
    assert {"sub/run.sh", "sub/job.sub"} <= {file.path for file in workflow.folder.files}


def test_a_step_with_transfer_has_no_local_inputs_and_may_have_parameters(write, caplog):
    write("bin/go"), write("in7.txt")
    keys = "run: [./go, 'in{n}.txt', '{v}'], values: {v: '{n}'}, transfer: {program: bin/go, inputs: 'in{n}.txt'}"
    workflow = prepared(write("w.yaml", f"parameters: {{n: 7}}\nsteps: {{s: {{{keys}}}}}").name)
    assert (workflow.steps["s"].inputs, caplog.messages) == ([], [])
    assert Template.of("s", workflow.steps["s"]).command({"index": "0"}) == ["./go", "in7.txt", "{n}"]
    assert {"bin/go", "in7.txt"} <= {file.path for file in workflow.folder.files}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("run: x\ntransfer:\n  input: a", "5: step 's': transfer: unknown key 'input'; did you mean 'inputs'?"),
        ("run: x\ntransfer: yes", "4: step 's': transfer: expected keys with values"),
        ("run: x\npolicy:\n  hold: true\n  periodic_hold: 1 +", "6: step 's': policy: periodic_hold: "),
        ("node:\n  submit: a\n  retries: 5000", "5: step 's': node: retries: 5000 is out of range"),
        ("node:\n  submit: a\n  pre: {log: x}", "5: step 's': node: pre: there is nothing to run"),
        ("node: {submit: a, dag: b}", "3: step 's': node: give one of submit, text and dag"),
        ("node: {submit: a}\ncpus: 2", "step 's': a step that is a node cannot have cpus"),
        ("run: x\nvalues: {index: 1}", "4: step 's': values: {index} is each job's own"),
    ],
)
def test_errors_in_the_keys_name_their_line(write, keys, message):
    write("w.yaml", "steps:\n  s:\n" + "".join(f"    {line}\n" for line in keys.split("\n")))
    with pytest.raises(idlegrid.InvalidError, match=r"^w\.yaml:") as caught:
        prepared("w.yaml")
    assert message in str(caught.value)


def test_every_field_can_be_typed_and_is_in_the_schema():
    step = SCHEMA["definitions"]["step"]["properties"]
    for struct, readers, described in (
        (Transfer, TRANSFER_KEYS, step["transfer"]),
        (JobPolicy, POLICY_KEYS, step["policy"]),
        (Node, NODE_KEYS, step["node"]),
        (Script, SCRIPT_KEYS, step["node"]["properties"]["pre"]),
    ):
        assert (
            {field.name for field in msgspec.structs.fields(struct)} == readers.keys() == described["properties"].keys()
        )


def test_a_dry_run_shows_what_passes_through_the_folder(cli, job, write):
    status, out, _ = cli("submit", "--dry-run", job)
    assert status == 0
    assert "  main[2]: ./run.sh 2\n  main[0] takes: run.sh\n" in out and "main[0] writes: output to out.0\n" in out
    write("flow.dag", 'JOB a job.sub\nVARS a what="x y"\nSCRIPT POST a run.sh $RETURN\nCATEGORY a c\nMAXJOBS c 1')
    assert cli("submit", "--dry-run", "flow.dag")[1].splitlines()[:4] == [
        "a: the jobs of job.sub, read when it is ready",
        "  vars: 'what=x y'",
        "  afterwards: run.sh $RETURN",
        "  category: c, at most 1 node at once",
    ]
