"""Pages that listen on all addresses, and so are read in network namespaces."""

import json
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest

from idlegrid_security import tls
from tests.support.grid import RunningGrid
from tests.support.networks import Networks, needs_namespaces
from tests.support.operating_pages import PATIENCE, answer, at_home, named
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), needs_namespaces]

CURL_UNTRUSTED = 60


@pytest.fixture
def machines():
    """A server and a PC."""
    with Networks() as networks:
        lan = networks.lan("10.1.0.0/24")
        yield networks.machine(lan), networks.machine(lan)


@pytest.fixture
def own_grid(machines, tmp_path):
    with RunningGrid(tmp_path / "server") as grid:
        yield grid


def test_lab_managers(own_grid, machines, read, tmp_path):
    page = read("docs/lab-managers.md", at_home(own_grid.env, tmp_path))
    server, pc = machines

    def go_to(machine, home):
        page.prefix = machine.prefix
        page.type(f"IDLEGRID_HOME={tmp_path / home}")

    def trial():
        return named(answer(page, "workers"), "trial")

    go_to(server, "server")
    assert f"https://{server.addresses[0]}:" in page.run("up --listen").stderr
    page.run("token create")
    go_to(pc, "pc")
    worker = page.start("worker start")
    assert worker.stdout.readline()
    go_to(server, "server")
    assert wait_until(trial, PATIENCE)["attributes"]["WorkerGroup"] == "lab"
    assert "trial" in page.run("idlegrid workers").stdout

    go_to(pc, "pc")
    page.save("start_after", "lab.yaml")
    page.type("idlegrid worker install --dry-run --policy lab.yaml")
    assert "desktop" in page.run("worker status").stdout
    assert "paused" in page.run("worker pause").stdout
    assert "paused" not in page.run("worker resume").stdout

    go_to(server, "server")
    page.run_until("login")
    go_to(pc, "ada")
    page.run("login")
    assert answer(page, "status") == []

    go_to(server, "server")
    page.run_until("group list")
    assert {"lab", "ada", "staff"} <= set(page.run("group list").stdout.split())
    page.run_until("quota ada")
    assert "100,000" in page.run("quota ada").stdout
    assert "/console/" in page.run("console").stdout
    page.run_rest()
    assert (page.folder / "usage.csv").read_text("utf-8-sig").startswith("user,")
    assert worker.wait(PATIENCE) == 3
    go_to(pc, "ada")
    page.type("idlegrid status", status=3)


def test_tls(own_grid, machines, read, tmp_path):
    page = read("docs/tls.md", at_home(own_grid.env, tmp_path))
    server, pc = machines
    page.prefix = server.prefix
    page.run_until("curl")
    url = f"https://{server.addresses[0]}:{urlsplit(own_grid.url).port}"

    page.prefix = pc.prefix
    page.stand_ins = {"TOKEN": own_grid.token, "https://HOST:PORT": url}
    assert "version" in json.loads(page.run("curl").stdout)

    now = datetime.now(UTC)
    authority = tls.make_authority(now)
    certificate, key = tls.issue(authority, server.addresses, now)
    for name, text in {"fullchain.pem": certificate + authority.certificate, "key.pem": key}.items():
        (page.folder / name).write_text(text)
    page.prefix = server.prefix
    page.run("--tls-cert")
    page.prefix = pc.prefix
    page.type(f"curl --fail --cacert fullchain.pem {url}/healthz")
    page.type(f"curl --cacert grid.pem {url}/healthz", status=CURL_UNTRUSTED)
