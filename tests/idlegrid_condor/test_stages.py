"""What a node runs: its scripts, and its submit description or sub-DAG."""

import subprocess

import pytest

from idlegrid._htcondor.files import DiskFolder
from idlegrid_classad import ClassAd, parse
from idlegrid_condor.stages import Facts, read_node, script_step
from idlegrid_model.checks import check_workflow
from idlegrid_model.errors import InvalidError
from idlegrid_model.nodes import Node, Script
from idlegrid_model.routing import Route
from idlegrid_model.spec import Workflow
from idlegrid_model.sweeps import sweep_of
from idlegrid_model.template import Template
from idlegrid_model.transfers import SharedFolder

ROOT = "/home/ann/work"
FACTS = Facts("fit", retry=2, cluster=41, application=17, dag_status=2, failed_count=3, parents=["a", "b"])


def script(line, facts=FACTS, which="post", **keys):
    step = script_step(Node(**{which: Script(run=line.split())}, **keys), which, ROOT, facts)
    check_workflow(Workflow(steps={"main": step}, folder=SharedFolder(root=ROOT)))
    return step


def command(step):
    return Template.of("main", step).command({"cluster": "0"} | sweep_of(step).values(0))


def test_macros_are_replaced_where_they_are_whole_arguments():
    facts = FACTS._replace(pre_status=0, job_status=-9, job_count=4, exit_codes={7: 1, 0: 2})
    macros = "$JOB $node $RETRY $MAX_RETRIES $DAGID $DAG_STATUS $FAILED_COUNT $RETURN $PRE_SCRIPT_RETURN $JOBID"
    step = script(f"x {macros} $SUCCESS $EXIT_CODES $EXIT_CODE_COUNTS a=$RETURN", facts, name="s+fit", retries=5)
    assert " ".join(command(step)) == "./x s+fit s+fit 2 5 17 2 3 -9 0 41.3 False 0,7 0:2,7:1 a=$RETURN"
    assert command(script("x $JOB $RETURN", which="pre")) == ["./x", "fit", "$RETURN"]


@pytest.mark.parametrize(
    ("typed", "dir", "source", "place", "run"),
    [
        ("go.sh", "", "go.sh", "go.sh", "./go.sh"),
        ("../bin/go.sh", "sub", "bin/go.sh", "bin/go.sh", "./../bin/go.sh"),
        (f"{ROOT}/sub/go.sh", "sub", "sub/go.sh", "sub/go.sh", "./go.sh"),
        ("/home/ann/bin/go.sh", "sub", ".outside/home/ann/bin/go.sh", "go.sh", "./../go.sh"),
        ("../go.sh", "", ".outside/home/ann/go.sh", "go.sh", "./go.sh"),
        ("/usr/bin/python3", "", None, None, "/usr/bin/python3"),
    ],
)
def test_the_program_comes_from_the_folder_unless_it_is_the_systems(typed, dir, source, place, run):
    step = script(typed, dir=dir)
    assert Route(step.transfer, ROOT, step.values).sources() == [
        ("", "", False),
        *[(source, place, True)] * bool(source),
    ]
    assert command(step)[-1] == run


def test_absolute_paths_in_the_folder_become_relative():
    step = script(f"x {ROOT}/a/ --in={ROOT}/sub/b {ROOT}/sub/-c {ROOT}2/d /tmp/e", dir="sub")
    assert command(step)[-5:] == ["../a/", "--in=b", "./-c", f"{ROOT}2/d", "/tmp/e"]


def test_it_runs_in_the_nodes_folder_and_text_stays_text(tmp_path):
    folder = "-a b$(x){index}"
    (tmp_path / folder).mkdir()
    (program := tmp_path / folder / "show").write_text('#!/bin/sh\nprintf "%s\\n" "${PWD##*/}" "$V" "$@"')
    program.chmod(0o755)
    words = ["{index}", "{{cluster}}", "${{index}}", "{text0}", "$(id);", "*", "'"]
    step = script(" ".join(["show", *words]), dir=folder, env={"V": "{index}"})
    env = Template.of("main", step).environment({"index": "0"})
    done = subprocess.run(command(step), cwd=tmp_path, env=env, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == [folder, "{index}", *words]


def test_a_folder_outside_is_refused():
    with pytest.raises(InvalidError, match="SCRIPT is not supported for a node whose DIR"):
        script("x", dir="../other")


def test_defer_holds_the_script_for_its_time_and_debug_keeps_a_stream():
    typed = Script(run=["x"], defer_status=4, defer_seconds=30, log="x.log", log_streams="stderr")
    step = script_step(Node(pre=typed, dir="sub"), "pre", ROOT, FACTS)
    assert (step.transfer.stdout, Route(step.transfer, ROOT, {}).path(step.transfer.stderr)) == (None, "sub/x.log")
    assert [parse(step.policy.on_exit_hold).holds(ClassAd({"ExitCode": code})) for code in (0, 4)] == [False, True]
    released = [
        parse(step.policy.periodic_release).holds(
            ClassAd({"HoldReasonCode": code, "EnteredCurrentStatus": parse(f"time() - {waited}")})
        )
        for code, waited in ((3, 10), (3, 40), (6, 40))
    ]
    assert released == [False, True, False]


@pytest.fixture
def steps(tmp_path):
    def steps(node, files=(), facts=FACTS):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        return list(read_node(node, DiskFolder(tmp_path), facts).workflow.steps.values())

    return steps


def test_a_description_has_the_macros_of_its_node(steps):
    macros = "$(JOB) $(NODE_NAME) $(RETRY) $(DAG_STATUS) $(FAILED_COUNT) $(DAG_PARENT_NAMES) $(DAGManJobId) $(Cluster)"
    text = f"executable = /bin/echo\nx = own\ny = own\narguments = {macros} $(x) $(y) $ENV(V)\n"
    [step] = steps(Node(text=text, vars={"x": "given"}, appended_vars={"y": "$(job).y"}, env={"V": "set"}))
    assert " ".join(command(step)[1:]) == "fit fit 2 2 3 a,b 17 41 own fit.y set"


def test_a_nodes_retries_are_not_its_jobs(steps):
    [step] = steps(Node(text="executable = /bin/echo", retries=3))
    assert (step.retries, step.policy) == (0, None)


def test_vars_may_redefine_a_macro_by_itself(steps):
    [step] = steps(Node(text="executable = /bin/echo\narguments = $(JOB)", vars={"JOB": "$(JOB)-$(RETRY)"}))
    assert command(step)[1:] == ["fit-2"]


def test_a_description_gets_a_queue_statement_only_if_it_has_none(steps):
    [step] = steps(Node(text="executable = /bin/echo\nQueue 3\n"))
    assert len(sweep_of(step)) == 3


def test_an_error_in_a_description_names_its_line_in_the_dag(steps):
    with pytest.raises(InvalidError, match=r"flow\.dag:8: "):
        steps(Node(text="executable = /bin/echo\nrequirements = (\n", text_origin="flow.dag:7"))


def test_the_nodes_priority_yields_to_a_submit_files_and_adds_to_a_sub_dags(steps):
    facts = FACTS._replace(priority=100)
    files = {
        "sub/own.sub": "executable = /bin/echo\npriority = 3\nqueue",
        "sub/in.dag": "JOB a a\nJOB b b\nPRIORITY a 10",
    }
    assert steps(Node(text="executable = /bin/echo"), files, facts)[0].priority == 100
    assert steps(Node(submit="own.sub", dir="sub"), files, facts)[0].priority == 3
    inner = steps(Node(dag="in.dag", dir="sub", env={"V": "1"}), files, facts)
    assert [(step.priority, step.node.dir, step.node.env) for step in inner] == [
        (110, "sub", {"V": "1"}),
        (100, "sub", {"V": "1"}),
    ]


def test_an_empty_sub_dag_has_nothing_to_run(steps):
    [step] = steps(Node(dag="in.dag"), {"in.dag": "# converged\n"})
    assert step.node.noop
