"""Two replicas of everything in docker-compose.yml, behind the real proxy with its real configuration."""

import hashlib
import os
import random
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import urllib3

from idlegrid_local.services import SERVICES
from idlegrid_model.addresses import WORKER_SOCKET_PATH
from tests.infra.compose import NativeCompose
from tests.support.grid import RunningGrid
from tests.support.rest import Rest
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs all of 127.0.0.0/8 on loopback")


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    with NativeCompose(tmp_path_factory.mktemp("compose"), replicas=2).running() as running:
        yield running


@pytest.fixture
def client(compose, tmp_path):
    client = RunningGrid(tmp_path)
    client.env |= {"IDLEGRID_URL": compose.url, "IDLEGRID_TOKEN": compose.token}
    return client


def test_the_health_checks_pass_only_where_a_service_is_ready(compose):
    for name in SERVICES:
        for address in compose.addresses[name]:
            done = compose.health_check(name, address)
            assert done.returncode == 0, done.stderr
    assert compose.health_check("api", compose.addresses["worker"][0]).returncode != 0


def test_the_grid_gives_out_only_the_proxys_address_and_wants_a_token(compose, client):
    info = client.json("info")
    assert info["url"] == info["worker_url"] == compose.url
    assert urllib3.request("GET", f"{compose.url}/api/v1/workers").status == 401


def test_jobs_with_an_input_and_outputs_run_through_the_one_port(client, tmp_path):
    wait_until(lambda: [worker["state"] for worker in client.json("workers")] == ["idle"] * 2, what="both workers")
    data = random.Random(1).randbytes(12 * 2**20)
    (tmp_path / "data").write_bytes(data)
    script = "cp data copy{index}; sha256sum < data"
    done = client.cli("run", "--array", "1-4", "-i", "data", "-o", "copy{index}", "--shell", script)
    assert done.stdout == f"{hashlib.sha256(data).hexdigest()}  -\n" * 4
    assert all((tmp_path / f"copy{index}").read_bytes() == data for index in range(1, 5))


def test_output_and_events_come_through_the_proxy_while_a_job_runs(compose, client, tmp_path):
    headers = {"Authorization": f"Bearer {compose.token}"}
    script = 'echo early; until [ -e "$GO" ]; do sleep 0.05; done'
    with urllib3.request("GET", f"{compose.url}/api/v1/events", headers=headers, preload_content=False) as events:
        application = client.json("submit", "-e", f"GO={tmp_path}/go", "--shell", script)["id"]
        assert any(f'"{application}"'.encode() in chunk for chunk in events.read_chunked())
    wait_until(lambda: client.cli("logs", application).stdout == "early\n", what="the first line")
    (tmp_path / "go").touch()
    client.cli("wait", application)


@pytest.mark.parametrize("path", ["/metrics", "/%6detrics", "//metrics", "/metrics?wait=1"])
def test_metrics_do_not_come_through_the_proxy(compose, path):
    assert urllib3.request("GET", f"http://{compose.addresses['api'][0]}:8080/metrics").status == 200
    assert urllib3.request("GET", compose.url + path).status == 404


def test_the_api_sees_the_queues(client):
    consumers = {queue["name"]: queue["consumers"] for queue in client.json("queues", "list")}
    assert consumers["idlegrid.parked"] == 0


def test_each_warehouse_has_a_copy_in_its_own_volume(compose, client, tmp_path):
    client.cli("run", "-o", "twice", "--shell", "seq 5000 > twice")
    content = (tmp_path / "twice").read_bytes()
    for volume in ("warehouse", "warehouse-2"):
        files = (path for path in (compose.folder / "volumes" / volume).rglob("*") if path.is_file())
        assert any(path.stat().st_size == len(content) and path.read_bytes() == content for path in files)
    # Only a warehouse says that a URL is not signed.
    for name in ("main", "warehouse-2"):
        assert urllib3.request("GET", f"{compose.url}/warehouse/{name}/files/{'0' * 64}").status == 403


@contextmanager
def frozen(compose, *names):
    pids = [compose.supervision.running()[name].pid for name in names]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@pytest.mark.slow
def test_a_frozen_api_and_a_frozen_gateway_are_passed_over(compose):
    def statuses(path):
        # With two replicas in turn, one of these is sent to the frozen one first.
        return [urllib3.request("GET", compose.url + path, retries=False, timeout=40).status for _ in range(2)]

    with frozen(compose, "api.2", "worker-gateway.2"), ThreadPoolExecutor() as pool:
        gateway = pool.submit(statuses, WORKER_SOCKET_PATH)
        assert statuses("/readyz") == [200, 200]
        # The proxy would not send these again, so it must have remembered.
        rest = Rest(compose.url, compose.token)
        assert [rest.request("POST", "/files/uploads", json={"hashes": []}).status for _ in range(2)] == [200, 200]
        assert gateway.result() == [401, 401]


def test_the_grid_works_on_when_scaled_down_to_one_of_each(compose, client, tmp_path):
    compose.supervision.apply([spec for spec in compose.supervision.plan() if not spec.name.endswith(".2")])
    compose.supervision.wait(lambda: None, timeout=60)
    # The DNS server still names the replicas that have gone, so the proxy has to pass over them.
    (tmp_path / "words").write_text("one port\n")
    client.cli("run", "-i", "words", "-o", "loud", "--shell", "tr a-z A-Z < words > loud")
    assert (tmp_path / "loud").read_text() == "ONE PORT\n"
