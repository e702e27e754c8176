"""DAG files, read into steps."""

import json
import random
from pathlib import Path

import pytest

from idlegrid._htcondor.files import DiskFolder
from idlegrid_condor.dag import parse_dag, read_dag
from idlegrid_condor.dags.graph import step_names
from idlegrid_condor.folders import MissingError
from idlegrid_condor.recognition import kind_of
from idlegrid_model.checks import check_workflow
from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.nodes import Node, Script
from idlegrid_model.transfers import SharedFolder

CASES = sorted((Path(__file__).parent / "cases/dag").iterdir())
TWO = "JOB a a.sub\nJOB b b.sub\n"


@pytest.fixture
def read(tmp_path):
    """Reads a text as flow.dag, beside other files. What it gives has passed the checks of any workflow."""

    def read(text, others=()):
        for name, content in {"flow.dag": text, **dict(others)}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        reading = read_dag(DiskFolder(tmp_path), "flow.dag")
        reading.workflow.folder = SharedFolder(root="/x")
        check_workflow(reading.workflow)
        return reading

    return read


@pytest.fixture
def nodes(read):
    return lambda *args: {name: step.node for name, step in read(*args).workflow.steps.items()}


def edges_of(dag):
    return sorted([parent, member.name] for member, parents in dag.parents() for parent in parents)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_nodes_and_edges_are_those_of_htcondor(case):
    expected = json.loads((case / "expect.json").read_text())
    assert kind_of((case / "flow.dag").read_bytes()) == "dag"
    if expected.get("error"):
        with pytest.raises(InvalidError, match=r"^flow\.dag:\d+: "):
            parse_dag(DiskFolder(case), "flow.dag")
        return
    dag = parse_dag(DiskFolder(case), "flow.dag")
    assert (sorted(dag.members), edges_of(dag)) == (sorted(expected["nodes"]), sorted(expected["edges"]))


def test_every_keyword_of_a_node_is_kept_though_it_comes_before_the_node(read):
    reading = read("""
        PARENT a CHILD b
        retry b 3 unless-exit -2
        Script Defer 4 30 Debug "my log" StdErr Pre b ./check.sh $JOB 'x y'
        SCRIPT POST b /bin/true
        PRE-SKIP b 9
        ABORT_DAG_ON b 5 RETURN 0
        PRIORITY b -7
        CATEGORY b big
        MAXJOBS big 2
        // a comment too
        DONE a
        NODE a a.sub
        JOB b "my job.sub" NOOP DIR ./sub/
        SUBDAG EXTERNAL c inner.dag DONE
        FINAL z z.sub
    """)
    a, b, c, z = reading.workflow.steps.values()
    assert b.node == Node(
        dir="sub",
        submit="my job.sub",
        pre=Script(
            run=["./check.sh", "$JOB", "'x", "y'"], defer_status=4, defer_seconds=30, log="my log", log_streams="stderr"
        ),
        post=Script(run=["/bin/true"]),
        pre_skip=9,
        retries=3,
        unless_exit=-2,
        abort_on=5,
        abort_return=0,
        noop=True,
        category="big",
    )
    assert (b.needs, b.priority, b.always, z.always, z.needs) == (["a"], -7, False, True, [])
    assert (a.node, c.node) == (Node(submit="a.sub", done=True), Node(dag="inner.dag", done=True))
    assert (reading.workflow.categories, reading.warnings) == ({"big": 2}, [])


@pytest.mark.parametrize(
    ("typed", "macros"),
    [
        ('x="a b"  y = "2" z=plain', {"x": "a b", "y": "2", "z": "plain"}),
        (r'x="say \"hi\"" y="a\\b" z="C:\data"', {"x": 'say "hi"', "y": "a\\b", "z": "C:\\data"}),
        (r'x="\\\"q\\\"" y="it' + "'s\" z=''", {"x": '\\"q\\"', "y": "it's", "z": ""}),
        (r'+Tag="\"t\"" My.N="1"', {"MY.Tag": '"t"', "My.N": "1"}),
        ('x="# not a comment" y="a=b"', {"x": "# not a comment", "y": "a=b"}),
        ('x="one \\\n  two"\\\n# between\ny="2"', {"x": "one two", "y": "2"}),
    ],
)
def test_vars_are_unquoted(nodes, typed, macros):
    assert nodes(f"JOB a a.sub\nVARS a {typed}")["a"].vars == macros


def test_the_last_line_counts_whether_it_names_a_node_or_all_but_final_and_spliced_ones(nodes):
    text = """
        VARS a x="first"
        RETRY ALL_NODES 3
        VARS all_nodes APPEND x="all"
        VARS b PREPEND x="own"
        RETRY a 1
        SPLICE s part.dag
        FINAL z z.sub
        INCLUDE part.dag
    """
    found = nodes(TWO + text, {"part.dag": "JOB p p.sub"})
    assert {name: (node.retries, node.vars, node.appended_vars) for name, node in found.items()} == {
        "a": (1, {}, {"x": "all"}),
        "b": (3, {"x": "own"}, {}),
        "s_p": (0, {}, {}),
        "z": (0, {}, {}),
        "p": (3, {}, {"x": "all"}),
    }


def test_descriptions_keep_their_lines(nodes):
    found = nodes(
        "JOB a {\n  executable = a\n\n  // note\n  arguments = }\n} DIR sub NOOP\n"
        "JOB b shared\n"
        "SUBMIT-DESCRIPTION shared @=end\n}\n@end\n"
    )
    text = "executable = a\n\n\narguments = }\n"
    assert found["a"] == Node(text=text, text_origin="flow.dag:2", dir="sub", noop=True)
    assert found["b"] == Node(text="}\n", text_origin="flow.dag:9")


def test_a_splice_has_its_own_folder_names_and_categories(read, tmp_path):
    part = f"""
        JOB x x.sub DIR deep
        JOB y y.sub DIR {tmp_path}/top
        JOB far y.sub DIR /elsewhere
        INCLUDE more.dag
    """
    more = "CATEGORY x own\nCATEGORY y +all\nCATEGORY far kept\nMAXJOBS own 5\nMAXJOBS +all 1\nMAXJOBS kept 3"
    text = "MAXJOBS s+own 10\nMAXJOBS +all 2\nSPLICE s part.dag DIR sub\nJOB s_x a.sub\nPARENT s CHILD s_x"
    workflow = read(text, {"sub/part.dag": part, "sub/more.dag": more}).workflow
    assert {name: (step.node.name, step.node.dir, step.node.category) for name, step in workflow.steps.items()} == {
        "s_x_2": ("s+x", "sub/deep", "s+own"),
        "s_y": ("s+y", "top", "+all"),
        "s_far": ("s+far", "/elsewhere", "s+kept"),
        "s_x": ("", "", None),
    }
    assert workflow.categories == {"s+own": 10, "+all": 2, "s+kept": 3}
    assert workflow.steps["s_x"].node.parents == ["s+x", "s+y", "s+far"]


def test_any_names_become_different_step_names():
    names = ["a-b", "a.b", "a_b", "a_b_2", "7", "é", "x" * 200, "x" * 201]
    made = step_names(names)
    assert list(made.values())[:6] == ["a_b_3", "a_b_4", "a_b", "a_b_2", "_7", "_"]
    assert len(set(made.values())) == len(names) and max(map(len, made.values())) <= 100


def test_many_parents_of_many_children_get_a_node_between_them(read, tmp_path):
    part = "".join(f"JOB n{number} n.sub\n" for number in range(300))
    steps = read("SPLICE a part.dag\nSPLICE b part.dag\nPARENT a CHILD b", {"part.dag": part}).workflow.steps
    [join] = steps["b_n7"].needs
    assert steps[join].node.noop and len(steps[join].needs) == 300
    assert sum(len(step.needs) for step in steps.values()) == 600
    assert len(edges_of(parse_dag(DiskFolder(tmp_path), "flow.dag"))) == 90_000


def test_config_and_env_reach_the_nodes(read, monkeypatch):
    monkeypatch.setenv("TOOL_A", "1")
    monkeypatch.setenv("TOOL_B", "2")
    config = "# site\ndagman_default_append_vars = True\nDAGMAN_DEFAULT_PRIORITY=4\nDAGMAN_MAX_JOBS_SUBMITTED = 1\n"
    text = """VARS a x="1"
        PRIORITY a 1
        CONFIG c
        ENV SET TOOL_B=x y; C=
        ENV GET TOOL_* UNSET_
        ENV SET "D='a ''b'''"
    """
    reading = read(TWO + text, {"c": config + "DAGMAN_ALWAYS_RUN_POST = no\nDAGMAN_USE_STRICT = 0\n"})
    a, b = reading.workflow.steps.values()
    assert (a.node.appended_vars, a.priority, b.priority) == ({"x": "1"}, 5, 4)
    assert b.node.env == {"TOOL_A": "1", "TOOL_B": "x y", "C": "", "D": "a 'b'"}
    assert reading.workflow.categories == {a.node.category: 1} == {b.node.category: 1}
    assert reading.warnings == ["flow.dag:5: CONFIG: of no meaning here, and ignored: DAGMAN_USE_STRICT"]


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ("DOT a.dot\nDOT b.dot", "flow.dag:3: DOT is ignored"),
        ("NODE_STATUS_FILE s 60", "NODE_STATUS_FILE is ignored"),
        ("SAVE_POINT_FILE a\nSAVE_POINT_FILE b", "SAVE_POINT_FILE is ignored"),
        ("SCRIPT HOLD a mail.sh\nSCRIPT HOLD b mail.sh", "SCRIPT HOLD is ignored"),
        ("SCRIPT PRE a x $RETURN $job", "$RETURN is not a macro of PRE scripts"),
        ("RETRY a 99999", "at most 1,000 times"),
        ("PRIORITY a 2000000000", "beyond 1,000,000"),
        ("MAXJOBS tpyo 2", "flow.dag:3: MAXJOBS limits nothing"),
        ('SUBDAG EXTERNAL s s.dag\nVARS ALL_NODES x="1"\nVARS s x="1"', "flow.dag:5: VARS is ignored for a SUBDAG"),
        ("SPLICE s part.dag", "flow.dag:3: part.dag:2: ENV is ignored in a splice"),
    ],
)
def test_what_has_no_meaning_here_gets_one_warning(read, lines, warning):
    [only] = read(TWO + lines, {"part.dag": "JOB p p.sub\nENV SET A=1"}).warnings
    assert warning in only


def test_a_rescue_file_gets_a_warning(read):
    [only] = read(
        TWO, dict.fromkeys(["flow.dag.rescue001", "flow.dag.rescue002", "flow.dag.rescue003.old"], "")
    ).warnings
    assert only.startswith("flow.dag.rescue002:1: this rescue file is not read, so every node runs")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("SERVICE s s.sub", "3: SERVICE is not supported"),
        ("provisioner s s.sub", "3: PROVISIONER is not supported"),
        ("REJECT", "3: REJECT is not supported"),
        ("WEAK PARENT a CHILD b", "3: WEAK is not supported"),
        ("CONFIG post.config", "3: post.config:2: DAGMAN_ALWAYS_RUN_POST is not supported"),
        ("CONFIG part.dag", "3: part.dag:1: only NAME = VALUE"),
        ("PARNET a CHILD b", "3: 'PARNET' is not a keyword of DAG files; did you mean 'PARENT'?"),
        ("JOB c", "3: the file is missing; write JOB NAME FILE"),
        ("JOB c c.sub # why", "3: '# why' is not expected here (a comment needs a line of its own)"),
        ('JOB c "c.sub', "3: the quotes around the file are empty or not closed"),
        ("JOB a again.sub", "3: the name 'a' is taken, at flow.dag:1"),
        ("JOB Child c.sub", "3: 'Child' is a keyword"),
        ("JOB c+d c.sub", "3: 'c+d' cannot be a name"),
        ("JOB c {\nexecutable = x", "3: this description never ends"),
        ("JOB c { executable = x\n}", "3: 'executable = x' is not expected here"),
        ("SUBDAG c c.dag", "3: expected EXTERNAL"),
        ("PARENT a b", "3: the children are missing"),
        ("PARENT A CHILD b", "3: there is no node named 'A'; did you mean 'a'?"),
        ("PARENT a CHILD b\n\nPARENT b CHILD a", "5: nodes wait for each other in a cycle: "),
        ("RETRY a many", "3: the number of retries must be a whole number"),
        ("RETRY a -1", "3: the number of retries must be at least 0"),
        ("MAXJOBS x 0", "3: the number must be at least 1"),
        ("ABORT-DAG-ON a 1 RETURN 256", "3: the status to return must be at most 255"),
        ('VARS a x="open', "3: 'x=\"open' lacks a name, a value or a closing quote"),
        ('VARS a Queue_size="1"', "3: 'Queue_size' cannot be a macro's name"),
        ("SCRIPT a x.sh", "3: expected PRE or POST"),
        ("SCRIPT PRE a", "3: the program is missing"),
        (
            "JOB c c.sub DIR ../up\nSCRIPT PRE c x",
            "3: SCRIPT is not supported for a node whose DIR, '../up', is outside",
        ),
        ("ENV SET A", "3: 'A' is not of the form NAME=VALUE"),
        ("FINAL y y.sub\nFINAL z z.sub", "4: a DAG has one FINAL node"),
        ("FINAL z z.sub\nPARENT a CHILD z", "4: 'z' is the FINAL node"),
        ("FINAL z z.sub\nRETRY z 1", "4: 'z' is the FINAL node, which cannot be named in RETRY"),
        ("SPLICE s final.dag", "3: final.dag:1: a FINAL node cannot be in a splice"),
        ("SPLICE s part.dag\nRETRY s 1", "4: 's' is a splice, and RETRY is for nodes"),
        ("SPLICE s part.dag\nPARENT s+p CHILD a", "4: 's+p' lies in a splice"),
        ("INCLUDE flow.dag", "3: files contain each other in a cycle: flow.dag -> flow.dag"),
        ("SPLICE s back.dag", "3: back.dag:1: files contain each other in a cycle: flow.dag -> back.dag -> flow.dag"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_cause(read, lines, message):
    others = {
        "part.dag": "JOB p p.sub",
        "final.dag": "FINAL z z.sub",
        "back.dag": "INCLUDE ./flow.dag",
        "post.config": "\nDAGMAN_ALWAYS_RUN_POST = True",
    }
    with pytest.raises(InvalidError) as caught:
        read(TWO + lines, others)
    assert str(caught.value).startswith(f"flow.dag:{message}")


def test_a_cycle_is_named_in_its_order(read):
    with pytest.raises(InvalidError, match=r"cycle: (a -> b -> c -> a|b -> c -> a -> b|c -> a -> b -> c)$"):
        read(TWO + "JOB c c\nJOB d d\nPARENT d CHILD a\nPARENT a CHILD b\nPARENT b CHILD c\nPARENT c CHILD a")


def test_a_missing_file_is_told_apart_since_an_earlier_node_may_make_it(read):
    with pytest.raises(MissingError, match=r"^flow.dag:1: there is no file 'sub/gone.dag'"):
        read("SPLICE s gone.dag DIR sub")


def test_depth_and_size_are_bounded(read, tmp_path):
    chain = {f"{number}.dag": f"SPLICE s {number + 1}.dag" for number in range(60)}
    with pytest.raises(TooLargeError, match="inside each other is 50"):
        read("INCLUDE 0.dag", chain)
    doubling = {f"{number}.dag": f"INCLUDE {number + 1}.dag\n" * 2 for number in range(40)} | {"40.dag": ""}
    read(TWO, doubling)
    for text in ("INCLUDE 0.dag", "".join(f"JOB n{number} n.sub\nRETRY ALL_NODES 1\n" for number in range(200))):
        (tmp_path / "flow.dag").write_text(text)
        with pytest.raises(TooLargeError, match=r"^flow\.dag:\d+: .*written out"):
            parse_dag(DiskFolder(tmp_path), "flow.dag", most_written_out=1_000_000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it_gives_the_same_steps(read, encoding):
    clean = 'JOB a {\nexecutable = é\n}\nJOB b b.sub\nVARS b x="1" \\\ny="2"\nPARENT a CHILD b\n'
    saved = 'job\ta\t{ \r\n\texecutable = é\r\n }\r\nJob b b.sub  \r\nvars b x="1" \\ \r\n y="2"\r\nparent a Child b'
    assert kind_of(saved.encode(encoding)) == "dag"
    assert read(saved.encode(encoding)) == read(clean)


def test_random_lines_are_read_or_refused_with_their_place(read):
    chance = random.Random(8)
    lines = [line.split() for case in CASES for line in (case / "flow.dag").read_text().splitlines() if line.strip()]
    words = [*{word for line in lines for word in line}, "\\", '"', "'", "@=", "-1", "9" * 40, "FINAL", "DEBUG", "ENV"]
    words.sort()
    outcomes = set()
    for _ in range(400):
        picked = [list(line) for line in chance.sample(lines, 2)]
        picked[0][chance.randrange(len(picked[0]))] = chance.choice(words)
        try:
            read(TWO + "\n".join(map(" ".join, picked)), {"part.dag": "JOB p p.sub"})
            outcomes.add("read")
        except InvalidError as error:
            assert str(error).startswith("flow.dag:"), picked
            outcomes.add("refused")
    assert len(outcomes) == 2


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("# JOB a a.sub\njob = a b\npriority = 3\nExecutable=x", "submit"),
        ("include : shared.inc\nqueue", "submit"),
        ("include: shared.inc", "submit"),
        ("n = 3\nQueue $(n)", "submit"),
        ("executable = x\nqueue a, b from (\nJOB a b\n)", "submit"),
        ("JOB a {\nexecutable = x\n}", "dag"),
        ("INCLUDE part.dag", "dag"),
        ("\n# first\nnode a a.sub", "dag"),
        ("JBO a a.sub\nPARENT a CHILD b", "dag"),
        ("name: x\nsteps:\n  a:\n    node:\n      text: |\n        executable = x\n        queue", None),
        ("  steps:\n    a:\n      shell: |\n        queue 3", None),
        ('{"steps": {}}', None),
        ("#!/bin/sh\necho hello\nnode app.js now", None),
        ("\x7fELF\0\0queue", None),
        ("", None),
    ],
)
def test_a_file_is_recognised_by_its_content(text, kind):
    assert kind_of(text.encode()) == kind
