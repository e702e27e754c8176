"""`idlegrid worker pause`, `resume` and `status`."""

import asyncio
import json
import os
import signal
from functools import partial

import psutil
import pytest
from click.testing import CliRunner

from idlegrid_worker.cli import worker
from idlegrid_worker.installer import installed
from idlegrid_worker.owner import inquiry
from idlegrid_worker.owner.panel import Panel
from tests.idlegrid_worker.owner.stand_ins import owner_command


@pytest.fixture(autouse=True)
def _only_this_test_s_workers(tmp_path, monkeypatch):
    monkeypatch.setenv("IDLEGRID_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(installed, "installed_folders", list)


def invoke(*words):
    return CliRunner().invoke(worker, list(map(str, words)))


async def test_pause_evicts_and_outlasts_a_restart_and_resume_undoes_it(working):
    ask = partial(asyncio.to_thread, owner_command)
    [job] = await working.assign("sleep 600")
    await working.until(lambda: job in working.started)
    shown = await ask("status", working.worker_folder)
    assert shown.startswith("pc: busy: it is running jobs\n") and f"17_{job} of ada: running" in shown
    assert f"{working.url}, connected" in shown and "the-secret" not in shown

    assert await ask("pause", working.worker_folder) == "pc: paused: its owner has paused it\n"
    ended = await working.result(job)
    assert (ended.outcome, ended.reason) == ("evicted", "worker-paused")
    await working.until(lambda: not psutil.Process(working.worker.pid).children())
    await working.kill_worker()
    await working.start_worker()
    assert (working.capacity.withheld.state, working.capacity.free_cpus) == ("paused", 0)

    assert (await ask("resume", working.worker_folder, "--json"))["state"] == "idle"
    assert (await working.run("true")).outcome == "succeeded"


async def test_the_switch_needs_no_grid_no_running_worker_and_no_dir(working, tmp_path, monkeypatch):
    def turn(verb):
        [status] = json.loads(invoke(verb, "--json").stdout)
        return status["state"], status["message"], status["running"]

    [job] = await working.assign(f"trap 'touch {tmp_path}/evicted' TERM; touch {tmp_path}/started; sleep 600 & wait")
    await working.until((tmp_path / "started").exists)
    await working.stop_first_server()
    assert turn("pause") == ("paused", "its owner has paused it", True)
    await working.until((tmp_path / "evicted").exists)
    assert job not in working.ended
    await working.until(lambda: turn("resume") == ("idle", "it is waiting for the grid", True))

    working.worker.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(inquiry, "_PATIENCE", 0.1)
    assert turn("pause") == ("paused", "its owner has paused it, and it does not answer", False)
    await working.kill_worker()
    assert turn("pause") == ("paused", "its owner has paused it, and it is not running", False)
    assert turn("resume") == ("offline", "it is not running", False)


@pytest.mark.parametrize("verb", ["pause", "resume", "status"])
def test_a_folder_that_is_no_worker_s_is_refused_and_left_alone(tmp_path, verb):
    result = invoke(verb, "--dir", tmp_path)
    assert result.exit_code == 2 and "is not a worker's folder" in result.stderr and not os.listdir(tmp_path)


def test_there_is_nothing_to_pause_without_a_worker():
    result = invoke("pause")
    assert result.exit_code == 2 and "no worker has been started or installed here" in result.stderr
    assert json.loads(invoke("status", "--json").stdout) == []


def test_a_switch_that_cannot_be_turned_says_so(tmp_path):
    (tmp_path / "owner" / "paused" / "something").mkdir(parents=True)
    result = invoke("resume", "--dir", tmp_path)
    assert result.exit_code == 1 and f"cannot resume the worker in {tmp_path}" in result.stderr


@pytest.mark.parametrize("spoil", [os.mkfifo, os.mkdir, lambda path: path.write_text("{")])
def test_a_spoiled_status_does_not_keep_the_owner_from_pausing(tmp_path, spoil):
    (tmp_path / "owner").mkdir()
    spoil(tmp_path / "owner" / "status.json")
    assert invoke("pause", "--dir", tmp_path).exit_code == 0 and Panel(str(tmp_path)).paused
