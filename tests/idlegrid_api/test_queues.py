"""The queue tools, on a grid of their own, since they act on all that is parked."""

import json
import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import aio_pika
import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from idlegrid import ForbiddenError, Grid, InvalidError
from idlegrid_model.operations import MAX_PEEKED
from idlegrid_runtime.topology import DEAD_EXCHANGE, EXCHANGE, PARKED_QUEUE
from tests.support.grid import IDLEGRID, running_grid
from tests.support.parking import depth, on_broker, park_numbers, send, take_all
from tests.support.rest import Rest
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def grid(servers, tmp_path_factory):
    with running_grid(servers, tmp_path_factory.mktemp("grid"), workers=1, cpus=1) as running:
        yield running


@pytest.fixture
def client(grid):
    with Grid(grid.url, grid.token) as client:
        yield client
        client.admin.purge()


def test_the_list_has_every_kind_of_queue(grid):
    def listed():
        queues = grid.json("queues", "list")
        return {"private", "lease"} <= {queue["kind"] for queue in queues} and {each["name"]: each for each in queues}

    queues = wait_until(listed)
    assert all(queue["available"] for queue in queues.values())
    assert {queue["kind"] for queue in queues.values() if queue["dead_letter"]} == {
        *("grace", "lease", "parked", "discarded")
    }
    assert [queue["consumers"] for queue in queues.values() if queue["kind"] == "inbox"] == [1] * 19
    assert queues[PARKED_QUEUE]["consumers"] == 0


def test_a_poison_message_is_parked_while_the_rest_flow_on(grid, client):
    began = datetime.now(UTC)
    send(grid, EXCHANGE, "kept.scheduler", [b'{"type": "WhoIsThere"}'], type="WhoIsThere", headers={"version": 1})
    wait_until(lambda: depth(client) == 1)
    for number in range(16):
        send(grid, EXCHANGE, f"kept.partition.{number}", [b"\x1b[2J\xff"], type="Tick", headers={"version": 1})
    assert client.submit(["true"]).wait(60).state == "succeeded"
    wait_until(lambda: depth(client) == 17)

    first, second, *_ = client.admin.peek()
    assert (first.queue, first.body, first.died >= began) == ("idlegrid.scheduler", {"type": "WhoIsThere"}, True)
    assert "has no use for WhoIsThere" in first.cause
    assert (second.text, "malformed Tick" in second.cause) == ("\x1b[2J\\xff", True)
    shown = grid.cli("queues", "peek", "parked").stdout
    assert ("\\x1b[2J\\xff" in shown, "\x1b" in shown, "from: idlegrid.scheduler" in shown) == (True, False, True)
    assert any("17 messages could not be handled" in each.message for each in client.admin.doctor().findings)

    assert grid.json("queues", "replay", PARKED_QUEUE)["messages"] == 17
    wait_until(lambda: depth(client) == 17)
    again = client.admin.peek()
    assert (len({each.queue for each in again}), min(each.died for each in again) > second.died) == (17, True)

    refused = grid.cli("queues", "purge", "parked", check=False, input="y\n")
    assert (refused.returncode, "add --yes" in refused.stderr, depth(client)) == (2, True, 17)
    assert grid.cli("queues", "purge", "parked", "--yes", "-n", 2).stdout == "purged 2 messages\n"
    assert (client.admin.purge().messages, depth(client)) == (15, 0)


@pytest.mark.parametrize(("answer", "status", "left"), [(b"n\n", 1, 3), (b"y\n", 0, 1)])
def test_purge_asks_and_spares_what_is_parked_meanwhile(grid, client, answer, status, left):
    park_numbers(grid, 2, "gone")
    keyboard, terminal = pty.openpty()
    command = [IDLEGRID, "queues", "purge", "parked"]
    with subprocess.Popen(command, env=grid.env, stdin=terminal, stderr=subprocess.PIPE) as purge:
        question = purge.stderr.read(len("Destroy 2 parked messages?"))
        park_numbers(grid, 1, "gone")
        os.write(keyboard, answer)
        purge.wait()
    os.close(keyboard), os.close(terminal)
    assert (question, purge.returncode, depth(client)) == (b"Destroy 2 parked messages?", status, left)


def test_nothing_reorders_a_long_queue(grid, client):
    total = 3 * MAX_PEEKED
    take_all(grid, "home")
    park_numbers(grid, total, "home")
    limits = [MAX_PEEKED, 3, 50, 1, MAX_PEEKED]
    with ThreadPoolExecutor() as pool:
        peeks = list(pool.map(lambda limit: client.admin.peek(limit=limit), limits))
    assert [[each.body for each in peek] for peek in peeks] == [list(range(limit)) for limit in limits]
    assert (client.admin.replay(limit=7).messages, depth(client)) == (7, total - 7)
    assert (client.admin.purge(limit=MAX_PEEKED + 50).messages, depth(client)) == (MAX_PEEKED + 50, total - 257)
    assert [each.body for each in client.admin.peek(limit=2)] == [257, 258]
    assert (client.admin.replay().messages, depth(client)) == (total - 257, 0)
    home = take_all(grid, "home")
    assert [int(message.body) for message in home] == [*range(7), *range(257, total)]
    assert home[0].headers == {"own": "kept"}


def test_what_the_broker_parked_goes_back_too_and_what_has_no_queue_stays(grid, client):
    async def reject_one(channel):
        arguments = {"x-dead-letter-exchange": DEAD_EXCHANGE, "x-dead-letter-routing-key": "kept.x"}
        queue = await channel.declare_queue("picky", durable=True, arguments=arguments)
        await channel.default_exchange.publish(aio_pika.Message(b"{}", type="Odd"), "picky")
        await (await queue.get()).reject()

    async def look(channel):
        return await (await channel.get_queue("picky")).get(no_ack=True)

    park_numbers(grid, 1, "gone")
    send(grid, DEAD_EXCHANGE, "kept.parked", [b"[" + b"0," * 2_000_000 + b"0]"])
    on_broker(grid, reject_one)
    wait_until(lambda: depth(client) == 3)
    _, huge, rejected = client.admin.peek()
    assert (huge.bytes, huge.text[:5], len(huge.text), huge.queue) == (4_000_003, "[0,0,", 2048, None)
    assert (rejected.queue, "rejected" in rejected.cause, rejected.died is not None) == ("picky", True, True)
    replayed = grid.cli("queues", "replay", "parked")
    assert (replayed.stdout, "kept 2 messages parked" in replayed.stderr) == ("replayed 1 message\n", True)
    back = on_broker(grid, look)
    assert (back.type, back.body, back.headers) == ("Odd", b"{}", {})
    assert [(each.queue, each.bytes) for each in client.admin.peek()] == [("gone", 1), (None, 4_000_003)]


def test_a_body_that_travelled_through_a_warehouse(grid, client):
    receipt = Rest(grid.url, grid.token).upload("body", b'{"long": true}')["sha256"]
    for parcel in (receipt, "0" * 64, "../x"):
        send(grid, DEAD_EXCHANGE, "kept.parked", [b""], headers={"parcel": parcel})
    found, *lost = client.admin.peek()
    assert (found.body, ["no warehouse" in each.note for each in lost]) == ({"long": True}, [True, True])


@pytest.mark.parametrize("name", ["idlegrid.scheduler", "idlegrid.grace.30s", "a/b?c", "..", ""])
def test_only_a_parked_queue_can_be_touched(client, name):
    for tool in (client.admin.peek, client.admin.replay, client.admin.purge):
        with pytest.raises(InvalidError, match=r"is not a .*queue"):
            tool(name)


def test_they_are_for_administrators(grid, client):
    with Grid(grid.url, client.create_token("user", user="ann").token) as ann:
        admin = ann.admin
        for tool in (
            admin.queues,
            admin.peek,
            admin.replay,
            admin.purge,
            admin.doctor,
            admin.migrations,
            admin.migrate,
        ):
            with pytest.raises(ForbiddenError):
                tool()


def test_a_watch_and_the_metrics_follow_the_depth(grid, client):
    def metric(name):
        page = urllib3.request("GET", f"{grid.url_of('api')}/metrics").data.decode()
        (family,) = (each for each in text_string_to_metric_families(page) if each.name == name)
        return {sample.labels["queue"]: sample.value for sample in family.samples}

    command = [IDLEGRID, "queues", "list", "--watch", "--json"]
    with subprocess.Popen(command, env=grid.env, stdout=subprocess.PIPE) as watch:
        try:
            depths = (
                each["messages"] for line in watch.stdout for each in json.loads(line) if each["kind"] == "parked"
            )
            assert next(depths) == 0
            park_numbers(grid, 2, "gone")
            assert 2 in depths
        finally:
            watch.terminate()
    assert metric("idlegrid_queue_messages")[PARKED_QUEUE] == 2
    assert metric("idlegrid_queue_consumers")["idlegrid.scheduler"] == 1
