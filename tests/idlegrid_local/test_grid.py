"""`up`, `ps` and `down`, as a user types them."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from msgspec import structs

from idlegrid_local.processes import birth_of
from idlegrid_local.services import SERVICES
from tests.support.grid import RunningGrid
from tests.support.processes import command_of, environment_of
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """A grid with servers of its own, first brought up by two commands at once."""
    software = tmp_path_factory.mktemp("software")
    (software / "my-tool").write_text("#!/bin/sh\necho my own tool\n")
    (software / "my-tool").chmod(0o755)
    with RunningGrid(tmp_path_factory.mktemp("a home")) as grid, ThreadPoolExecutor() as pool:
        grid.env["PATH"] += f"{os.pathsep}{software}"
        first, second = pool.map(grid.json, ["up", "up"])
        assert first == second
        yield grid


@pytest.fixture
def own(started):
    started.cli("up")
    return started


def pids(grid):
    return {process["name"]: process["pid"] for process in grid.json("ps")}


def family(grid):
    roots = [psutil.Process(pid) for pid in pids(grid).values()]
    return {member for root in roots for member in [root, *root.children(recursive=True)]}


def listening(grid):
    return {each.laddr for member in family(grid) for each in member.net_connections() if each.status == "LISTEN"}


def test_up_again_changes_nothing_and_prints_what_info_prints(own):
    before = pids(own)
    assert own.json("up") == own.json("info")
    assert own.cli("up").stdout == own.cli("info").stdout
    assert pids(own) == before


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_worker_has_the_machines_cpus_even_for_a_caller_confined_to_one(own):
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cpus)])
    try:
        assert [worker["cpus"] for worker in own.json("workers", "--local")] == [len(cpus)]
    finally:
        os.sched_setaffinity(0, cpus)


def test_ps_lists_each_process_once(own):
    services = sorted(process["service"] for process in own.json("ps"))
    assert services == sorted([*SERVICES, "worker", "rabbitmq", "mongodb", "epmd", "supervisor"])
    assert str(own.pid("api")) in own.cli("ps").stdout


def test_everything_listens_on_loopback_at_the_ports_that_were_picked(own):
    hosts, ports = zip(*listening(own), strict=True)
    assert set(hosts) <= {"127.0.0.1", "::1"}
    assert set(ports) == set(own.local.plan().settings.ports.values())


def test_secrets_lie_only_in_private_files(own):
    secrets = structs.astuple(own.local.plan().settings.secrets)
    shown = str([(command_of(member), environment_of(member)) for member in family(own)])
    shown += "".join(own.log(name) for name in pids(own))
    assert [secret for secret in secrets if secret in shown] == []
    folder = own.local.folder
    files = [folder / "settings.json", folder / "access.json", folder / "rabbitmq" / "definitions.json"]
    assert {path.stat().st_mode & 0o077 for path in [folder, *files, *(folder / "secrets").iterdir()]} == {0}


def test_each_service_is_given_only_its_own_users_on_the_servers(own):
    plan = own.local.plan()
    for name, service in SERVICES.items():
        env = plan.service(name).env
        urls = [Path(env[key]).read_text() for key in env if key.endswith(("AMQP_URL_FILE", "MONGO_URL_FILE"))]
        assert [urlsplit(url).username for url in urls] == [f"idlegrid-{name}"] * (1 + ("MONGO_URL" in service.secrets))
        assert not {urlsplit(url).password for url in urls} & set(structs.astuple(plan.settings.secrets))


def test_jobs_see_the_users_own_software(own):
    assert own.cli("run", "--", "my-tool").stdout == "my own tool\n"


def test_a_running_grid_refuses_other_servers(own, backends):
    before = pids(own)
    done = own.cli("up", "--workers", "2", "--amqp-url", backends.amqp_url, check=False)
    assert done.returncode == 2
    assert "idlegrid down" in done.stderr
    assert pids(own) == before


def test_jobs_run_again_after_every_process_was_killed(own):
    before = {name: pid for name, pid in pids(own).items() if name != "supervisor"}
    for pid in before.values():
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: all(own.pid(name) not in (None, pid) for name, pid in before.items()), what="restarts")
    assert own.cli("run", "--local", "--", "echo", "back").stdout == "back\n"


@pytest.mark.slow
def test_down_leaves_no_process_even_with_no_supervisor_and_up_finds_everything_again(own):
    url, application = own.url, own.json("submit", "--", "echo", "kept")["id"]
    own.cli("wait", application)
    everyone = {member.pid: birth_of(member.pid) for member in family(own)}
    os.kill(own.pid("supervisor"), signal.SIGKILL)
    own.cli("down")
    assert [pid for pid, birth in everyone.items() if birth and birth_of(pid) == birth] == []
    assert own.json("ps") == []

    with socket.create_server(("127.0.0.1", own.local.plan().settings.ports["api-shared"])):
        done = own.cli("up", check=False)
    assert done.returncode == 3
    assert f"another program listens on {url.removeprefix('http://')}" in done.stderr
    assert own.json("ps") == []

    assert own.json("up")["url"] == url
    assert own.cli("logs", application).stdout == "kept\n"


@pytest.mark.slow
def test_changed_options_take_effect_on_a_running_grid(make_grid):
    grid = make_grid(workers=1, cpus=1)
    before = pids(grid)
    assert not before.keys() & {"rabbitmq", "mongodb", "epmd"}

    grid.cli("up", "--workers", "2")
    assert pids(grid).items() > before.items()

    url = grid.url
    done = grid.cli("up", "--workers", "1", "--cpus", "3", "--listen", "0.0.0.0", "--json")
    assert "idlegrid worker start --join TOKEN`" in done.stderr
    assert json.loads(done.stdout)["url"] == grid.url == url.replace("http:", "https:")
    online = [(worker["name"], worker["cpus"]) for worker in grid.json("workers") if worker["name"] in pids(grid)]
    assert online == [("local-1", 3)]
    ports = grid.local.plan().settings.ports
    exposed = {address.port for address in listening(grid) if address.ip != "127.0.0.1"}
    assert exposed == {ports["api-shared"], ports["worker-gateway-shared"], ports["warehouse-public"]}
    assert grid.pid("coordinator") == before["coordinator"]


def test_a_start_that_fails_says_why_and_leaves_nothing(backends, tmp_path):
    (tmp_path / "local").mkdir()
    (tmp_path / "local" / "warehouse").write_text("a file where a folder should be")
    with RunningGrid(tmp_path) as grid:
        done = grid.cli("up", "--amqp-url", backends.amqp_url, "--mongo-url", backends.mongo_url, check=False)
        assert done.returncode == 3
        assert "warehouse ends each time" in done.stderr
        assert str(tmp_path / "local" / "warehouse") in done.stderr
        assert grid.json("ps") == []


def test_serve_names_the_variable_that_it_lacks(tmp_path):
    done = RunningGrid(tmp_path).cli("serve", "scheduler", check=False)
    assert done.returncode == 2
    assert "IDLEGRID_AMQP_URL" in done.stderr
