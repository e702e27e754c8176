"""Bytes arrive whole and as they were, whatever they are and whatever happens on the way."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import urllib3

from idlegrid_model.limits import MIB
from tests.faults.scene import PATIENCE, outcomes
from tests.support.grid import IDLEGRID
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

ODD = ["two words", "it's", 'say "hi"', "$HOME", "`id`; #", "-rf", "--help", "déjà vu", "e\u0301", "back\\slash"]


def peak_memory(pid):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024


def files_over(size, folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.stat().st_size > size]


def test_odd_names_and_values_arrive_as_typed(scene, tmp_path):
    scene.start_worker("literal")
    contents = {name: name.encode() for name in ODD} | {"empty": b""}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    arguments = [*ODD, "", "x y'" * 25_000]
    program = (
        "import json, os, shutil, sys; names = os.listdir()\n"
        "for name in filter(os.path.isfile, names): shutil.copy(name, name + ' out')\n"
        "json.dump([sys.argv[1:], os.environ['ODD']], sys.stdout)"
    )
    files = [option for name in contents for option in ("-i", name, "-o", f"{name} out")]
    command = [sys.executable, "-c", program, *arguments]
    done = scene.cli("run", *files, "-e", f"ODD={'='.join(ODD)}", "--", *command, cwd=tmp_path)
    assert json.loads(done.stdout) == [arguments, "=".join(ODD)]
    assert {name: (tmp_path / f"{name} out").read_bytes() for name in contents} == contents

    (tmp_path / "lines").write_text("\n".join(ODD))
    script = """printf '%s\\n' {line} "{line}" '{line}'"""
    done = scene.cli("run", "--each-line", "lines", "--shell", script, cwd=tmp_path)
    assert done.stdout.splitlines() == [value for value in ODD for _ in range(3)]


def test_a_worker_that_dies_halfway_through_an_upload_leaves_no_short_file(scene, tmp_path):
    data = os.urandom(32 * MIB)
    sha256 = hashlib.sha256(data).hexdigest()
    (tmp_path / "source").write_bytes(data)
    relay = scene.relay()
    relay.upload_limit = len(data) // 2
    doomed = scene.start_worker("doomed", through=relay)
    application = scene.client.submit(shell=f"cp {tmp_path}/source out", outputs="out")
    wait_until(lambda: relay.uploaded >= relay.upload_limit, PATIENCE)
    doomed.kill()
    relay.block()
    wait_until(lambda: outcomes(application) == [[("doomed", "lost")]], PATIENCE)

    assert files_over(len(data) // 4, scene.grid.local.folder), "the warehouse got no part of it"
    assert download_status(scene, sha256) == 404
    assert scene.cli("fetch", application.id, cwd=tmp_path, check=False).returncode == 1
    assert not (tmp_path / "out").exists()

    scene.start_worker("heir")
    application.wait(PATIENCE).fetch(tmp_path)
    assert hashlib.sha256((tmp_path / "out").read_bytes()).hexdigest() == sha256
    assert download_status(scene, sha256) == 200


def download_status(scene, sha256):
    answer = scene.rest.request("POST", "/files/downloads", json={"hashes": [sha256]})
    return urllib3.request("GET", answer.json()["urls"][sha256]).status if answer.status == 200 else answer.status


def test_the_line_of_a_lost_a_timed_out_and_a_cancelled_attempt_can_each_be_read(scene):
    first = scene.start_worker("first")
    script = 'echo "out $IDLEGRID_ATTEMPT"; echo "err $IDLEGRID_ATTEMPT" >&2; sleep 600'
    application = scene.client.submit(shell=script)
    [job] = application.jobs()

    def wait_for_lines(attempt):
        lines = (b"out %d\n" % attempt, b"err %d\n" % attempt)
        wait_until(lambda: (job.refresh().stdout(), job.stderr()) == lines, PATIENCE)

    wait_for_lines(1)
    first.kill()
    scene.start_worker("second")
    wait_for_lines(2)
    application.cancel()
    wait_until(lambda: job.refresh().attempts[1].stdout is not None, PATIENCE)
    application.retry(timeout="2s")
    application.wait(PATIENCE)

    assert [each.reason for each in job.refresh().attempts] == ["worker-lost", "cancelled", "timeout"]
    for attempt in (1, 2, 3):
        assert scene.cli("logs", job.id, "--attempt", attempt).stdout == f"out {attempt}\n"
        assert job.stderr(attempt) == b"err %d\n" % attempt


@pytest.mark.parametrize("size", [1000, 2 * MIB], ids=["copied", "linked"])
def test_the_next_job_sees_the_original_of_an_input_that_was_changed_or_has_rotted(scene, tmp_path, size):
    name = f"keeper-{size}"
    worker = scene.start_worker(name)
    (tmp_path / "in").write_bytes(data := os.urandom(size))

    def run(script):
        [job] = scene.client.submit(shell=script, inputs=tmp_path / "in").wait(PATIENCE).jobs()
        assert job.state == "succeeded"
        return job.stdout().split()[0].decode()

    def rot(keeping_time):
        [cached] = files_over(size - 1, scene.folder_of(name) / "cache")
        was = cached.stat()
        cached.chmod(0o600)
        with cached.open("r+b") as file:
            file.write(b"rot")
        cached.chmod(was.st_mode)
        if keeping_time:
            os.utime(cached, ns=(was.st_atime_ns, was.st_mtime_ns))

    original = hashlib.sha256(data).hexdigest()
    assert run("chmod u+w in; printf changed | dd of=in conv=notrunc status=none; sha256sum in") != original
    assert run("sha256sum in") == original
    rot(keeping_time=False)
    assert run("sha256sum in") == original
    rot(keeping_time=True)
    worker.terminate()
    worker.wait()
    scene.start_worker(name)
    assert run("sha256sum in") == original


@pytest.mark.timeout(900)
def test_2_gb_of_binary_stdout_come_back_and_no_process_grows(scene):
    blocks, filling = 2048, bytes(range(256)) * (MIB // 256)
    program = (
        "import sys; filling = bytes(range(256)) * 4096\n"
        f"for n in range({blocks}): sys.stdout.buffer.write(n.to_bytes(4) + filling[4:])"
    )
    agent = psutil.Process(scene.start_worker("talker").pid)
    assert scene.client.submit(["seq", "100000"]).wait(PATIENCE).state == "succeeded"
    pids = [each.pid for each in (*scene.grid.local.processes(), agent, *agent.children())]
    before = {pid: peak_memory(pid) for pid in pids}
    scene.callback(lambda: [path.unlink() for path in files_over(1024 * MIB, scene.grid.home)])

    application = scene.client.submit([sys.executable, "-c", program])
    assert application.wait().state == "succeeded"
    with subprocess.Popen([IDLEGRID, "logs", application.id], env=scene.env, stdout=subprocess.PIPE) as client:
        for number in range(blocks):
            peak_of_client = peak_memory(client.pid)
            is_right = client.stdout.read(MIB) == number.to_bytes(4) + filling[4:]
            assert is_right, f"block {number}"
        assert (client.stdout.read(), client.wait()) == (b"", 0)
    growth = {psutil.Process(pid).cmdline()[-1]: (peak_memory(pid) - peak) // MIB for pid, peak in before.items()}
    assert max(growth.values()) < 64 and peak_of_client < 128 * MIB, growth
