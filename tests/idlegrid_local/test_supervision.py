"""The supervisor, on small stand-in programs."""

import os
import signal
import subprocess

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import json, structs

from idlegrid_local.processes import ProcessSpec, Roster, birth_of
from idlegrid_local.supervision import Obstacle, Supervision
from idlegrid_local.supervisor import LOG_LIMIT, SETTLED, backoff, crashes_after
from idlegrid_model.errors import UnavailableError
from tests.support.servers import stopped_afterwards
from tests.support.waiting import wait_until


def spec(name, script="exec sleep 600", **fields):
    return ProcessSpec(name=name, service="test", command=["sh", "-c", script], **fields)


def start(supervision, *plan):
    supervision.apply(plan)
    supervision.wait(lambda: None, timeout=30)
    return supervision.running()


def kill(process):
    os.kill(process.pid, signal.SIGKILL)
    wait_until(lambda: not process.is_alive(), what=f"{process.name} to end")


def logged(supervision, name):
    return wait_until(supervision.roster.log(name).read_text, what=f"{name} to log")


@pytest.fixture
def supervision(tmp_path):
    supervision = Supervision(tmp_path)
    with stopped_afterwards(supervision):
        yield supervision


@given(st.integers(0, 10**6))
def test_backoff_grows_to_a_bound_and_a_long_life_resets_it(crashes):
    assert backoff(crashes) <= backoff(crashes_after(crashes, lifetime=0.1)) <= 10
    assert backoff(crashes + 2) > 0
    assert backoff(crashes_after(crashes, lifetime=SETTLED)) == 0


def test_what_dies_is_restarted_and_the_rest_is_left_alone(supervision):
    before = start(supervision, spec("a"), spec("b"))
    kill(before["a"])
    assert wait_until(lambda: supervision.running().get("a"), what="a restart").restarts == 1
    assert supervision.running()["b"] == before["b"]


def test_a_new_plan_touches_only_what_differs(supervision):
    before = start(supervision, spec("kept"), spec("changed"), spec("dropped"))
    after = start(supervision, spec("kept"), spec("changed", env={"A": "1"}), spec("added"))
    assert after.keys() == {"supervisor", "kept", "changed", "added"}
    assert {name for name, process in before.items() if process.is_alive()} == {"supervisor", "kept"}


def test_a_new_supervisor_adopts_what_a_killed_one_left(supervision):
    before = start(supervision, spec("a"))
    kill(before["supervisor"])
    assert start(supervision, spec("a"))["a"] == before["a"]
    wait_until(lambda: "a adopted" in logged(supervision, "supervisor"), what="the adoption")
    kill(before["a"])
    assert wait_until(lambda: supervision.running().get("a"), what="a restart").restarts == 1


@pytest.mark.parametrize("supervisor_is_killed", [False, True])
def test_stopping_leaves_no_process(supervision, supervisor_is_killed):
    running = start(supervision, spec("parent", "sleep 600 & echo $!; wait"), spec("frozen"))
    child = int(logged(supervision, "parent"))
    os.kill(running["frozen"].pid, signal.SIGSTOP)
    if supervisor_is_killed:
        kill(running["supervisor"])
    supervision.stop()
    assert [process for process in running.values() if process.is_alive()] == []
    assert birth_of(child) is None


def test_higher_layers_stop_first(supervision, tmp_path):
    script = "trap 'echo {} >> order; exit' TERM; sleep 600 & echo ready; wait"
    plan = [spec(name, script.format(name), layer=layer) for name, layer in [("b", 1), ("a", 0), ("c", 2)]]
    start(supervision, *plan)
    assert all(logged(supervision, name) for name in "abc")
    supervision.stop()
    assert (tmp_path / "order").read_text().split() == ["c", "b", "a"]


def test_a_process_that_ignores_the_request_is_killed(supervision):
    process, child = supervision.roster.launch(spec("deaf", "trap '' TERM; echo ready; exec sleep 600"))
    logged(supervision, "deaf")
    supervision.roster.stop([process], patience=0.2)
    assert child.wait() == -signal.SIGKILL


def test_a_stranger_with_a_reused_pid_is_not_touched(supervision, tmp_path):
    process, child = Roster(tmp_path).launch(spec("gone", "exit"))
    child.wait()
    wait_until(lambda: birth_after_now() != process.birth, what="the clock to tick")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        (tmp_path / "run" / "gone.json").write_bytes(json.encode(structs.replace(process, pid=stranger.pid)))
        assert supervision.running() == {}
        supervision.stop()
    assert stranger.returncode == 0


def birth_after_now():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as probe:
        return birth_of(probe.pid)


def test_deleting_the_plan_stops_everything(supervision):
    running = start(supervision, spec("a"))
    supervision.plan_file.unlink()
    wait_until(lambda: not any(process.is_alive() for process in running.values()), what="everything to end")


def test_a_start_that_fails_names_the_process_and_shows_its_log(supervision):
    supervision.apply([spec("fine"), spec("broken", "echo no such disk >&2; exit 1")])
    with pytest.raises(UnavailableError, match=r"(?s)^broken ends each time.*logs/broken.log.*no such disk"):
        supervision.wait(lambda: Obstacle("fine", "it waits for the other"), timeout=60)


def test_a_start_that_hangs_names_the_process_and_shows_its_log(supervision):
    start(supervision, spec("slow", "echo still loading; exec sleep 600"))
    logged(supervision, "slow")
    with pytest.raises(UnavailableError, match=r"(?s)^slow was not ready within 0.1 s: it is silent.*still loading"):
        supervision.wait(lambda: Obstacle("slow", "it is silent"), timeout=0.1)


def test_a_long_log_is_moved_aside(supervision):
    start(supervision, spec("chatty", f"head -c {LOG_LIMIT + 1} /dev/zero; exec sleep 600"))
    log = supervision.roster.log("chatty")
    wait_until(lambda: log.with_suffix(".log.1").exists() and log.stat().st_size == 0, what="the log to be emptied")
    assert log.with_suffix(".log.1").stat().st_size == LOG_LIMIT + 1


def test_the_users_environment_is_passed_on_but_not_a_grids_secrets(supervision, monkeypatch):
    monkeypatch.setenv("MY_SOFTWARE", "here")
    monkeypatch.setenv("IDLEGRID_TOKEN", "secret")
    process = start(supervision, spec("a", "echo ready; exec sleep 600"))["a"]
    env = wait_until(psutil.Process(process.pid).environ, what="the program to start")
    assert env["MY_SOFTWARE"] == "here"
    assert "IDLEGRID_TOKEN" not in env
