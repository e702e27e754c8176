"""From keys to the form that the grid is sent."""

import hashlib
import os
import zipfile
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid import InvalidError
from idlegrid._submission import prepare_command, prepare_workflow
from idlegrid._submission.modules import packed_build
from idlegrid_model.files import File
from idlegrid_model.spec import Table
from idlegrid_model.sweeps import parse_array


def step(run=("true",), **keys):
    return prepare_command({"run": run, **keys}).workflow.steps["main"]


def after_split(outputs=("part*.fa",), first=None, **keys):
    steps = {"split": {"shell": "x", "outputs": outputs, **(first or {})}, "b": {"needs": "split", "run": "x", **keys}}
    return prepare_workflow({"steps": steps}, {}).workflow.steps["b"]


def paths(files):
    return [file.path for file in files]


def offered(step, pattern):
    return {text: paths(files) for text, files in step.job_inputs[pattern].items()}


def test_inputs_keep_their_relative_path_or_from_outside_their_base_name(write, here):
    for path in ("a/b.txt", "d/.hidden", "d/e/f", "g1.x", "g2.x", "odd[1].x", "../out/o.txt", "../far/deep/p"):
        write(path, path)
    inputs = [here / "a/b.txt", "./d/", "g?.x", "odd[1].x", "../out/o.txt", "../far", "d/e/f"]
    expected = ["a/b.txt", "d/.hidden", "d/e/f", "g1.x", "g2.x", "odd[1].x", "o.txt", "far/deep/p"]
    assert paths(step(inputs=inputs).inputs) == expected


def test_an_input_has_its_hash_size_and_run_bit(write):
    write("tool", "abc", 0o755)
    assert step(inputs="tool").inputs == [File("tool", hashlib.sha256(b"abc").hexdigest(), 3, True)]


def test_equal_files_are_one_upload(write):
    write("a", "same")
    write("b", "same")
    assert len(prepare_command({"run": ["x"], "inputs": ["a", "b"]}).contents) == 1


def test_a_local_program_is_sent_and_made_runnable(write):
    write("tool", "x")
    write("../other", "y")
    assert [(file.path, file.executable) for file in step(["./tool"], inputs="tool").inputs] == [("tool", True)]
    outside = step(["../other", "../arg"])
    assert (outside.run, paths(outside.inputs)) == (["./other", "../arg"], ["other"])
    assert step(["/bin/true"]).inputs == step(["tool"]).inputs == []


def test_a_program_from_an_archive_or_an_earlier_step_is_not_sent(write):
    write("tool", "stale")
    with zipfile.ZipFile("kit.zip", "w") as archive:
        archive.writestr("./tool", "new")
    assert step(["./tool"], unpack="kit.zip").inputs == []
    assert after_split(["tool"], run=["./tool"]).inputs == []
    assert paths(after_split(run=["./tool"]).inputs) == ["tool"]


def test_inputs_with_placeholders_are_listed_for_each_value(write):
    for path in ("in/a*.1", "in/a*.2", "in/ab.1"):
        write(path)
    found = step(param={"n": ["a*", "ab"], "other": [1, 2]}, inputs="in/{n}.*")
    assert offered(found, "in/{n}.*") == {"in/a*.*": ["in/a*.1", "in/a*.2"], "in/ab.*": ["in/ab.1"]}


def test_a_file_from_outside_brings_its_companion(write):
    write("../data/s.bam")
    write("../data/s.bam.bai")
    assert offered(step(each_file="../data/*.bam", inputs="{file}.bai"), "{file}.bai") == {"s.bam.bai": ["s.bam.bai"]}


def test_each_file_is_sorted_and_recurses(write):
    for path in ("b.t", "a/z.t", "a/y/x.t", ".h.t", "folder.t/q"):
        write(path)
    assert paths(step(each_file="**/*.t").each_file) == ["a/y/x.t", "a/z.t", "b.t"]


def test_each_file_after_a_step_is_local_only_if_that_step_could_not_have_made_the_matches(write):
    write("part1.fa", "left by an earlier run")
    write("scans/a.tif")
    assert after_split(each_file="*.fa").each_file == "*.fa"
    assert after_split(each_file="none/*").each_file == "none/*"
    assert paths(after_split(each_file="scans/*").each_file) == ["scans/a.tif"]
    assert after_split(["scans"], each_file="scans/*").each_file == "scans/*"
    assert after_split(["{dir}/{stem}.tif"], {"each_file": "*.fa"}, each_file="scans/*").each_file == "scans/*"
    write("split/0/log")
    assert after_split(["log"], {"array": "0-1"}, each_file="split/*/log").each_file == "split/*/log"


@pytest.mark.parametrize("stale", [False, True])
@pytest.mark.parametrize("key", ["each_line", "each_row", "unpack"])
def test_what_is_read_at_submit_cannot_be_an_earlier_output(write, key, stale):
    if stale:
        write("part1.fa", "a\nb\n")
    with pytest.raises(InvalidError, match=r"fits the outputs of a needed step.*each_file"):
        after_split(**{key: "./part1.fa"})


def test_an_absolute_path_is_never_an_earlier_output(write):
    assert after_split(["**"], each_line=write("part1.fa", "a\n")).each_line == ["a"]


@pytest.mark.parametrize("path", ["d/part1.fa", "d/*.fa", "d", "d/part{index}.fa"])
def test_an_earlier_output_is_no_input(here, path):
    with pytest.raises(InvalidError, match="arrives by itself"):
        after_split(["d/part*.fa"], inputs=path, array="1-2")


def test_an_input_that_may_be_stale_draws_a_warning(write, caplog):
    write("part1.fa")
    after_split(inputs="part1.fa")
    assert "the local 'part1.fa' is sent, although" in caplog.text


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"run": ["python3", "s.py"]}, "'s.py' is here but is not sent"),
        ({"run": None, "shell": "true; ./s.py|cat"}, "'s.py' is here but is not sent"),
        ({"run": ["cat", "{n}.py"], "param": "n=s"}, "'s.py' is here but is not sent"),
        ({"run": ["s.py"]}, "write ./s.py"),
        ({"run": "w.yaml"}, "use submit_workflow"),
        ({"run": ["s.py", "1"], "volunteers": True}, None),
        ({"run": ["s.py", "1"], "module": "m"}, None),
        ({"run": None, "shell": "s.py 1 1000", "module": "m"}, None),
        ({"run": None, "shell": "true\ncd . && N=1 s.py | cat", "module": "m"}, None),
        ({"run": None, "shell": "./s.py", "module": "m"}, "'s.py' is here but is not sent"),
        ({"run": ["python3", "s.py"], "module": "m"}, "'s.py' is here but is not sent"),
        ({"run": ["./s.py", "s.py", ".", "/bin/sh", "x" * 5000]}, None),
        ({"run": ["python3", "s.py"], "inputs": "."}, None),
        ({"run": ["touch", "s.py"], "outputs": "*.py"}, None),
        ({"run": ["cat", "{file}"], "each_file": "*.py"}, None),
        ({"run": None, "shell": "echo > s.py"}, None),
        ({"run": None, "shell": "echo 'open"}, None),
    ],
)
def test_a_file_that_is_named_but_not_sent_draws_a_warning(write, caplog, keys, warning):
    write("s.py")
    write("w.yaml")
    step(**keys)
    assert [warning in message for message in caplog.messages] == [True] * bool(warning)


def test_an_absolute_path_draws_a_warning_if_it_leads_into_the_folder(write, caplog):
    inside, outside = write("d/runs.csv"), write("../runs.csv").resolve()
    step(["cat", outside])
    step(None, shell=f"{inside} 1")
    assert not caplog.messages
    step(["cat", inside])
    assert "is looked for on the worker; for the file here, write 'd/runs.csv'" in caplog.text


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"each_row": [{"a b": "A"}, {"a b": "B/2"}], "outputs": "out/{a b}.csv"}, "{a b} is 'B/2' in one job"),
        ({"each_line": ["A", "B/2"], "outputs": "{line}.csv"}, "{line} is 'B/2'"),
        ({"param": {"a": ["A", "B/2"]}, "outputs": "{a}.csv"}, "{a} is 'B/2'"),
        ({"param": {"a": ["A/1", "B/2"]}, "outputs": "{a}.csv"}, None),
        ({"param": {"a": ["A", "B/2"]}, "outputs": "{index}.csv"}, None),
        ({"memory": 512}, "memory=512 is in bytes"),
        ({"memory": 2**20, "disk": "512K"}, None),
    ],
)
def test_a_value_that_looks_mistaken_draws_a_warning(here, caplog, keys, warning):
    step(**keys)
    assert [warning in message for message in caplog.messages] == [True] * bool(warning)


def test_inputs_for_values_that_are_not_known_yet_offer_every_candidate(write):
    for path in ("ref/p.a.idx", "ref/q.idx", "ref/notes"):
        write(path)
    found = after_split(each_file="part*.fa", inputs=["ref/{stem}.idx", "ref/{stem}.*", "{file}"])
    assert list(offered(found, "ref/{stem}.idx")) == ["ref/p.a.idx", "ref/q.idx"]
    assert list(offered(found, "ref/{stem}.*")) == ["ref/p.*", "ref/p.a.*", "ref/q.*"]
    assert "{file}" not in found.job_inputs


def test_the_forms_of_stdin(write):
    write("../in.txt")
    write("1.in")
    write("part1.fa")
    local = step(stdin="../in.txt")
    assert (local.stdin, paths(local.inputs)) == ("in.txt", ["in.txt"])
    assert offered(step(array="1-1", stdin="{index}.in"), "{index}.in") == {"1.in": ["1.in"]}
    for own in (step(each_file="*.in", stdin="{file}"), after_split(each_file="part*", stdin="{file}")):
        assert (own.stdin, own.job_inputs) == ("{file}", {})
    earlier = after_split(stdin="part1.fa")
    assert (earlier.stdin, earlier.inputs) == ("part1.fa", [])


def test_python_values(here):
    found = step([Path("echo"), 1], each_row=[{"a": 1, "b": "x"}], memory=1024, timeout=timedelta(minutes=1), after=17)
    assert (found.run, found.each_row) == (["echo", "1"], Table(["a", "b"], [["1", "x"]]))
    assert (found.memory_bytes, found.timeout_seconds, found.after) == (1024, 60, ["17"])


@given(st.integers(-50, 50), st.integers(1, 50), st.integers(1, 7))
def test_a_range_is_the_same_array(start, length, stride):
    numbers = range(start, start + length, stride)
    assert parse_array(step(array=numbers).array) == numbers


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"inputs": "dat.txt"}, "inputs: 'dat.txt' does not exist in .*; did you mean 'data.txt'"),
        ({"inputs": "*.none"}, "no file matches"),
        ({"inputs": "empty"}, "no files in 'empty'"),
        ({"inputs": "pipe"}, "pipe, socket or device"),
        ({"inputs": "broken"}, "link to 'nowhere'"),
        ({"inputs": "loop"}, "link to a folder that contains it"),
        ({"inputs": ["data.txt", "../data.txt"]}, "two different files have the path 'data.txt'"),
        ({"inputs": "data.txt", "each_file": "../*.txt"}, "two different files have the path 'data.txt'"),
        ({"inputs": "{index}.txt", "array": "3-4"}, "job 3: '3.txt' does not exist in [^;]*$"),
        ({"stdin": "-"}, "a file is needed"),
        ({"each_line": "-"}, "a file is needed"),
        ({"priority": "9" * 30}, "out of range"),
        ({"env": "IDLEGRID_JOB=1"}, "the grid sets IDLEGRID_JOB"),
        ({"inputs": "{n}", "param": {"n": [""]}}, "job 0: '' does not exist"),
        ({"inputs": ""}, "is not a path"),
        ({"run": ["./gone"]}, "'./gone' does not exist"),
        ({"run": "echo hello"}, "as a list"),
        ({"run": ["echo", "\udcff"]}, "not valid UTF-8"),
        ({"run": None}, "nothing to run"),
        ({"stdin": "empty"}, "is a folder"),
        ({"unpack": "data.txt"}, "not a ZIP or tar"),
        ({"outputs": "/etc/passwd"}, "absolute"),
        ({"outputs": "{n}", "param": {"n": ["../x"]}}, "leads out"),
        ({"each_file": "empty"}, "matches only folders"),
        ({"each_line": "empty"}, "each_line: cannot read 'empty'"),
        ({"each_line": []}, "sweep is empty"),
        ({"each_row": [{"a": 1}, {"b": 2}]}, "row 2 has the columns"),
        ({"array": range(0)}, "sweep is empty"),
        ({"array": range(5, 0, -1)}, "counts down"),
        ({"array": 5}, "expected a range"),
        ({"array": range(10**12), "inputs": "{index}"}, "at most 10,000,000 jobs"),
        ({"array": "1-2", "param": "a=1"}, "only one sweep form"),
        ({"param": ["a=1", "a=2"]}, "'a' is given twice"),
        ({"env": ["HOME"]}, "NAME=VALUE"),
        ({"cpus": 0}, "cpus: 0 is out of range; it must be >= 1"),
        ({"retries": "two"}, "not a whole number"),
        ({"timeout": "10"}, "not a duration"),
        ({"timeout": float("inf")}, "timeout"),
        ({"after": "17_3"}, "not an application's id"),
        ({"name": "x" * 201}, "at most 200"),
        ({"colour": 1}, "unknown key 'colour'"),
    ],
)
def test_bad_keys_are_refused(write, keys, message):
    write("data.txt", "near")
    write("../data.txt", "far")
    os.mkdir("empty")
    os.mkfifo("pipe")
    os.symlink("nowhere", "broken")
    os.mkdir("loop")
    os.symlink(".", "loop/again")
    with pytest.raises(InvalidError, match=message):
        step(**keys)


def test_a_module_folder_packs_to_the_same_bytes_whatever_its_times(write):
    def build(path):
        with packed_build(path, progress=False) as (packed, _):
            return packed

    tool = write("kit/bin/tool", "#!/bin/sh\n")
    first = build("kit")
    os.utime(tool, (0, 0))
    assert first.archive
    assert build("kit") == first
    assert (build(tool).archive, build(tool).file.executable) == (False, True)
