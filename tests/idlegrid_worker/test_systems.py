"""What Windows and macOS workers decide, as far as Linux can tell. `make test-windows` runs a real Windows worker."""

import json
import os
import subprocess
import sys
import time

import pytest

from idlegrid_model.errors import InvalidError
from idlegrid_worker import input_reports
from idlegrid_worker.errors import JobError
from idlegrid_worker.isolation import macos
from idlegrid_worker.runner.posix import seatbelt
from idlegrid_worker.runner.windows import commands
from tests.support.waiting import wait_until

# A runner's first steps. Linux's ps has the columns that macOS's has.
MAC_RUNNER = """
import json, os, sys, time
from idlegrid_worker.runner.posix import macos
from idlegrid_worker.runner.posix import tree as posix
from idlegrid_worker.runner.files.streams import Capture

def ticks():
    before = os.path.getsize("ticks"); time.sleep(0.3)
    return os.path.getsize("ticks") - before

tree = macos.MacTree(posix.prepare(), {}, Capture("spool", "stdout"), Capture("spool", "stderr"))
script = "setsid bash -c 'while :; do echo >> ticks; sleep 0.01; done' & wait"
tree.start(["bash", "-c", script], os.environ, os.devnull)
while not os.path.exists("ticks"):
    time.sleep(0.01)
seen = {"sample": tree.sample()._asdict()}
tree.suspend(); seen["suspended"] = ticks()
tree.resume()
while not ticks():
    pass
tree.finish(); seen["finished"] = ticks()
print(json.dumps(seen))
"""


def test_macos_suspends_resumes_and_ends_a_process_that_left_its_session(tmp_path):
    command = [sys.executable, "-c", MAC_RUNNER]
    done = subprocess.run(command, cwd=tmp_path, input=b"", stdout=subprocess.PIPE, start_new_session=True, timeout=60)

    seen = json.loads(done.stdout)
    assert (seen["suspended"], seen["finished"]) == (0, 0)
    assert seen["sample"]["processes"] in (2, 3) and seen["sample"]["memory"] > 0


def test_macos_ends_what_a_killed_runner_left_in_its_session():
    script = "set -m; sleep 60 & echo started"
    with subprocess.Popen(["bash", "-c", script], stdout=subprocess.PIPE, start_new_session=True) as runner:
        runner.wait()
        macos.end_session(runner.pid)
        assert runner.communicate(timeout=30)[0] == b"started\n"


def test_no_path_becomes_part_of_the_text_of_a_macos_profile():
    folder = '/Users/ada/a") (allow default'
    command = seatbelt.Seatbelt(["/data"], [folder]).command(f"{folder}/slots/1", None, network=False)

    profile = command[command.index("-p") + 1]
    assert "Users" not in profile and "(remote ip)" not in profile
    rules = dict(word.split("=", 1) for word in command if word.startswith("PATH"))
    deciding = {path: [line for line in profile.splitlines() if f'"{name}"' in line] for name, path in rules.items()}
    assert [path for path, [line] in deciding.items() if "allow" in line and "file-write" in line] == [
        f"{folder}/slots/1"
    ]


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (None, "cannot be run"),
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "could use a file outside its folder"),
        ("echo bad profile >&2; exit 65", "bad profile"),
    ],
)
def test_a_macos_sandbox_that_does_not_hold_is_never_advertised(tmp_path, monkeypatch, program, words):
    monkeypatch.setattr(seatbelt, "PROGRAM", str(stand_in := tmp_path / "sandbox-exec"))
    if program:
        stand_in.write_text(f"#!/bin/sh\n{program}\n")
        stand_in.chmod(0o755)

    with pytest.raises(InvalidError, match=words):
        macos.choose("auto", [], str(tmp_path), allows_network=False)
    assert macos.choose("none", [], str(tmp_path), allows_network=False).attributes["Sandbox"] == "none"


@pytest.mark.parametrize(
    ("program", "arguments", "line"),
    [
        ("C:/a b/p.exe", ["", 'x"y', "\\\\z"], '"C:\\a b\\p.exe" "" x\\"y \\\\z'),
        ("C:/Git/bash.exe", ["*", 'x"y', "\\\\z"], '"C:\\Git\\bash.exe" "*" "x\\"y" "\\\\\\\\z"'),
        ("C:/p.BAT", ["a&b", "5%"], 'cmd.exe /d /v:off /s /c "C:\\p.BAT "a&b" "5%IDLEGRID_PERCENT%""'),
    ],
)
def test_each_kind_of_windows_program_gets_its_own_quoting(program, arguments, line):
    assert commands.command_line(program, arguments, "C:\\Windows")[1] == line


@pytest.mark.parametrize("argument", ['"&calc', "a\nb"])
def test_what_a_batch_file_could_take_for_a_command_is_refused(argument):
    with pytest.raises(JobError, match="cannot safely"):
        commands.command_line("C:/p.cmd", [argument], "C:\\Windows")


def test_a_session_reports_its_input_until_the_worker_is_uninstalled(tmp_path):
    (folder := tmp_path / "owner").mkdir()
    assert input_reports.reported_idle(str(folder)) is None
    code = "import sys, time; from idlegrid_worker.input_reports import report; at = time.time() - 600\n"
    code += "report(sys.argv[1], 1000, lambda: time.time() - at)"

    with subprocess.Popen([sys.executable, "-c", code, folder]) as reporter:
        try:
            assert 599 < wait_until(lambda: input_reports.reported_idle(str(folder))) < 660
            assert input_reports.reporting_sessions(str(folder)) == {1000}
        finally:
            folder.rename(tmp_path / "gone")
    assert reporter.returncode == 0


def test_stale_and_damaged_reports_vouch_for_nobody(tmp_path):
    (tmp_path / "input-1-a").write_text(f"{time.time() - 60} 0")
    (tmp_path / "input-2-a").write_text("nan nan")
    (tmp_path / "input-3-a").write_bytes(b"\xff")
    os.mkfifo(tmp_path / "input-4-a")
    (tmp_path / "fresh").write_text(f"{time.time()} 0")
    (tmp_path / "input-5-a").symlink_to(tmp_path / "fresh")

    assert input_reports.reported_idle(str(tmp_path)) is None
