"""A flock's bridge between two whole grids. The home has no worker."""

import os

import psutil
import pytest
import urllib3

from idlegrid_model.limits import MIB
from tests.support.grid import new_name
from tests.support.pairs import GUEST_USER, add_lender, client
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

PATIENCE = 120


@pytest.fixture
def home(pair):
    add_lender(pair.host, new_name("lender"))
    with client(pair.home) as grid:
        yield grid
        wait_until(lambda: not visits(pair), PATIENCE, "the host to have no visit left")


def visits(pair):
    with client(pair.home) as grid:
        query = {"home": grid.info().id, "bridge": "away"}
    headers = {"Authorization": f"Bearer {pair.token}"}
    return urllib3.request("GET", f"{pair.host.url}/api/v1/visits", fields=query, headers=headers).json()["visits"]


def until(path):
    return f"until [ -e {path} ]; do sleep 0.1; done"


def test_a_shared_input_crosses_once_for_many_visits_and_large_outputs_come_back(pair, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "big").write_bytes(content := os.urandom(8 * MIB))
    before = pair.link.uploaded
    shell = "head -c {index}000000 big > out{index}; head -c 9000 big"
    for _ in range(2):
        sweep = home.submit(shell=shell, array=range(1, 6), inputs=["big"], outputs=["out{index}"])
        assert sweep.wait(PATIENCE).state == "succeeded"
    assert len(content) < pair.link.uploaded - before < 1.1 * len(content)
    assert [path.read_bytes() for path in sorted(sweep.fetch())] == [content[: n * 10**6] for n in range(1, 6)]
    assert {job.stdout() for job in sweep.jobs()} == {content[:9000]}


def test_killing_the_bridge_restarts_no_job_and_its_successor_brings_logs_and_files_home(pair, home, tmp_path):
    starts, killed, seen = tmp_path / "starts", tmp_path / "killed", tmp_path / "seen"
    shell = f"echo >> {starts}; echo before; {until(killed)}; echo after; {until(seen)}; echo made > out"
    (job,) = (application := home.submit(shell=shell, outputs=["out"], sign=True)).jobs()
    wait_until(lambda: job.refresh().state == "running" and job.stdout() == b"before\n", PATIENCE)
    (bridge,) = psutil.Process(pair.home.pid("worker-gateway")).children()
    bridge.kill()
    killed.touch()
    wait_until(lambda: job.refresh().stdout() == b"before\nafter\n", PATIENCE)
    seen.touch()
    assert application.wait(PATIENCE).state == "succeeded"
    assert starts.read_text() == "\n" and job.refresh().attempts[-1].number == 1
    assert [path.read_text() for path in application.fetch(tmp_path / "fetched")] == ["made\n"]
    assert application.verify(tmp_path / "fetched").ok


def test_removing_the_flock_brings_a_job_home_with_its_checkpoint_which_then_crosses_again(pair, home):
    shell = "if [ -e state ]; then cat state; else echo saved > new; mv new state; sleep 600; fi"
    (job,) = (application := home.submit(shell=shell, checkpoint="state", checkpoint_every=0.5)).jobs()
    wait_until(lambda: job.refresh().checkpoint, PATIENCE)
    home.flocks.remove("away")
    wait_until(lambda: job.refresh().state == "queued" and not visits(pair), PATIENCE)
    wait_until(
        lambda: (
            pair.home.cli("flock", "add", "away", pair.link.url, "--token", pair.token, check=False).returncode == 0
        ),
        PATIENCE,
    )
    assert application.wait(PATIENCE).state == "succeeded"
    assert [attempt.outcome for attempt in job.refresh().attempts] == ["evicted", "succeeded"]
    assert job.stdout(2) == b"saved\n"


def test_a_job_over_the_hosts_quota_waits_at_home_and_says_why(pair, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "big").write_bytes(os.urandom(2 * MIB))
    pair.host.cli("user", "set", GUEST_USER, "--max-stored", "1M")
    application = home.submit(["true"], inputs=["big"])
    wait_until(lambda: "quota" in application.why().message, PATIENCE)
    pair.host.cli("user", "set", GUEST_USER, "--max-stored", "1G")
    assert application.wait(PATIENCE).state == "succeeded"
    assert [len(job.attempts) for job in application.jobs()] == [1]
