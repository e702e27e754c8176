"""`doctor` and the queue tools on a grid with servers of its own, while one part after another is dead or frozen."""

import os
import signal
from contextlib import contextmanager

import pytest

from idlegrid import Grid
from tests.support.grid import RunningGrid
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    with RunningGrid(tmp_path_factory.mktemp("grid")) as grid:
        grid.local.up(cpus=1)
        yield grid


@pytest.fixture
def client(broken, monkeypatch):
    monkeypatch.setenv("IDLEGRID_HOME", str(broken.home))
    with Grid(broken.url, broken.token) as client:
        wait_until(lambda: client.admin.doctor().healthy, timeout=90)
        yield client


@contextmanager
def frozen(grid, name):
    pid = grid.pid(name)
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextmanager
def dead(grid, name):
    with frozen(grid, "supervisor"):
        os.kill(grid.pid(name), signal.SIGKILL)
        wait_until(lambda: grid.pid(name) is None)
        yield


def faults(diagnosis, severity="broken"):
    return {each.part: each.message for each in reversed(diagnosis.findings) if each.severity == severity}


def test_a_sound_grid(broken, client):
    report = broken.json("doctor")
    parts = {each["part"] for each in report["findings"] if each["severity"] == "ok"}
    assert {"broker", "queues", "database", "coordinator", "scheduler", "workers", "upgrades"} <= parts
    assert broken.cli("migrate").stdout.endswith("no migration is pending\n")


@pytest.mark.parametrize("name", ["coordinator", "scheduler", "warehouse"])
def test_a_frozen_service(broken, client, name):
    with frozen(broken, name):
        done = broken.cli("doctor", "--local", check=False)
        assert client.admin.peek() == []
    assert done.returncode == 1
    assert any(line.split()[:4] == ["broken", name, "none", "answers"] for line in done.stdout.splitlines())
    assert f"{name} is frozen; its log is {broken.local.log(name)}" in done.stdout


def test_an_outage_of_the_database_is_named_and_parks_nothing(broken, client, tmp_path):
    started, go, ended = (tmp_path / name for name in ("started", "go", "ended"))
    application = client.submit(shell=f"touch {started}; until [ -e {go} ]; do sleep 0.1; done; touch {ended}")
    wait_until(started.exists)
    with dead(broken, "mongodb"):
        go.touch()
        wait_until(ended.exists)
        wait_until(lambda: "database" in faults(client.admin.doctor()))
        assert (client.admin.peek(), client.admin.replay().messages, client.admin.purge().messages) == ([], 0, 0)
    assert application.wait(90).state == "succeeded"
    assert client.admin.peek() == []
    assert "message parked" not in broken.log("coordinator") + broken.log("warehouse")


@pytest.mark.parametrize(("fault", "state"), [(frozen, "frozen"), (dead, "down")])
def test_without_the_api_it_still_names_the_process(broken, client, fault, state):
    with fault(broken, "api"):
        done = broken.cli("doctor", check=False)
    assert done.returncode == 3
    assert f"api is {state}; its log is {broken.local.log('api')}" in done.stdout


def test_a_frozen_broker_is_the_one_fault(broken, client):
    with frozen(broken, "rabbitmq"):
        diagnosis = client.admin.doctor()
    assert (diagnosis.reached, list(faults(diagnosis))) == (True, ["broker"])
    assert "rabbitmq is frozen" in faults(diagnosis, "warning")["local grid"]


def test_a_broker_with_an_alarm(broken, client):
    with (broken.local.plan().rabbitmq().folder / "rabbitmq.conf").open("a") as configuration:
        configuration.write("total_memory_available_override_value = 10MB\n")
    os.kill(broken.pid("rabbitmq"), signal.SIGTERM)
    wait_until(lambda: "has a memory alarm" in faults(client.admin.doctor()).get("broker", ""), timeout=120)
    assert list(faults(client.admin.doctor())) == ["broker"]


def test_a_grid_that_is_down(broken):
    broken.cli("down")
    done = broken.cli("doctor", "--local", check=False)
    assert (done.returncode, "`idlegrid up` starts it" in done.stdout, broken.local.is_up()) == (3, True, False)
