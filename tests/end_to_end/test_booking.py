"""Offers and reservations through the command line, Python and REST. Their jobs' start is tested apart."""

import json
import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from idlegrid import DeclinedError, Grid, InvalidError, NotFoundError
from tests.support.grid import new_name
from tests.support.rest import Rest
from tests.support.waiting import wait_until


@pytest.fixture
def client(grid):
    with Grid(grid.url, grid.token) as client:
        yield client
        for each in client.reservations.list(current=True):
            client.reservations.cancel(each)


def test_a_job_may_name_only_its_owners_confirmed_reservation_and_must_fit(grid, client):
    offer = client.reservations.request(cpus=1, start=timedelta(days=30), duration="2h")
    with pytest.raises(InvalidError, match="only an offer"):
        client.submit(["true"], reservation=offer)
    assert client.reservations.confirm(offer).state == "confirmed"
    for keys in ({"cpus": 2}, {"mpi": 2}):
        with pytest.raises(InvalidError, match="needs 2 CPUs"):
            client.submit(["true"], reservation=offer, **keys)
    with pytest.raises(NotFoundError, match="no reservation"):
        Grid(grid.url, client.create_token("user", user=new_name("ada")).token).submit(["true"], reservation=offer)

    rest, key = Rest(grid.url, grid.token), {"Idempotency-Key": new_name("key")}
    inner = {"steps": {"main": {"run": ["true"]}}}
    workflow = {"steps": {"outer": {"workflow": inner, "reservation": offer.id}}}
    first = rest.json("POST", "/applications", workflow, headers=key)
    client.reservations.cancel(offer)
    assert rest.json("POST", "/applications", workflow, headers=key)["id"] == first["id"]
    assert "cancelled" in rest.request("POST", "/applications", json=workflow).json()["detail"]


def test_a_declined_request_raises_with_times_that_can_be_had(client):
    first = client.reservations.request(cpus=1, start="+40d", duration=3600, confirm=True)
    with pytest.raises(DeclinedError, match="your share") as raised:
        client.reservations.request(cpus=1, start=first.start, duration="1h")
    earlier, later = pickle.loads(pickle.dumps(raised.value)).alternatives
    assert (earlier.end, later.start) == (first.start, first.end)
    assert client.reservations.request(cpus=1, start=later.start, duration="1h").price == later.price


@pytest.mark.slow
def test_the_commands_and_their_exit_statuses(make_grid):
    grid = make_grid(cpus=4)
    grid.env["TZ"] = "Asia/Kolkata"
    day = f"{datetime.now(UTC) + timedelta(days=2):%F}"
    request = ("reservation", "request", "--for", "1h", "--cpus")
    offer = grid.json(*request, 3, "--start", f"{day} 18:30")
    wanted = {"state": "offered", "start": f"{day}T13:00:00Z", "end": f"{day}T14:00:00Z", "cpus": 3, "price": 3}
    assert offer.items() >= wanted.items()
    assert "state: confirmed" in grid.cli("reservation", "confirm", offer["id"]).stdout

    refused = grid.cli(*request, 2, "--start", offer["start"], check=False)
    assert (refused.returncode, "your share of the grid is 3" in refused.stderr) == (1, True)
    assert f"at {day} 18:30:00, your" in refused.stderr
    named = [line.split()[0] for line in refused.stdout.splitlines()[2:]]
    assert named == [f"{day}T17:30:00+05:30", f"{day}T19:30:00+05:30"]
    assert [grid.json(*request, 2, "--start", each, "--confirm")["state"] for each in named] == ["confirmed"] * 2

    assert grid.json(*request, 4, "--start", "+10m", check=False)["state"] == "refused"
    grid.cli("user", "set", "admin", "--max-reserved", "100%")
    brief = grid.json(*request, 4, "--start", "+10m", "--hold", "1s")
    wait_until(lambda: grid.json("reservation", "show", brief["id"])["state"] == "lapsed")
    for words, cause in {
        ("reservation", "confirm", brief["id"]): "lapsed",
        ("reservation", "cancel", "999"): "no reservation 999",
        ("reservation", "cancel", "../x"): "not a reservation's id",
        (*request, 0, "--start", "+1h"): "cpus",
        (*request, 1, "--start", "soon"): "not a time",
        (*request, 1, "--start", "2001-01-01T00:00:00Z"): "--start: 2001-01-01 05:30:00 has passed",
        (*request, 1, "--start", "+1h", "--for", "90"): "--for: '90' is not a duration",
        (*request, 1, "--start", "+1h", "--requirements", "Gpus >"): "requirements",
        ("user", "set", "admin", "--max-reserved", "200%"): "max_reserved",
    }.items():
        done = grid.cli(*words, check=False)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr

    grid.cli("workers", "drain", "local-1")
    listed = grid.cli("reservation", "list", "--current")
    assert (listed.stdout.count("at risk"), listed.stderr.count("4 draining")) == (3, 3)
    assert json.loads(grid.cli("reservation", "cancel", offer["id"], "--json").stdout)["charged"] == 0
    rows = [line.split() for line in grid.cli("reservation", "list").stdout.splitlines()[1:]]
    assert [(row[1], row[9]) for row in rows] == [*[("confirmed", "-")] * 2, ("cancelled", "0.00"), ("lapsed", "0.00")]


@pytest.mark.slow
def test_nothing_is_promised_twice_through_two_replicas_while_the_coordinator_and_scheduler_are_killed(make_grid):
    grid = make_grid(workers=0, scale={"api": 2})
    grid.start_worker("big", "--cpus", "8", "--attr", "Big=true")
    grid.start_worker("small", "--cpus", "4")
    admin = Grid(grid.url, grid.token)
    wait_until(lambda: len(admin.workers()) == 2, 60)
    tokens = [admin.create_token("user", user=f"user{number}").token for number in range(4)]
    start = (datetime.now(UTC) + timedelta(hours=1)).isoformat()

    def until_answered(rest, *request, **options):
        return wait_until(lambda: (got := rest.request(*request, **options)).status == 200 and got.json(), 90)

    def book(number):
        """Each is sent through both replicas."""
        serial, replica = divmod(number, 2)
        rest = Rest(grid.url_of(("api", "api-2")[replica]), tokens[serial % 4])
        body = {
            "cpus": 1,
            "start": start,
            "duration": "1h",
            "hold": "5m",
            "requirements": "Big" if serial % 3 else None,
        }
        answer = until_answered(rest, "POST", "/reservations", json=body, headers={"Idempotency-Key": str(serial)})
        if number == 3:
            for service in ("coordinator", "scheduler"):
                os.kill(grid.pid(service), signal.SIGKILL)
        return serial, answer["id"] and until_answered(rest, "POST", f"/reservations/{answer['id']}/confirm")["id"]

    with ThreadPoolExecutor(12) as threads:
        promised = {(serial, id) for serial, id in threads.map(book, range(80)) if id}
    listed = admin.reservations.list()
    assert sorted(id for _, id in promised) == sorted(each.id for each in listed)
    assert len({serial for serial, _ in promised}) == len(listed) == 12
    assert sum(each.requirements is not None for each in listed) <= 8
    assert {each.state for each in listed} == {"confirmed"}
