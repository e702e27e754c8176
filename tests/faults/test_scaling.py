"""Replicas that come and go, and services that are asked to stop."""

import hashlib
import http.client
import json
import os
import random
import signal
import time
from urllib.parse import urlsplit

import pytest
import urllib3

from idlegrid_local import retiring
from idlegrid_local.ports import accepts
from tests.support.load import Load
from tests.support.rest import Rest
from tests.support.waiting import wait_until

STATELESS = ("api", "coordinator", "scheduler", "worker-gateway")


@pytest.mark.slow
def test_replicas_come_and_go_under_load_and_nothing_else_restarts(make_grid, ledger, tmp_path):
    grid = make_grid(cpus=3)
    before, info = grid.pids(), grid.json("info")
    app = Rest(grid.url, grid.token).submit(shell=ledger.script)
    ledger.wait_for_starts(1)
    with Load(grid, tmp_path).running() as load:
        counts = grid.json("scale", *(f"{service}=2" for service in STATELESS))
        assert counts == dict.fromkeys(STATELESS, 2) | {"warehouse": 1, "worker": 1}
        for process in grid.json("ps"):
            if process["service"] in STATELESS:
                assert urllib3.request("GET", f"{process['url']}/readyz").json() == {"service": process["service"]}
        assert grid.pids().keys() - before.keys() == {f"{service}-2" for service in STATELESS}
        assert grid.json("info") == info
        load.flows()
        grid.cli("scale", *(f"{service}=1" for service in STATELESS))
        assert grid.pids() == before
    ledger.let_end()
    grid.cli("wait", app)
    assert len(ledger.starts()) == 1
    assert load.refusals == []
    load.check_each_job_ran_once()


def begin(method, url, headers):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    connection.putrequest(method, f"{parts.path}?{parts.query}")
    for name, value in headers.items():
        connection.putheader(name, value)
    connection.endheaders()
    return connection


def terminate(grid, name):
    """Returns once the process has closed its port."""
    address = urlsplit(grid.url_of(name))
    os.kill(grid.pid(name), signal.SIGTERM)
    wait_until(lambda: not accepts(address.hostname, address.port), what=f"{name} to stop listening")


def test_sigterm_lets_an_upload_and_a_waiting_request_finish(make_grid):
    grid = make_grid(workers=0)
    rest, data = Rest(grid.url, grid.token), random.Random(1).randbytes(4 * 2**20)
    app, url = rest.submit(shell="true"), rest.upload_url(data)
    waiting = begin("GET", f"{rest.url}/applications/{app}?wait=60", rest.headers)
    upload = begin("PUT", url, {"Content-Length": len(data)})
    upload.send(data[: len(data) // 2])
    wait_until(lambda: int(urllib3.request("HEAD", url).headers["Upload-Offset"]), what="the upload to begin")
    rest.jobs(app)  # The api reads requests as they come, so it has the waiting one by now.

    terminate(grid, "warehouse")
    for offset in range(len(data) // 2, len(data), 2**18):
        time.sleep(0.1)  # A slow link, so that the upload outlasts the first moments of the drain.
        upload.send(data[offset : offset + 2**18])
    assert upload.getresponse().status == 201
    terminate(grid, "api")
    answer = waiting.getresponse()
    assert (answer.status, json.load(answer)["state"]) == (200, "active")

    grid.local.up()
    assert rest.request("GET", f"/files/{hashlib.sha256(data).hexdigest()}").data == data


@pytest.mark.slow
def test_a_warehouse_goes_only_once_it_has_handed_over_its_files(make_grid):
    grid = make_grid(cpus=None)
    before = grid.pids()
    grid.cli("scale", "worker=2", "warehouse=2")
    assert grid.pids().items() > before.items()
    app = grid.json(
        "submit", "--replicas", "1", "--array", "1-20", "-o", "n{index}", "--shell", "seq {index} > n{index}"
    )
    grid.cli("wait", app["id"])
    plan = grid.local.plan()
    files = retiring.only_copies(plan, retiring.without_last_warehouse(plan))
    assert files

    grid.cli("down")
    refused = grid.cli("scale", "warehouse=1", check=False)
    assert (refused.returncode, "warehouse-2 stays" in refused.stderr) == (2, True)
    grid.cli("up")
    assert grid.pids().keys() - before.keys() == {"local-2", "warehouse-2"}

    grid.cli("scale", "warehouse=1")
    assert "warehouse-2" not in grid.pids()
    assert all(path.exists() for path in files)
    assert [each["name"] for each in Rest(grid.url, grid.token).json("GET", "/warehouses")] == ["main"]
    grid.cli("fetch", app["id"])
    assert [len((grid.home / f"n{n}").read_text().split()) for n in range(1, 21)] == list(range(1, 21))
