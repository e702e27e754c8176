"""Images, the network and checkpoints, from options, keywords, files and JSON."""

import json
import subprocess
from datetime import timedelta

import msgspec
import pytest

from idlegrid import InvalidError, dry_run
from idlegrid_model.checks import check_workflow
from idlegrid_model.paths import windows_fault
from idlegrid_model.spec import Workflow
from idlegrid_workflows.keys import local
from tests.support.grid import IDLEGRID

FILE = """steps:
  main:
    run: [fit]
    image: debian:12
    network: true
    checkpoint: [state.bin, "saves/{index}"]
    checkpoint_every: 5m
    checkpoint_exit_code: 99
"""
OPTIONS = "--image debian:12 --network --checkpoint state.bin --checkpoint saves/{index} --checkpoint-every 5m"
STEP = {
    "run": ["fit"],
    "image": "debian:12",
    "network": True,
    "checkpoint": ["state.bin", "saves/{index}"],
    "checkpoint_every": "5m",
    "checkpoint_exit_code": 99,
}


def checked(**step):
    return dry_run({"steps": {"main": {"run": ["fit"], **step}}})["steps"]["main"]


def test_options_a_file_and_keywords_give_the_same_step(write):
    command = [IDLEGRID, "submit", "--dry-run", *OPTIONS.split(), "--checkpoint-exit-code", "99"]
    assert json.loads(subprocess.check_output([*command, "--json", "--", "fit"]))["steps"]["main"] == STEP
    assert dry_run(write("w.yaml", FILE))["steps"]["main"] == checked(**STEP) == STEP
    assert subprocess.check_output([*command, "--", "fit"], text=True).splitlines()[2:5] == [
        "  image: debian:12",
        "  network: needed",
        "  checkpoint: state.bin, saves/{index}; saved every 5m, at exit status 99 and on eviction",
    ]
    assert checked(checkpoint="auto", checkpoint_every=timedelta(minutes=1), network="no")["checkpoint_every"] == 60


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ({"image": "--privileged"}, "cannot be an image"),
        ({"image": "debian\n:12"}, "cannot be an image"),
        ({"image": ""}, "cannot be an image"),
        ({"image": "debian", "checkpoint": "auto"}, "cannot save a container"),
        ({"checkpoint": ["auto", "state"]}, "stands alone"),
        ({"checkpoint": "/tmp/state"}, "absolute path"),
        ({"checkpoint": "../state"}, "leads out of the job's folder"),
        ({"checkpoint": "."}, "names no file"),
        ({"checkpoint": "*.ckpt"}, "not a pattern"),
        ({"checkpoint": "{to}", "param": {"to": ["in", "../out"]}}, "leads out of the job's folder"),
        ({"checkpoint_every": "1m"}, "needs a checkpoint"),
        ({"checkpoint_exit_code": 85}, "needs a checkpoint"),
        ({"checkpoint": "state", "checkpoint_every": "0s"}, "at least 0.1s"),
        ({"checkpoint": "state", "checkpoint_every": 1e-9}, "at least 0.1s"),
        ({"checkpoint": ""}, "not a path|names no file"),
        ({"checkpoint": "state", "checkpoint_every": "10"}, "not a duration"),
    ],
)
def test_the_client_and_the_api_refuse_the_same(step, error):
    with pytest.raises(InvalidError, match=error):
        checked(**step)
    with pytest.raises(InvalidError, match=error):
        check_workflow(msgspec.convert({"steps": {"main": {"run": ["fit"], **step}}}, Workflow))


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ({"network": "maybe"}, "network: expected true or false"),
        ({"checkpoint": True}, "checkpoint: expected the path"),
        ({"checkpoint": "state", "checkpoint_exit_code": 0}, "checkpoint_exit_code: 0 is out of range"),
        ({"image": "tool.sif"}, "image: 'tool.sif' does not exist"),
        ({"image": "./rootfs"}, "image: nothing puts the folder"),
    ],
)
def test_a_mistake_names_its_key(here, step, error):
    with pytest.raises(InvalidError, match=error):
        checked(**step)


@pytest.mark.parametrize("word", ["true", "False", "yes", "no", "on", "[off]", "Auto"])
def test_a_checkpoint_that_was_meant_as_a_switch_is_not_taken_for_a_file(write, word):
    with pytest.raises(InvalidError, match="checkpoint: expected the path"):
        dry_run(write("w.yaml", f"steps:\n  main:\n    run: [fit]\n    checkpoint: {word}\n"))
    assert checked(checkpoint=f"./{word}")["checkpoint"] == [f"./{word}"]


def test_a_local_image_is_sent_and_any_other_is_left_to_the_worker(write):
    write("images/tool.sif", "inside")
    write("../far.sif", "outside")
    write("rootfs/bin/sh", "shell")
    for step, image, sent in [
        ({"image": "images/tool.sif"}, "./images/tool.sif", ["images/tool.sif"]),
        ({"image": "./images/tool.sif", "inputs": "images"}, "./images/tool.sif", ["images/tool.sif"]),
        ({"image": "../far.sif"}, "./far.sif", ["far.sif"]),
        ({"image": "./rootfs", "inputs": "rootfs"}, "./rootfs", ["rootfs/bin/sh"]),
        ({"image": "/opt/tool.sif"}, "/opt/tool.sif", []),
        ({"image": "oras://example.org/tool.sif"}, "oras://example.org/tool.sif", []),
    ]:
        found = checked(**step)
        assert (found["image"], [file["path"] for file in found.get("inputs", [])]) == (image, sent)


def test_an_image_that_an_earlier_step_builds_is_not_looked_for_here(here):
    steps = {
        "build": {"run": ["make"], "outputs": "*.sif"},
        "use": {"run": ["fit"], "needs": "build", "image": "a.sif"},
    }
    assert dry_run({"steps": steps})["steps"]["use"]["image"] == "./a.sif"


def test_on_windows_backslashes_in_paths_separate_folders(write, monkeypatch):
    monkeypatch.setattr(local, "_ON_WINDOWS", True)
    write("bin/fit.exe")
    write("in/a.txt")
    found = checked(run=[r".\bin\fit.exe", r"a\b"], stdin=r"in\a.txt", outputs=r"out\a.txt", checkpoint=r"save\s")
    assert (found["run"], found["stdin"]) == (["./bin/fit.exe", r"a\b"], "in/a.txt")
    assert (found["outputs"], found["checkpoint"]) == (["out/a.txt"], ["save/s"])
    assert checked(run=[r"C:\tools\fit.exe"])["run"] == [r"C:\tools\fit.exe"]


def test_names_that_windows_takes_for_something_else_are_known():
    assert all(map(windows_fault, ["a/NUL", "con.txt", "c:x", "a.", "a /b", "a\\b"]))
    assert not any(map(windows_fault, ["a/null", "console.txt", ".hidden/a b"]))
