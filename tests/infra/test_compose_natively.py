"""Two replicas of everything in docker-compose.yml, behind the real proxy with its real configuration."""

import asyncio
import hashlib
import os
import random
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing, contextmanager

import aio_pika
import psutil
import pymongo
import pytest
import urllib3

from idlegrid_api.queues.broker import Broker
from idlegrid_local.server_certificates import ServerCertificates
from idlegrid_local.services import SERVICES
from idlegrid_model.addresses import WORKER_SOCKET_PATH
from idlegrid_model.errors import InvalidError, UnavailableError
from idlegrid_runtime.brokers import Brokers
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.dialling import dial
from idlegrid_runtime.settings import Settings
from idlegrid_runtime.store import Store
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


def test_the_doctor_is_content(client):
    wait_until(lambda: client.cli("doctor", check=False).returncode == 0, 60, "the doctor")
    assert "1 node, and no alarm" in client.cli("doctor").stdout


def test_a_replay_sends_back_only_what_a_queues_own_reader_has_parked(compose, client):
    async def publish(service, exchange, key, **properties):
        async with await aio_pika.connect(compose.environment(service)["IDLEGRID_AMQP_URL"]) as connection:
            target = await (await connection.channel()).get_exchange(exchange, ensure=False)
            await target.publish(aio_pika.Message(b"{", type="Tick", user_id=f"idlegrid-{service}", **properties), key)

    def parked(count):
        wait_until(lambda: len(client.json("queues", "peek", "parked")) == count)
        return sorted(each["cause"].split(":")[0] for each in client.json("queues", "peek", "parked"))

    asyncio.run(publish("scheduler", "idlegrid", "kept.partition.1", headers={"version": 1}))
    asyncio.run(publish("warehouse", "idlegrid.dead", "kept.parked", headers={"parked-queue": "idlegrid.partition.1"}))
    for parker in ("idlegrid-warehouse", "an unknown user"):
        genuine, forged = parked(2)
        assert (genuine, forged.startswith(f"it was parked by {parker},")) == ("InvalidError", True)
        replayed = client.json("queues", "replay", "parked")
        assert (replayed["messages"], replayed["kept"]) == (1, 1)
    parked(2)
    assert client.json("queues", "purge", "parked", "--yes")["messages"] == 2


def test_the_servers_speak_only_tls(compose):
    pids = [compose.supervision.running()[name].pid for name in ("rabbitmq", "mongodb")]
    ports = {each.laddr.port for pid in pids for each in psutil.Process(pid).net_connections() if not each.raddr}
    broker = compose.rabbitmq
    assert ports == {broker.port, broker.management_port, broker.distribution_port, compose.mongodb.port}
    env = compose.environment("coordinator")
    with pytest.raises(UnavailableError):
        asyncio.run(dial_once(env["IDLEGRID_AMQP_URL"].replace("amqps:", "amqp:")))
    with pytest.raises(urllib3.exceptions.ProtocolError):
        urllib3.request("GET", broker.management_url().replace("https:", "http:"), retries=False)
    with (
        pymongo.MongoClient(env["IDLEGRID_MONGO_URL"].partition("&tls")[0], serverSelectionTimeoutMS=300) as plain,
        pytest.raises(pymongo.errors.ServerSelectionTimeoutError),
    ):
        plain.admin.command("ping")


async def dial_once(url):
    async with AsyncExitStack() as stack:
        await dial(stack, Brokers.parse(url), "test")


async def test_a_service_refuses_servers_that_another_authority_vouches_for(compose, tmp_path):
    (other := ServerCertificates(tmp_path)).provide()
    own = str(compose.rabbitmq.certificates.authority)
    given = compose.environment("coordinator") | compose.environment("api")
    await dial_once(given["IDLEGRID_AMQP_URL"])
    env = {name: value.replace(own, str(other.authority)) for name, value in given.items()}
    with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
        await dial_once(env["IDLEGRID_AMQP_URL"])
    with pytest.raises(UnavailableError, match="not from the authority"):
        await Broker(Settings(env)).manage("nodes", list)
    store = Store.from_settings(Settings(env), "coordinator")
    with closing(store), pytest.raises(UnavailableError, match="not from the authority"):
        await store.read_stamp()
    other.authority.unlink()
    with pytest.raises(InvalidError, match="cafile in IDLEGRID_AMQP_URL"):
        Bus(env["IDLEGRID_AMQP_URL"], "api")
    with pytest.raises(InvalidError, match="IDLEGRID_MONGO_URL"):
        Store.from_settings(Settings(env), "coordinator")


def test_a_service_backs_itself_up_as_its_own_user(compose, client, tmp_path):
    client.env |= compose.environment("coordinator")
    assert client.json("backup", "--service", "coordinator", tmp_path / "backup")["files"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("gateways", [[], ["worker-gateway.1", "worker-gateway.2"]], ids=["alone", "with its gateway"])
def test_a_lost_workers_job_runs_again_by_a_dead_letter(compose, client, tmp_path, gateways):
    script = f"[ $IDLEGRID_ATTEMPT = 2 ] || {{ touch {tmp_path}/started; sleep 600; }}"
    application = client.json("submit", "--shell", script)["id"]
    wait_until((tmp_path / "started").exists, 60)
    kill(compose, *gateways, "worker.1", "worker.2")
    client.cli("wait", application, "--timeout", "120s")
    assert [each["outcome"] for each in client.json("jobs", application)[0]["attempts"]] == ["lost", "succeeded"]
    services = [spec.name for spec in compose.supervision.plan() if spec.service in SERVICES]
    assert [name for name in services if "may not send" in compose.supervision.roster.log(name).read_text()] == []


@pytest.mark.slow
def test_a_wiped_broker_gets_its_users_and_queues_back(compose, client):
    # It has never been marked as settled, and so starts afresh.
    (witness := compose.rabbitmq.folder / "data" / "witness").touch()
    kill(compose, "rabbitmq")
    wait_until(lambda: not witness.exists(), 60)
    compose.supervision.wait(compose.obstacle, timeout=120)
    assert client.cli("run", "--", "echo", "again").stdout == "again\n"


def kill(compose, *names):
    for pid in [compose.supervision.running()[name].pid for name in names]:
        os.kill(pid, signal.SIGKILL)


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
