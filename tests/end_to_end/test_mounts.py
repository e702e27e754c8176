import hashlib
import json
import os
import random
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from idlegrid import Grid
from idlegrid_worker.isolation.fuse_trial import DEVICE
from tests.support import file_play
from tests.support.grid import IDLEGRID, new_name
from tests.support.processes import command_of, is_living
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(not os.access(DEVICE, os.R_OK | os.W_OK), reason="this account cannot use FUSE")

MB = 1_000_000
RELAYED = "idlegrid_warehouse_mount_bytes_total"


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data/notes").mkdir(parents=True)
    (tmp_path / "data/notes/a.txt").write_text("hay\nneedle\nhay\n")
    return tmp_path / "data"


def test_grep_and_dd_move_only_the_bytes_that_they_touch(grid, data):
    middle = random.Random(1).randbytes(MB)
    with open(data / "large", "wb") as large:
        large.truncate(2000 * MB)
        large.seek(1000 * MB)
        large.write(middle)
    script = """
        grep -rn needle data/notes
        dd if=data/large bs=1000000 skip=1000 count=1 status=none | sha256sum
        touch data/new 2> /dev/null || echo refused
    """
    before = grid.metric("warehouse", RELAYED)
    with Grid(grid.url, grid.token) as client:
        output = b"".join(client.submit(shell=script, mount="data").wait(60).logs()).decode()
    assert output == f"data/notes/a.txt:2:needle\n{hashlib.sha256(middle).hexdigest()}  -\nrefused\n"
    assert MB < grid.metric("warehouse", RELAYED) - before < 3 * MB


class Desk:
    """A worker of its own, and the commands that send jobs to it."""

    def __init__(self, grid, folder, sandbox, *options):
        self.grid, self.folder, self.name = grid, folder, new_name("pc")
        self.worker = grid.start_worker(self.name, "--sandbox", sandbox, "--cpus", "2", *options)
        self.home = grid.home / "extra-workers" / self.name
        self._here = ("--requirements", f'Name == "{self.name}"')

    def run(self, *options, check=True):
        return self.grid.cli("run", *self._here, *options, cwd=self.folder, check=check)

    def submit(self, *options):
        return self.grid.cli("submit", *self._here, *options, cwd=self.folder).stdout.strip()

    def job(self, application):
        return self.grid.json("jobs", application)[0]

    def await_state(self, application, state):
        return wait_until(lambda: (job := self.job(application))["state"] == state and job, 60, f"it to be {state}")

    @contextmanager
    def attached(self, application):
        command = [IDLEGRID, "attach", application]
        with subprocess.Popen(command, env=self.grid.env, cwd="/", stdout=subprocess.PIPE, text=True) as client:
            try:
                yield client
            finally:
                client.kill()

    def processes(self):
        return psutil.Process(self.worker.pid).children(recursive=True)


@pytest.fixture(params=["none", "strict"])
def desk(request, module_grid, data):
    return Desk(module_grid, data.parent, request.param)


def contents(folder):
    found = {}
    for path in folder.rglob("*"):
        body = os.readlink(path) if path.is_symlink() else path.is_file() and file_play.digest(path.read_bytes())
        found[path.relative_to(folder)] = path.lstat().st_mode, body
    return found


@pytest.mark.slow
def test_a_writable_mount_behaves_as_a_real_folder(desk):
    seeds, play = range(4), Path(file_play.__file__)
    for seed in seeds:
        for kind in ("far", "near"):
            (desk.folder / kind / str(seed)).mkdir(parents=True)
    script = "PATH=/usr/bin python3 file_play.py far/{index} {index} 400"
    far = desk.run("--mount", "far:rw", "-i", play, "--array", f"0-{seeds[-1]}", "--shell", script).stdout
    near = "".join(
        subprocess.check_output([sys.executable, play, f"near/{seed}", str(seed), "400"], text=True) for seed in seeds
    )
    assert far.splitlines() == near.splitlines()
    assert contents(desk.folder / "far") == contents(desk.folder / "near") != {}


@pytest.mark.slow
def test_a_sweep_runs_a_mounted_program_on_mounted_files_and_appends_to_one_log(desk, data):
    for number in range(20):
        (data / f"{number}.in").write_text(f"{number}\n")
    (data / "copy").write_text('#!/bin/sh\ncat >> data/log; echo "$1"\n')
    (data / "copy").chmod(0o755)
    options = ("--mount", "data:rw", "--each-file", "data/*.in", "--stdin", "{file}")
    assert sorted(map(int, desk.run(*options, "--", "data/copy", "{stem}").stdout.split())) == list(range(20))
    assert sorted(map(int, (data / "log").read_text().split())) == list(range(20))


@pytest.mark.slow
def test_the_current_folder_can_be_the_jobs_own(desk, data):
    assert desk.run("--mount", ".:rw", "--shell", "cp data/notes/a.txt b.txt; ls").stdout == "b.txt\ndata\n"
    assert (data.parent / "b.txt").read_text() == "hay\nneedle\nhay\n"


@pytest.mark.slow
def test_a_mount_is_neither_measured_nor_collected_nor_cleaned(desk, data):
    (data / "notes/large.txt").write_bytes(bytes(20 * MB))
    before = contents(data)
    script = "cmp data/notes/large.txt <(head -c 20000000 /dev/zero); mv data moved; echo 1 > own.txt; sleep 1"
    desk.run("--mount", "data/notes:rw", "--disk", "5M", "-o", "**/*.txt", "--to", "got", "--shell", script)
    assert (os.listdir("got"), contents(data)) == (["own.txt"], before)


@pytest.mark.slow
def test_links_work_within_the_folder_and_lead_nowhere_else(desk, data):
    (secret := data.with_name("secret")).write_text("secret\n")
    links = {"near": "notes/a.txt", "whole": data / "notes/a.txt", "up": "../secret", "far": secret}
    for name, target in links.items():
        (data / name).symlink_to(target)
    script = "for name in near whole up far ../secret; do head -1 data/$name || echo no; done"
    assert desk.run("--mount", "data", "--shell", script).stdout.split() == ["hay", "hay", "no", "no", "no"]


@pytest.mark.slow
def test_a_write_that_fails_behind_the_jobs_back_fails_the_job(desk, data):
    script = "exec 3> data/log; touch data/opened; until test -e data/replaced; do sleep 0.1; done; echo lost >&3"
    with desk.attached(application := desk.submit("--mount", "data:rw", "--shell", script)):
        wait_until((data / "opened").exists)
        (data / "other").write_text("mine")
        (data / "other").replace(data / "log")
        (data / "replaced").touch()
        job = desk.await_state(application, "failed")
    assert (job["reason"], "'data/log' was not stored" in job["message"]) == ("mount", True)
    assert (data / "log").read_text() == "mine"


@pytest.mark.slow
def test_a_job_waits_for_its_client_says_why_and_goes_on(desk, data):
    script = "exec 3>> data/log; echo one >&3; until test -e data/go; do sleep 0.1; done; echo two >&3; cat data/log"
    application = desk.submit("--mount", "data:rw", "--timeout", "10m", "--shell", script)
    assert f"idlegrid attach {application}" in desk.await_state(application, "suspended")["message"]
    assert desk.grid.json("why", f"{application}_0")["reason"] == "mount"
    with desk.attached(application):
        wait_until(lambda: (data / "log").exists() and (data / "log").read_text())
        desk.await_state(application, "running")
    desk.await_state(application, "suspended")
    (data / "go").touch()
    with desk.attached(application) as client:
        assert (client.stdout.read(), client.wait()) == ("one\ntwo\n", 0)
    (attempt,) = desk.job(application)["attempts"]
    assert attempt["suspended_seconds"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("command", [["cat", "data/notes/a.txt"], ["data/program"]])
def test_a_waiting_job_can_be_cancelled_and_evicted(desk, command):
    cancelled, evicted = (desk.submit("--mount", "data", "--", *command) for _ in range(2))
    desk.await_state(cancelled, "suspended")
    desk.await_state(evicted, "suspended")
    desk.grid.cli("cancel", cancelled)
    wait_until(lambda: desk.job(cancelled)["attempts"][0]["ended"])
    desk.grid.cli("worker", "pause", "--dir", desk.home)
    assert desk.await_state(evicted, "queued")["attempts"][0]["outcome"] == "evicted"
    assert not [each for each in desk.processes() if command_of(each) == command]
    assert "taking no jobs" not in desk.grid.log(desk.name)
    desk.grid.cli("cancel", evicted)


@pytest.mark.slow
def test_the_other_threads_of_a_waiting_job_stand_still(desk):
    ticking = "threading.Thread(target=lambda: [time.sleep(0.1) for _ in range(9999)]).start()"
    command = ["/usr/bin/python3", "-c", f"import os, threading, time; {ticking}; os.stat('data/notes')"]
    desk.await_state(application := desk.submit("--mount", "data", "--", *command), "suspended")
    (job,) = [each for each in desk.processes() if command_of(each) == command]
    (other,) = [thread.id for thread in job.threads() if thread.id != job.pid]
    wait_until(lambda: "T (stopped)" in Path(f"/proc/{job.pid}/task/{other}/status").read_text())
    desk.grid.cli("cancel", application)


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["agent", "runner", "all"])
def test_whatever_is_killed_the_folder_is_whole_and_nothing_stays(desk, data, victim):
    script = "touch data/begun; while :; do cat data/notes/a.txt > /dev/null; sleep 0.05; done"
    with desk.attached(application := desk.submit("--mount", "data:rw", "--shell", script)):
        wait_until((data / "begun").exists)
        before, processes = contents(data), desk.processes()
        assert "idlegrid" not in [each.device for each in psutil.disk_partitions(all=True)]
        runners = [each for each in processes if "idlegrid_worker.runner" in " ".join(command_of(each))]
        agent = psutil.Process(desk.worker.pid)
        for process in {"agent": [agent], "runner": runners, "all": [agent, *processes]}[victim]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if victim == "runner":
            wait_until(lambda: desk.job(application)["attempts"][0]["outcome"] == "lost")
            desk.worker.kill()
        desk.worker.wait()
        desk.grid.cli("cancel", application)
    wait_until(lambda: not any(map(is_living, processes)))
    desk.grid.start_worker(desk.name)
    wait_until(lambda: not os.listdir(desk.home / "slots") and not list(desk.home.glob("spool/*.mount-*")))
    assert contents(data) == before


@pytest.mark.slow
def test_a_copy_survives_the_loss_of_each_warehouse(make_grid, data):
    grid = make_grid(scale={"warehouse": 2})
    (data / "source").write_bytes(source := random.Random(2).randbytes(3 * MB))
    script = """
        for n in $(seq 0 29); do dd if=data/source bs=100000 skip=$n count=1 status=none; sleep 0.3; done >> data/copy
    """
    with Grid(grid.url, grid.token) as client:
        application = client.submit(shell=script, mount="data:rw")
        for name, size in (("warehouse", MB // 2), ("warehouse-2", MB)):
            wait_until(lambda size=size: (data / "copy").exists() and (data / "copy").stat().st_size > size, 60)
            os.kill(grid.pid(name), signal.SIGKILL)
        assert application.wait(120).state == "succeeded"
    assert (data / "copy").read_bytes() == source


@pytest.mark.slow
def test_python_serves_again_for_a_retry_and_from_a_receipt(module_grid, data):
    with Grid(module_grid.url, module_grid.token) as client:
        failed = client.submit(["cat", "data/later"], mount=data).wait(60)
        (data / "later").write_text("there")
        failed.retry()
        assert (failed.wait(60).state, b"".join(failed.logs())) == ("succeeded", b"there")
        left = client.submit(shell="until test -e data/go; do sleep 0.1; done", mount=data)
    (data / "go").touch()
    with Grid(module_grid.url, module_grid.token) as client:
        wait_until(lambda: client.application(left.id).why().reason == "mount")
        assert (again := client.application(left.id)).serve_mounts() == [data]
        assert again.wait(60).state == "succeeded"


@pytest.mark.slow
def test_cutting_an_open_file_spares_one_that_has_taken_its_name(module_grid, data):
    program = """if True:
        import os, time
        file = open("data/log", "wb"); open("data/opened", "w").close()
        while not os.path.exists("data/replaced"): time.sleep(0.1)
        file.truncate(0)
    """
    with Grid(module_grid.url, module_grid.token) as client:
        application = client.submit(["/usr/bin/python3", "-c", program], mount="data:rw")
        wait_until((data / "opened").exists, 60)
        (data / "other").write_text("mine")
        (data / "other").replace(data / "log")
        (data / "replaced").touch()
        assert (application.wait(60).state, (data / "log").read_text()) == ("failed", "mine")


@pytest.mark.slow
def test_emptying_an_empty_file_makes_it_newer(module_grid, data):
    (data / "stamp").touch()
    os.utime(data / "stamp", (1, 1))
    module_grid.cli("run", "--mount", "data:rw", "--shell", ": > data/stamp", cwd=data.parent)
    assert (data / "stamp").stat().st_mtime > 1


@pytest.mark.slow
def test_an_attempt_that_was_given_up_cannot_write_over_the_next(make_grid, data):
    grid = make_grid(workers=0)
    first = grid.start_worker("first")
    script = """
        trap '' TERM; touch data/begun-$IDLEGRID_ATTEMPT
        if test $IDLEGRID_ATTEMPT = 1; then while :; do echo stale > data/result; sleep 0.1; done; fi
        echo fresh > data/result; touch data/written; sleep 600
    """
    with Grid(grid.url, grid.token) as client:
        client.submit(shell=script, mount="data:rw")
        wait_until((data / "result").exists, 60)
        processes = [each for each in psutil.Process(first.pid).children(True) if "stale" in " ".join(command_of(each))]
        first.send_signal(signal.SIGSTOP)
        grid.start_worker("second")
        wait_until((data / "written").exists, 90)
        first.send_signal(signal.SIGCONT)
        wait_until(lambda: not any(map(is_living, processes)), 60)
    assert processes and (data / "result").read_text() == "fresh\n"


@pytest.mark.slow
def test_a_client_that_returns_does_not_wake_a_job_that_the_machines_owner_has_suspended(module_grid, data, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text(
        "base: dedicated\nSUSPEND: ActivityTimer >= 5 && RunningJobs > 0\nCONTINUE: false\n"
    )
    desk = Desk(module_grid, data.parent, "none", "--policy", policy)
    application = desk.submit("--mount", "data:rw", "--shell", "until test -e data/go; do sleep 0.1; done")
    wait_until(lambda: module_grid.json("why", f"{application}_0")["reason"] == "mount", 60)
    wait_until(lambda: [each for each in module_grid.json("workers") if each["state"] == "owner"], 60)
    (data / "go").touch()
    with desk.attached(application):
        wait_until(lambda: module_grid.json("why", f"{application}_0")["reason"] == "suspended", 60)
        assert desk.job(application)["state"] == "suspended"
        module_grid.cli("worker", "pause", "--dir", desk.home)
        assert desk.await_state(application, "queued")["attempts"][0]["outcome"] == "evicted"
    module_grid.cli("cancel", application)


@pytest.mark.slow
def test_a_signed_job_uses_its_mount_under_tls(make_grid, data):
    grid = make_grid(listen="0.0.0.0", advertise="localhost")
    assert grid.url.startswith("https:")
    done = grid.cli(
        "run", "--sign", "--json", "--mount", "data:rw", "--", "cp", "data/notes/a.txt", "data/b", cwd=data.parent
    )
    assert (data / "b").read_text() == "hay\nneedle\nhay\n"
    assert grid.cli("verify", json.loads(done.stdout)["id"]).stdout.endswith("verified\n")
