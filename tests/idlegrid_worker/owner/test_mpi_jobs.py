"""The owner comes before MPI jobs, and before their port."""

import json
import subprocess

import pytest

from idlegrid_model.gangs import Gang, Member
from idlegrid_model.protocol import Listen, Terms
from tests.idlegrid_worker.owner.test_desktop import start, start_job, watching
from tests.idlegrid_worker.peers.test_peers import HERE, open_ports
from tests.idlegrid_worker.scripted_grid import WORKER

pytestmark = pytest.mark.slow


async def test_input_evicts_an_mpi_job_suspends_the_other_and_closes_the_port(scripted, display, policy_file):
    await start(scripted, policy_file(*watching(display), "network: yes", "resume_after: 1m"), "--mpi-address", HERE)
    plain, _ = await start_job(scripted)
    [gang] = await scripted.assign("echo up; sleep 600", ranks=1, gang=Gang(b"secret", (Member("pc", 1),), 0))
    await scripted.send(Listen())
    await scripted.until(lambda: scripted.capacity.reach and any(scripted.warehouse.logs.values()))
    status = subprocess.check_output([*WORKER, "status", "--dir", scripted.worker_folder, "--json"])
    assert {json.loads(status)["port"]} == open_ports(scripted.worker.pid)

    display.input("key", "a")
    ended = await scripted.result(gang)
    assert (ended.outcome, ended.reason) == ("evicted", "owner-returned")
    await scripted.until(lambda: plain in scripted.standings and not open_ports(scripted.worker.pid))
    assert (scripted.standings[plain].suspended, gang in scripted.standings) == (True, False)


async def test_a_policy_without_the_network_opens_no_port(scripted, policy_file):
    await start(scripted, policy_file("base: dedicated", "network: no"), "--sandbox", "auto", "--mpi-address", HERE)
    await scripted.send(Listen())
    await scripted.send(Terms(disk=1 << 30))
    await scripted.until(lambda: scripted.capacity.terms)
    assert (scripted.capacity.reach, open_ports(scripted.worker.pid)) == (None, set())
