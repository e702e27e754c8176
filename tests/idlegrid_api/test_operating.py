"""Migrations and the limit on requests, on a grid that is given no management API."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from idlegrid import ConflictError, Grid
from idlegrid_local.ports import pick_ports
from tests.support.grid import running_grid
from tests.support.rest import Rest
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def grid(servers, tmp_path_factory):
    env = {"IDLEGRID_REQUEST_RATE": "20"}
    with running_grid(servers, tmp_path_factory.mktemp("grid"), workers=0, management_url="", env=env) as running:
        yield running


@pytest.fixture
def admin(grid):
    with Grid(grid.url, grid.token) as client:
        yield client.admin


@contextmanager
def archivist(grid, **env):
    env |= {
        "IDLEGRID_AMQP_URL": grid.backends.amqp_url,
        "IDLEGRID_MONGO_URL": grid.backends.mongo_url,
        "IDLEGRID_DATABASE": grid.backends.database,
        "IDLEGRID_LISTEN": f"127.0.0.1:{pick_ports(['it'])['it']}",
    }
    with subprocess.Popen([sys.executable, Path(__file__).with_name("archivist.py")], env=grid.env | env) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.mark.slow
def test_a_migration_waits_for_the_operator_and_for_the_older_version_to_go(grid, admin, servers):
    def archive():
        return next(((each.format, each.pending) for each in admin.migrations().stores if "archiv" in each.name), None)

    def applied():
        return [each["step"] for each in servers.mongo[f"{grid.backends.database}_archive"].steps.find()]

    with archivist(grid, FIRST="") as old:
        wait_until(lambda: archive() == (1, []), timeout=60)
        assert grid.cli("migrate").stdout.endswith("no migration is pending\n")
        with archivist(grid):
            wait_until(lambda: archive() == (2, ["drop a field"]), timeout=60)
            with pytest.raises(ConflictError, match=r"older version.*archivist.*0\.0\.1"):
                admin.migrate()
            old.terminate()
            wait_until(lambda: admin.migrations().refusal is None)
            unasked = grid.cli("migrate", check=False)
            assert (unasked.returncode, "drop a field" in unasked.stdout, applied()) == (2, True, ["add a field"])
            assert grid.cli("migrate", "--yes").stdout.endswith("migrated the archive to format 3\n")
            assert (archive(), applied(), admin.migrate()) == ((3, []), ["add a field", "drop a field"], [])


def test_without_a_management_api_or_a_worker(grid, admin):
    assert {"idlegrid.partition.16", "idlegrid.warehouse.main", "idlegrid.parked"} <= {q.name for q in admin.queues()}
    done = grid.cli("doctor", check=False)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 1
    assert "warning broker its alarms and nodes are not checked: IDLEGRID_MANAGEMENT_URL is not set" in lines
    assert [line for line in lines if line.startswith("broken")] == [
        "broken workers none is connected, so no queued job starts"
    ]


def test_one_users_requests_are_limited_and_no_others(grid):
    rest = Rest(grid.url, grid.token)
    ann, bob = rest.as_new("user", "ann"), rest.as_new("user", "bob")
    answers = (ann.request("GET", "/info", retries=False) for _ in range(10_000))
    number, refused = next((number, answer) for number, answer in enumerate(answers) if answer.status != 200)
    assert (number >= 200, refused.status, refused.headers["Retry-After"]) == (True, 429, "1")
    assert "20 a second for each user (IDLEGRID_REQUEST_RATE)" in refused.json()["detail"]
    assert bob.request("GET", "/info", retries=False).status == 200
    wait_until(lambda: ann.request("GET", "/info", retries=False).status == 200)


def test_a_new_token_gets_in_after_many_bad_ones(grid):
    carol = Rest(grid.url, grid.token).as_new("user", "carol")
    statuses = {Rest(grid.url, f"bad{number}").request("GET", "/info", retries=False).status for number in range(220)}
    assert (statuses, carol.request("GET", "/info", retries=False).status) == ({401}, 200)
