"""Frames recorded from workers and gateways of protocol 1. Never edit them: such workers are in use."""

import json
from hashlib import sha256
from pathlib import Path

import aiohttp
import msgspec
import pytest

from idlegrid_model.addresses import WORKER_SOCKET_PATH
from idlegrid_model.errors import FormatError
from idlegrid_model.formats import Format
from idlegrid_model.protocol import CLOSE_REFUSED, PROTOCOL, FromWorker, Proof, ToWorker, ad_statement
from idlegrid_model.tokens import parse_token
from idlegrid_security.keys import SigningKey
from idlegrid_worker_gateway import frames

# Their keys are data, not fields.
MAPPINGS = {"seen", "attributes", "result", "params", "env", "downloads", "uploads", "logs"}


def recorded(name):
    return list(map(json.loads, (Path(__file__).with_name("protocol_1") / f"{name}.jsonl").read_text().splitlines()))


HELLO, *LATER = recorded("from_worker")
FRAMES = [
    pytest.param(frame, kind, id=frame["type"])
    for name, kind in (("from_worker", FromWorker), ("to_worker", ToWorker))
    for frame in recorded(name)
]


def decode(frame, kind):
    return msgspec.json.decode(json.dumps(frame), type=kind)


class OldStarted(msgspec.Struct, array_like=True):
    job: int
    attempt: int
    ago: float


def as_the_old_release_reads(new, old):
    """Without the fields that it does not know."""
    if isinstance(old, dict):
        if "started" in old:
            new = new | {"started": msgspec.to_builtins(msgspec.convert(new["started"], list[OldStarted]))}
        return {key: as_the_old_release_reads(new[key], value) for key, value in old.items()}
    if isinstance(old, list):
        return [as_the_old_release_reads(*pair) for pair in zip(new, old, strict=True)]
    return new


def with_new_fields(value):
    if isinstance(value, dict):
        return {key: each if key in MAPPINGS else with_new_fields(each) for key, each in value.items()} | {"new": [1]}
    return list(map(with_new_fields, value)) if isinstance(value, list) else value


@pytest.mark.parametrize(("frame", "kind"), FRAMES)
def test_a_recorded_frame_is_still_read_and_written_alike(frame, kind):
    assert as_the_old_release_reads(json.loads(msgspec.json.encode(decode(frame, kind))), frame) == frame


@pytest.mark.parametrize(("frame", "kind"), FRAMES)
def test_unknown_fields_are_passed_over(frame, kind):
    assert decode(with_new_fields(frame), kind) == decode(frame, kind)


def test_only_frames_of_unknown_types_are_passed_over():
    assert frames.read_frame(b'{"type": "Weather", "rain": true}') is None
    with pytest.raises(msgspec.ValidationError):
        frames.read_frame(b'{"type": "Report"}')


def test_every_version_from_the_oldest_to_the_current_is_accepted(monkeypatch):
    monkeypatch.setattr(frames, "PROTOCOL", Format(PROTOCOL.name, current=3, oldest=2))
    assert [frames.read_hello(json.dumps(HELLO | {"protocol": each})).protocol for each in (2, 3)] == [2, 3]
    for version, advice in ((1, "upgrade what made it"), (4, "servers first")):
        with pytest.raises(FormatError, match=advice):
            frames.read_hello(json.dumps({"protocol": version}))


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


def dial(http, grid):
    return http.ws_connect(grid.worker_url + WORKER_SOCKET_PATH, headers={"Authorization": f"Bearer {grid.join_token}"})


def signed(grid, hello):
    """A key of its own for each name."""
    key, ad = SigningKey(sha256(hello["ad"]["name"].encode()).digest()), json.dumps(hello["ad"]).encode()
    own = sha256(key.public).hexdigest()
    signature = key.sign("ad", ad_statement(parse_token(grid.join_token).digest, own, hello["session"], ad))
    return hello | {"proof": msgspec.to_builtins(Proof(key.public, signature, own))}


async def last_words(socket):
    refusal, message = await next_frame(socket, "Refusal"), await socket.receive(30)
    assert message.data == CLOSE_REFUSED and refusal["message"].startswith(message.extra)
    return refusal["message"]


async def next_frame(socket, kind):
    while (frame := json.loads(await socket.receive_bytes(timeout=30)))["type"] != kind:
        pass
    return frame


async def test_a_real_gateway_serves_a_worker_of_protocol_1(make_grid, http):
    grid = make_grid(workers=0)
    async with dial(http, grid) as socket:
        for frame in [signed(grid, HELLO), {"type": "Weather"}, *LATER]:
            await socket.send_json(frame)
        welcome, _, urls = [await next_frame(socket, kind) for kind in ("Welcome", "Heartbeat", "Urls")]
        async with http.get(f"{grid.worker_url}/metrics") as metrics:
            assert "\nidlegrid_worker_sockets 1.0\n" in await metrics.text()
    assert (welcome["protocol"], welcome["gateways"]) == (1, [f":{grid.worker_url.rpartition(':')[2]}"])
    assert [len(urls["refused"][purpose]) for purpose in ("downloads", "uploads", "logs")] == [1, 1, 1]
    assert not urls.keys() & {"downloads", "uploads", "logs"}
    assert '"jobs":["17_0","17_1","17_3","17_2"]' in grid.log("worker-gateway")


async def test_a_real_gateway_refuses_a_newer_worker(grid, http):
    async with dial(http, grid) as socket:
        await socket.send_json({"type": "Hello", "protocol": PROTOCOL.current + 1})
        assert (await last_words(socket)).endswith("upgrade idlegrid on the servers first")


async def test_a_real_gateway_refuses_an_ad_that_is_unsigned_or_was_changed(grid, http):
    changed = signed(grid, HELLO) | {"ad": HELLO["ad"] | {"cpus": 64}}
    for hello, words in ((HELLO, "its ad is not signed"), (changed, "the signature on its ad is wrong")):
        async with dial(http, grid) as socket:
            await socket.send_json(hello)
            assert words in await last_words(socket)


@pytest.mark.parametrize(
    "greeting",
    [
        json.dumps(HELLO | {"ad": HELLO["ad"] | {"group": "@"}}).encode().replace(b"@", b"\xff"),
        b'{"new": ' + b"[" * 100_000,
    ],
    ids=["not UTF-8", "nested too deeply"],
)
async def test_a_real_gateway_refuses_a_frame_that_cannot_be_read(grid, http, greeting):
    async with dial(http, grid) as socket:
        await socket.send_bytes(greeting)
        assert await last_words(socket)


async def test_a_real_gateway_takes_no_machine_for_a_flock(grid, http):
    async with dial(http, grid) as socket:
        await socket.send_json(signed(grid, HELLO | {"ad": HELLO["ad"] | {"name": "no-flock", "bridge": "flock"}}))
        assert "only `idlegrid flock add` makes a flock" in await last_words(socket)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"attr": {"Rank": "1 +"}}, "its --attr: the attribute Rank: column 4"),
        ({"attr": {"CPUS": "64"}}, "the grid sets the attribute Cpus"),
        ({"attributes": {"Text": "x" * frames.MAX_AD_BYTES}}, "over the limit of 128 KiB"),
        ({"group": "Lab 2"}, "not a group's name"),
    ],
)
async def test_a_real_gateway_refuses_a_bad_ad(grid, http, fields, words):
    async with dial(http, grid) as socket:
        await socket.send_json(HELLO | {"ad": HELLO["ad"] | fields})
        assert words in await last_words(socket)


def test_a_job_can_be_traced_through_the_gateway_and_the_worker(grid):
    job = f"{grid.json('run', '--', 'true')['id']}_0"
    lines = [json.loads(line) for name in ("worker-gateway", "local-1") for line in grid.log(name).splitlines()]
    events = {line["event"] for line in lines if job in line.get("jobs", ())}
    assert events == {"assignment relayed", "assignment received", "report sent", "report received"}
