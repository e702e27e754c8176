import contextlib
import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.ids import AssignmentId
from idlegrid_model.paths import escape_glob, glob_matches, parents
from idlegrid_model.protocol import Assignment, Task
from idlegrid_model.template import Template
from idlegrid_worker.errors import JobError
from idlegrid_worker.jobs import jobs_of
from idlegrid_worker.results.verdicts import parse_result, verdict
from idlegrid_worker.runner.files import outputs, streams
from idlegrid_worker.runner.files.scratch import Scratch

FILES = ["a.txt", ".b.txt", "a/a.txt", "a/.h/b.txt", "a/b/a", "b/[a]", ".h/a.txt"]
PARTS = st.sampled_from(["a", "b", "*", "**", "*.txt", ".*", "?", "[ab]", "[[]a]", ".h"])


@given(st.lists(PARTS, min_size=1, max_size=3).map("/".join))
def test_outputs_are_the_files_that_the_model_s_glob_matches_or_holds(glob):
    expected = sorted(path for path in FILES if any(glob_matches(glob, each) for each in (path, *parents(path))))
    with tempfile.TemporaryDirectory() as top, contextlib.chdir(top):
        scratch = Scratch(os.path.realpath(top))
        scratch.enter({})
        for path in map(Path, FILES):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        try:
            found = [path for path, _, _ in outputs.collect(scratch, [(glob, "")], f"{top}/spool")]
        except JobError as error:
            assert error.reason == "output-missing"
            found = []
    assert found == expected


@given(st.text("ab[]*?!", min_size=1))
def test_the_folder_that_is_made_for_an_output_is_named_by_the_value_as_it_was(value):
    assert outputs.parent_folder(f"out/{escape_glob(value)}/*/x.png") == f"out/{value}"


@pytest.mark.parametrize(
    ("glob", "found"),
    [("r[1].txt", ["r[1].txt"]), ("r[2].txt", ["r2.txt"]), ("d[1]/*", ["d[1]/x"]), ("*2.txt", ["*2.txt", "r2.txt"])],
)
def test_a_name_that_exists_is_itself(tmp_path, monkeypatch, glob, found):
    monkeypatch.chdir(tmp_path)
    os.mkdir("d[1]")
    for path in ("r[1].txt", "r1.txt", "r2.txt", "*2.txt", "d[1]/x"):
        Path(path).touch()
    assert outputs.matches(glob) == found


@pytest.mark.parametrize(
    "content",
    [b"", b"{} {}", b'{"a": NaN}', b'{"a": 1e999}', b'{"a": "\xff"}', b'{"a": "\\ud800"}', b'{"a": [%d]}' % 2**64]
    + [b'{"a": ' + b"[" * depth + b"]" * depth + b"}" for depth in (60, 30_000)],
    ids=lambda content: repr(content[:14]),
)
def test_a_result_that_the_grid_could_not_carry_is_invalid(content):
    with pytest.raises(JobError, match="one JSON object"):
        parse_result(content)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells what an open file is")
@pytest.mark.parametrize("put", [lambda path: os.symlink("../secret", path), os.mkfifo])
def test_what_has_taken_a_file_s_place_is_not_copied_out(tmp_path, put):
    scratch = Scratch(str(tmp_path))
    os.mkdir(scratch.folder)
    (tmp_path / "secret").write_text("secret")
    put(f"{scratch.folder}/state")
    with pytest.raises(OSError, match="no longer a file in the job's folder"):
        scratch.copy_out(f"{scratch.folder}/state", f"{tmp_path}/copy")
    assert not (tmp_path / "copy").exists()


@pytest.mark.parametrize(
    ("status", "reason", "words"),
    [
        (0xC0000005, "signal", "0xC0000005); it crashed on a bad memory access"),
        (0xC0000135, "program-not-found", "a DLL that it needs is missing"),
        (0xC0000AAA, "exit-code", "status 0xC0000AAA"),
        (9009, "exit-code", "a command was not found"),
    ],
)
def test_the_exit_statuses_of_windows_are_explained(status, reason, words):
    template, tasks = Template(step="main", run=["a"]), [Task(job=0, attempt=1, index=0)]
    [job] = jobs_of(Assignment(id=AssignmentId(1, 1), application=1, owner="ada", template=template, tasks=tasks))
    ended = verdict(job, {"status": status})
    assert (ended.outcome, ended.reason, ended.exit_code) == ("failed", reason, status) and words in ended.message


def test_a_result_may_start_with_a_byte_order_mark():
    assert parse_result(b'\xef\xbb\xbf{"a": [1]}\r\n') == {"a": [1]}


def test_a_stream_is_kept_up_to_the_limit_and_then_ends_its_job(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MAX_LOG_BYTES", 10_000)
    capture = streams.Capture(str(tmp_path), "stdout")
    capture.add(b"a" * 9000)
    for _ in range(2):
        with pytest.raises(JobError, match="stdout passed the limit on log size"):
            capture.add(b"b" * 9000)
    assert (capture.finish(), (tmp_path / "stdout").read_bytes()) == (10_000, b"a" * 9000 + b"b" * 1000)
