"""What a job gives back to a shared folder, as plain functions on a real folder."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idlegrid_model.files import File
from idlegrid_model.spec import Step
from idlegrid_model.template import Template
from idlegrid_model.transfers import EMPTY_SHA256, FOLDER_MARK, Transfer, is_mark
from idlegrid_model.trees import Tree
from idlegrid_worker.runner.files import outputs, shared_folder
from idlegrid_worker.runner.files.scratch import Scratch, copy_file

PATHS = st.lists(st.sampled_from(["a", "b", ".c"]), min_size=1, max_size=3).map("/".join)
ACTS = st.lists(st.tuples(st.sampled_from(["write", "make folder", "remove"]), PATHS), max_size=6)


@contextlib.contextmanager
def job_with(inputs):
    """Yields a function that ends the job, and returns its reply and its outputs' contents."""
    with tempfile.TemporaryDirectory() as top, contextlib.chdir(top):
        (cached := Path(top, "cached")).write_bytes(b"given")
        entry = (str(cached), 5, 1_000_000_000, 0o100444)
        folders = [os.path.dirname(path) for path in inputs if "/" in path]
        layout = {"folders": folders, "files": {p: entry for p in inputs if not is_mark(p)}, "links": {}, "watched": []}
        scratch = Scratch(os.path.realpath(top))
        scratch.enter({})
        scratch.fill(layout, copied=layout["files"])

        def end(**transfer):
            reply, usual = {}, {"outputs": None, "whole": False, "program": None, "folder_mark": FOLDER_MARK}
            shared_folder.give_back(scratch, usual | transfer, layout, f"{top}/spool", reply)
            kept = enumerate(reply.get("outputs", ()))
            return reply, {path: Path(top, "spool", str(at)).read_bytes() for at, (path, _, _) in kept}

        yield end


def act(verb, path):
    with contextlib.suppress(OSError):
        if verb == "remove":
            (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)
        elif verb == "make folder":
            os.makedirs(path)
        else:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(b"wrote")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(PATHS | PATHS.map(lambda path: f"{path}/{FOLDER_MARK}"), max_size=5), ACTS)
def test_the_changes_to_a_whole_folder_make_the_shared_one_the_same(paths, acts):
    shared = Tree(File(path, EMPTY_SHA256, 0) for path in paths)
    with job_with([file.path for file in shared.under("")]) as end:
        for verb, path in acts:
            act(verb, path)
        files = {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        empty = {str(path) for path in Path().rglob("*") if path.is_dir() and not os.listdir(path)}
        reply, contents = end(whole=True)
    for path in reply.get("removed", ()):
        shared.remove(path)
    for path in contents:
        shared.put(File(path, EMPTY_SHA256, 0))
    after = [file.path for file in shared.under("")]
    assert {path: contents.get(path, b"given") for path in after if not is_mark(path)} == files
    assert {path for path in map(os.path.dirname, after) if shared.children(path) == [f"{path}/{FOLDER_MARK}"]} == empty
    assert b"given" not in contents.values()


def test_a_run_bit_is_a_change_to_a_whole_folder_and_a_link_in_an_inputs_place_removes_nothing():
    with job_with(["tool", "data/a", f"empty/{FOLDER_MARK}"]) as end:
        os.chmod("tool", 0o755)
        os.unlink("data/a")
        os.symlink("/etc/passwd", "data/a")
        reply, _ = end(whole=True)
    assert reply["outputs"] == [(f"data/{FOLDER_MARK}", 0, False), ("tool", 5, True)] and "removed" not in reply


def test_what_cannot_come_back_unasked_gets_a_note_and_the_rest_is_kept():
    with job_with(["in"]) as end:
        os.symlink("in", "alias")
        os.symlink("../cached", "escape")
        os.symlink("nowhere", "stale")
        os.mkfifo("pipe")
        Path(os.fsdecode(b"\xff")).touch()
        reply, contents = end()
    assert contents == {"alias": b"given"} and "output_fault" not in reply
    assert "'escape' leads out" in reply["notes"][0] and reply["notes"][0].endswith("nor were 2 more")


@pytest.mark.parametrize(("target", "words"), [("../../cached", "leads out"), (".", "a folder that holds it")])
def test_a_bad_link_in_a_named_folder_is_a_fault_and_the_rest_is_kept(target, words):
    with job_with(["d/a"]) as end:
        os.symlink(target, "d/link")
        reply, contents = end(outputs=["d"])
    assert contents == {"d/a": b"given"} and reply["output_fault"][0] == "output-invalid"
    assert words in reply["output_fault"][1]


def test_of_too_many_outputs_none_is_kept(monkeypatch):
    monkeypatch.setattr(outputs, "MAX_LISTING_BYTES", 200)
    with job_with(["a", "b"]) as end:
        reply, contents = end(outputs=["."])
    assert not contents and "too many" in reply["output_fault"][1]


def test_a_large_copy_goes_on_from_where_the_kernel_gave_up(tmp_path, monkeypatch):
    def copy_a_little(original, copy, _):
        os.write(copy, os.read(original, 4))
        raise OSError("another file system")

    monkeypatch.setattr(os, "copy_file_range", copy_a_little, raising=False)
    (tmp_path / "a").write_bytes(b"0123456789")
    copy_file(str(tmp_path / "a"), str(tmp_path / "b"), 0o600, large=True)
    assert (tmp_path / "b").read_bytes() == b"0123456789"


@pytest.mark.parametrize(
    ("keys", "occasions"),
    [
        ({"checkpoint_exit_code": 85}, {"exit"}),
        ({}, {"eviction"}),
        ({"checkpoint_every": "1m"}, {"interval", "eviction"}),
        ({"checkpoint_every": "1m", "checkpoint_exit_code": 85}, {"interval", "eviction", "exit"}),
        ({"transfer": None}, {"interval", "eviction", "exit"}),
    ],
)
def test_a_step_with_transfer_is_saved_only_when_it_says(keys, occasions):
    template = Template.of("main", Step(**{"run": ["a"], "checkpoint": ".", "transfer": Transfer(), **keys}))
    assert (set(template.saving.occasions), template.checkpoint_paths({})) == (occasions, ["."])
