"""What goes to the grid with a submit or DAG file, and with a retry of one."""

import hashlib
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid import InvalidError, graph
from idlegrid._htcondor import folder_files, shared_folder
from idlegrid._htcondor.places import ANY_ITEM, ANY_NUMBER, Places
from idlegrid._htcondor.rescue import rescue_from
from idlegrid._submission import prepare_workflow
from idlegrid._submission.hosted import prepare_hosted
from idlegrid_model.transfers import FOLDER_MARK, OUTSIDE

JOB = "executable = run.sh\nqueue\n"


@pytest.fixture(autouse=True)
def _program(write):
    write("run.sh", "#!/bin/sh\n")


def prepare(path, **options):
    return prepare_workflow(path, options)


def sent(path, **options):
    return sorted(file.path.replace(FOLDER_MARK, "") for file in prepare(path, **options).workflow.folder.files)


def outside(path):
    return f"{OUTSIDE}{path.resolve()}"


def test_only_what_the_jobs_name_is_sent(write, here):
    for path in ("in0", "in1", "in2", "data/.hidden", "data/deep/a", "../far"):
        write(path, path)
    os.makedirs("data/empty")
    write("job.sub", "executable = run.sh\ninput = in$(Process)\ntransfer_input_files = data/, ../far\nqueue 2")
    expected = [outside(here.parent / "far"), "data/.hidden", "data/deep/a", "data/empty/", "in0", "in1", "run.sh"]
    assert sent("job.sub") == expected
    assert len(prepare("job.sub").contents) == len(expected) - 1


def test_each_initialdir_is_marked_and_must_exist(write):
    write("job.sub", "executable = run.sh\ninitialdir = run$(Process)\nqueue 2")
    write("run0/old")
    with pytest.raises(InvalidError, match=r"job.sub.*run1"):
        prepare("job.sub")
    os.mkdir("run1")
    assert sent("job.sub") == ["run.sh", "run0/", "run1/"]


def test_a_million_jobs_are_not_gone_through(write, here):
    write("job.sub", "executable = run.sh\noutput = ../out.$(Process)\nqueue 1000000")
    submission = prepare("job.sub")
    assert submission.receipt.places == [outside(here.parent / f"out.{ANY_NUMBER}")]
    assert len(submission.body) < 2000


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("submit gone.sub", "cannot read 'gone.sub'"),
        ("submit broken.condor", "broken.condor:1"),
        ("submit broken.dag", "broken.dag:1"),
        ("submit lacking.txt", "lacking.txt:1: transfer_input_files: 'dta' does not exist"),
        ("submit job.sub --cache", "cannot have cache"),
        ("submit job.sub --cpus 2", "an HTCondor file has its own"),
        ("submit job.sub --memory 1G", "request_memory=VALUE"),
        ("submit job.sub -batch-name x", "here, use --name"),
        ("logs 17.0", "did you mean 17_0?"),
        ("submit a=1 flow.dag", "VARS"),
        ("submit lacking.dag", "node A: "),
    ],
)
def test_refusals(cli, write, line, message):
    write("job.sub", JOB)
    write("flow.dag", "JOB A job.sub")
    write("lacking.dag", "JOB A lacking.txt")
    write("lacking.txt", f"transfer_input_files = dta\n{JOB}")
    write("broken.condor", "exec utable\n")
    write("broken.dag", "JBO A a.sub\n")
    status, _, err = cli(*line.split())
    assert (status, message in err, "workflow file" in err) == (2, True, False), err


def test_macros_and_options_on_the_command_line(cli, write):
    write("job.yaml", f"notification = always\nnotify_user = a@b\narguments = $(a) $(b) $(c)\n{JOB}")
    line = "submit --dry-run --json a=1 job.yaml b=x=y --set c=3 --name mine --priority 4 --after 17"
    status, out, err = cli(*line.split())
    workflow = json.loads(out)
    step = workflow["steps"]["main"]
    assert (status, step["run"][1:]) == (0, ["1", "x=y", "3"])
    assert (workflow["name"], step["priority"], step["after"]) == ("mine", 4, ["17"])
    assert err.count("notification") == 1


def test_a_workflow_file_is_one_whatever_its_extension(write):
    write("flow.dag", "steps:\n  a: {run: [date]}\n")
    assert prepare("flow.dag").workflow.folder is None


@pytest.mark.parametrize("file", ["job.sub", "flow.dag"])
def test_the_root_is_beside_the_file_only_if_what_it_runs_is_only_there(write, here, caplog, file):
    write("far/job.sub", "executable = own.sh\nqueue")
    write("far/flow.dag", "JOB A job.sub")
    write("far/own.sh")
    assert prepare(f"far/{file}").workflow.folder.root == str(here.resolve() / "far")
    assert "its paths start at far" in caplog.text
    write("own.sh")
    write("job.sub", JOB)
    assert prepare(f"far/{file}").workflow.folder.root == str(here.resolve())
    assert "and not far/" in caplog.text


def test_a_dag_is_sent_with_what_its_nodes_read_and_name(write, monkeypatch, caplog):
    monkeypatch.setenv("WANTED", "yes")
    write("flow.dag", 'JOB A a.sub\nJOB B a.sub\nSUBDAG EXTERNAL C inner.dag DIR in\nVARS A f="a"\nVARS B f="made"\n'
          "PARENT A CHILD B\nJOB D gone.sub DONE")  # fmt: skip
    write("a.sub", f"include : common\ntransfer_input_files = $(f)\narguments = $ENV(WANTED)\n{JOB}")
    write("common", "notification = always")
    write("in/inner.dag", "JOB X x.sub")
    write("in/x.sub", "executable = ../run.sh\nqueue name matching *.dat")
    for path in ("a", "unrelated", "in/matched.dat", "in/unmatched"):
        write(path)
    assert prepare("flow.dag").workflow.folder.environment == {"WANTED": "yes"}
    assert caplog.text.count("notification") == 1
    assert sent("flow.dag") == ["a", "a.sub", "common", "in/", "in/inner.dag", "in/matched.dat", "in/x.sub", "run.sh"]


def test_a_node_that_cannot_be_read_yet_has_the_whole_folder_sent(write, here, monkeypatch, caplog):
    monkeypatch.setenv("WANTED", "yes")
    monkeypatch.setenv("IDLEGRID_HOME", str(here / "home"))
    write("flow.dag", "JOB A a.sub\nJOB B b.sub\nPARENT A CHILD B")
    write("a.sub", JOB)
    write("b.sub", "executable = run.sh\narguments = $ENV(WANTED)\ntransfer_input_files = $(f), ../db\n"
          "output = ../$Fn(f).out\nnotification = always\nqueue f matching part*.fa")  # fmt: skip
    for path in ("notes", ".git/config", "sub/.secret", "home/login.json", "../db"):
        write(path)
    os.symlink("nowhere", "broken")
    os.symlink(".", "loop")
    os.mkfifo("pipe")
    submission = prepare("flow.dag")
    assert sent("flow.dag") == [outside(here.parent / "db"), "a.sub", "b.sub", "flow.dag", "notes", "run.sh", "sub/"]
    assert submission.workflow.folder.environment == {"WANTED": "yes"}
    assert outside(here.parent / "part7.out") in Places(submission.receipt.places)
    assert "what node B needs is not known" in caplog.text
    assert "notification" in caplog.text
    write("flow.dag", "JOB B b.sub")
    with pytest.raises(InvalidError, match=r"b.sub:6"):
        prepare("flow.dag")


@pytest.mark.parametrize("items", ["from list.txt", "matching *.dat"])
def test_items_that_an_earlier_run_left_do_not_decide_what_is_sent(write, monkeypatch, caplog, items):
    write("flow.dag", "JOB A a.sub\nJOB B b.sub\nPARENT A CHILD B")
    write("a.sub", JOB)
    write("b.sub", f"executable = run.sh\ntransfer_input_files = $(f)\nqueue f {items}")
    write("list.txt", "old.dat")
    write("old.dat")
    write("other", "x" * 2000)
    assert "other" in sent("flow.dag")
    monkeypatch.setattr(folder_files, "MOST_UNNAMED_BYTES", 1000)
    assert {"other", "old.dat"} & set(sent("flow.dag")) == {"old.dat"}
    assert "too large to send whole" in caplog.text


def test_each_try_of_a_node_has_its_own_files(write, here):
    write("flow.dag", 'JOB A a.sub\nVARS A try="$(RETRY)"\nRETRY A 2')
    write("a.sub", f"transfer_input_files = conf.$(try)\noutput = ../out.$(try)\n{JOB}")
    for number in range(4):
        write(f"conf.{number}")
    assert [path for path in sent("flow.dag") if "conf" in path] == ["conf.0", "conf.1", "conf.2"]
    assert outside(here.parent / "out.2") in prepare("flow.dag").receipt.places


def test_the_whole_folder_goes_without_old_event_logs_and_names_what_links_bring_in(write, caplog):
    write("flow.dag", "JOB A a.sub\nSCRIPT POST A run.sh")
    write("a.sub", "log = $(Process).log\nexecutable = run.sh\nqueue 2")
    for path in ("0.log", "1.log", "2.log"):
        write(path)
    os.symlink(write("../private/key").parent, "data")
    assert [path for path in sent("flow.dag") if path.endswith(".log")] == ["2.log"]
    assert "from outside it: data/key" in caplog.text


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("output = .", "job.sub:1: output: . is a folder"),
        ("error = new/", "job.sub:1: error: new/ is a folder"),
        ("log = real", "job.sub:1: log: real is a folder"),
        ("input = gone", "job.sub:1: input: 'gone' does not exist"),
        ("initialdir = link\ntransfer_input_files = ../run.sh", "'link/../run.sh' goes up from a link"),
        ("output = link/$(d)/out\nexecutable = run.sh\nqueue d in (a ..)", "goes up from a link"),
        ("output = link/../out", "goes up from a link"),
        ("transfer_input_files = run.sh job.sub", "put commas between the files"),
        ('transfer_output_remaps = "a = b, c = d"', "a comma where a semicolon belongs"),
        ('+Args = "1"', "job.sub:1: +Args: this is not supported"),
    ],
)
def test_a_path_that_would_go_astray_is_refused(cli, write, lines, message):
    os.symlink(write("real/run/a").parent, "link")
    write("job.sub", f"{lines}\n{JOB}")
    status, _, err = cli("submit", "--dry-run", "job.sub")
    assert (status, message in err) == (2, True), err


def test_a_file_that_nothing_names_may_grow_meanwhile(write, monkeypatch):
    write("flow.dag", "JOB A a.sub\nSCRIPT POST A run.sh")
    write("a.sub", JOB)
    own_output = write("run.log", "so far")
    monkeypatch.setattr(shared_folder.log, "warning", lambda *_: own_output.write_text("so far, and a warning"))
    files = {file.path: file for file in prepare("flow.dag").workflow.folder.files}
    assert (files["run.log"].size, files["run.log"].sha256) == (6, hashlib.sha256(b"so far").hexdigest())


def test_a_retry_can_bring_an_input_from_outside(write):
    write("job.sub", JOB)
    far = write("../far")
    rescue = rescue_from(prepare("job.sub").receipt, [], ["../far"], progress=False)
    assert sorted(file.path for file in rescue.files) == [outside(far), "far"]


def test_a_match_whose_name_is_not_utf8_is_refused(write):
    write("job.sub", "executable = run.sh\narguments = $(f)\nqueue f matching *.dat")
    write(os.fsdecode(b"caf\xe9.dat"))
    with pytest.raises(InvalidError, match=r"job.sub:3.*not UTF-8"):
        prepare("job.sub")


def test_a_dags_priority_is_added_to_its_nodes(write):
    write("flow.dag", "JOB A a.sub\nJOB B a.sub\nPRIORITY B 5")
    write("a.sub", JOB)
    assert [step.priority for step in prepare("flow.dag", priority=2).workflow.steps.values()] == [2, 7]


def test_the_limit_is_on_files_that_nothing_names(write, monkeypatch):
    monkeypatch.setattr(folder_files, "MOST_UNNAMED_BYTES", 1000)
    write("flow.dag", "JOB A a.sub\nSCRIPT PRE A run.sh")
    write("a.sub", f"transfer_input_files = big\n{JOB}")
    write("big", "x" * 2000)
    assert "big" in sent("flow.dag")
    write("bigger", "x" * 2000)
    with pytest.raises(InvalidError, match=r"scripts may need any file.*'bigger'"):
        prepare("flow.dag")


def test_a_workflow_file_has_its_own_folder_and_cannot_be_hosted(write, here):
    step = {"run": ["cat", "a"], "transfer": {"inputs": ["a"]}}
    write("w/flow.json", json.dumps({"steps": {"one": step, "two": {"node": {"submit": "b.sub"}, "needs": ["one"]}}}))
    write("w/a")
    write("w/b.sub", "executable = made\nqueue")
    assert (sent("w/flow.json"), prepare("w/flow.json").receipt.root) == (["a", "b.sub"], str(here.resolve() / "w"))
    for file in ("w/flow.json", "w/b.sub"):
        with pytest.raises(InvalidError, match="cannot be hosted"):
            prepare_hosted("mine", file)


def test_the_graph_of_a_dag_needs_none_of_its_files(write):
    write("flow.dag", "JOB a-1 a.sub\nJOB B b.sub\nPARENT a-1 CHILD B")
    assert all(part in graph("flow.dag") for part in ("a-1", "b.sub", "s1 --> s2"))


def test_a_retry_sends_what_the_user_has_changed(write, caplog):
    write("flow.dag", "JOB A a.sub\nJOB B b.sub\nPARENT A CHILD B")
    write("a.sub", JOB)
    write("b.sub", f"transfer_input_files = same, made, mended\n{JOB}")
    write("same", "1")
    receipt = prepare("flow.dag").receipt
    for path in ("made", "mended"):
        receipt.fetched[path] = hashlib.sha256(write(path, "by A").read_bytes()).hexdigest()
    assert rescue_from(receipt, ["A"], [], progress=False).files == []
    write("mended", "by the user")
    write("b.sub", f"transfer_input_files = same, made, mended, new\noutput = ../out\n{JOB}")
    write("new")
    write("unrelated")
    os.remove("a.sub")
    write("flow.dag", "JOB A other.sub")
    rescue = rescue_from(receipt, ["A"], ["same"], progress=False)
    assert sorted(file.path for file in rescue.files) == ["b.sub", "mended", "new", "same"]
    assert [place.rpartition("/")[2] for place in rescue.receipt.places] == ["out"]
    assert "removed since the submit: a.sub" in caplog.text
    assert "a retry goes by flow.dag as it was" in caplog.text


NAMES = st.text("ab.*[1", min_size=1, max_size=3)


@given(st.lists(NAMES, min_size=1, max_size=3).map("/".join), st.lists(NAMES, min_size=1, max_size=4).map("/".join))
def test_a_place_has_itself_and_what_is_under_it(place, path):
    assert (path in Places([place])) == f"{path}/".startswith(f"{place}/")


def test_wildcards_in_places_stay_within_a_name():
    places = Places([f"a/out.{ANY_NUMBER}", f"b/{ANY_ITEM}.txt"])
    paths = ("a/out.12", "a/out.sh", "a/out.", "b/x.txt", "b/.ssh/x.txt")
    assert [path for path in paths if path in places] == ["a/out.12", "b/x.txt"]
