"""A network that loses, slows and forgets. One long job runs through all of these tests."""

import os
import time

import pytest

from idlegrid import Grid
from idlegrid_model.limits import MIB
from idlegrid_model.timing import HEARTBEAT, SHORT_GRACE, SILENCE
from tests.faults.scene import PATIENCE, Scene, let_pass, outcomes
from tests.idlegrid.proxy import running_proxy
from tests.support.ledger import Ledger
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

CONSUMER_TIMEOUT = 5


@pytest.fixture(scope="module", autouse=True)
def long_job(servers, stage, tmp_path_factory):
    policy = {"pattern": "", "apply-to": "queues", "definition": {"consumer-timeout": CONSUMER_TIMEOUT * 1000}}
    servers.manage("PUT", f"policies/{stage.backends.vhost}/impatient", policy)
    ledger = Ledger(tmp_path_factory.mktemp("long"))
    with Scene(stage) as scene:
        scene.start_worker("steady")
        application = scene.client.submit(shell=ledger.script.replace("sleep 0.1", "sleep 1"))
        ledger.wait_for_starts(1, PATIENCE)
        began, leases = time.monotonic(), leases_taken(stage)
        scene.start_worker("idle")
        scene.wait_for_workers("busy", "idle")
        yield application, ledger, began, leases


def leases_taken(grid):
    return grid.log("worker-gateway").count("lease taken")


@pytest.mark.parametrize("frame", [b'"Assignment"', b'"ended"', b'"Acknowledgement"'], ids=bytes.decode)
def test_a_job_ends_once_though_a_frame_is_dropped(scene, ledger, frame):
    relay = scene.relay()
    relay.drop_once(frame)
    scene.start_worker("pc", through=relay)
    ledger.let_end()
    application = scene.client.submit(shell=ledger.script).wait(PATIENCE)
    wait_until(lambda: relay.dropped)
    assert scene.client.submit(["true"]).wait(PATIENCE).state == "succeeded"
    assert (outcomes(application), ledger.starts()) == ([[("pc", "succeeded")]], [(0, "pc")])


def test_a_job_ends_once_though_the_answer_to_its_submit_is_dropped(scene, ledger):
    scene.start_worker("pc")
    ledger.let_end()
    with running_proxy() as proxy, Grid(proxy.url, scene.token) as client:
        proxy.port_of_grid = int(scene.grid.url.rpartition(":")[2])
        proxy.once("POST", "/applications", after=lambda exchange: setattr(exchange, "cut_at", -1))
        id = client.submit(shell=ledger.script).id
        assert [each.status < 300 for each in proxy.matching("POST", "/applications")] == [True, True]
    assert [(each.id, each.wait(PATIENCE).state) for each in scene.client.applications()] == [(id, "succeeded")]
    assert ledger.starts() == [(0, "pc")]


def test_a_worker_redials_when_a_firewall_forgets_its_connection(scene, ledger):
    relay = scene.relay()
    scene.start_worker("behind", through=relay)
    application = scene.client.submit(shell=ledger.script)
    ledger.wait_for_starts(1, PATIENCE)
    dials = relay.dials
    relay.forget_connections()
    ledger.let_end()
    assert application.wait(PATIENCE).state == "succeeded"
    assert relay.dials > dials and "silent" in scene.grid.log("behind")
    assert (outcomes(application), ledger.starts()) == ([[("behind", "succeeded")]], [(0, "behind")])


def test_a_worker_is_not_taken_for_dead_while_it_handles_100_000_files_and_an_input_crawls_in(scene, tmp_path):
    relay = scene.relay()
    relay.download_rate = MIB / 8
    scene.start_worker("burdened", "--cpus", "2", through=relay)
    (tmp_path / "large").write_bytes(os.urandom(64 * MIB))
    reader = scene.client.submit(["wc", "-c", "large"], inputs=tmp_path / "large")
    wait_until(lambda: next(reader.jobs()).state == "running", PATIENCE)
    began, dials = time.monotonic(), relay.dials

    writer = scene.client.submit(shell="mkdir -p many; cd many; seq 100000 | xargs touch", outputs="many")
    assert writer.wait(2 * PATIENCE).state == "succeeded"
    let_pass(SILENCE + 2 * SHORT_GRACE, since=began)
    assert next(reader.jobs()).state == "running"
    relay.download_rate = float("inf")

    assert next(reader.wait(PATIENCE).jobs()).stdout() == b"%d large\n" % (64 * MIB)
    assert len(next(writer.jobs()).attempts[0].outputs) == 100_000
    assert outcomes(reader) == outcomes(writer) == [[("burdened", "succeeded")]]
    assert relay.dials == dials


def test_a_job_that_outlasts_leases_and_the_brokers_timeout_runs_once_beside_an_idle_worker(stage, long_job):
    """The broker applies its timeout once a minute, and then takes the gateway's lease away.

    The silence of 15 s and the long grace of 30 s are fixed, so the job lasts only 6 and 3 times those.
    """
    application, ledger, began, leases = long_job
    let_pass(20 * max(CONSUMER_TIMEOUT, SHORT_GRACE, HEARTBEAT), since=began)
    wait_until(lambda: leases_taken(stage) >= leases + 2, PATIENCE, "the broker to end two leases")
    ledger.let_end()
    assert application.wait(PATIENCE).state == "succeeded"
    assert (outcomes(application), ledger.starts()) == ([[("steady", "succeeded")]], [(0, "steady")])
