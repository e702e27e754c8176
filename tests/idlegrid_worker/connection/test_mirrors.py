"""A real worker among several warehouses, of which the first misbehaves."""

import asyncio
import os
import socket

import pytest

from idlegrid_model import mirrors
from idlegrid_model.limits import MIB
from idlegrid_worker.connection.transfers import Transfers
from idlegrid_worker.connection.web import describe, new_session
from tests.idlegrid_worker.scripted_grid import Warehouse


@pytest.fixture
async def first(working):
    warehouse = Warehouse()
    working.warehouse_urls.insert(0, await working.serve(warehouse.routes()))
    return warehouse


@pytest.fixture
def silent():
    """It takes connections and never answers, as a frozen process does."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"


async def test_a_missing_rotten_or_interrupted_input_comes_from_the_next_warehouse(working, first):
    missing, rotten, cut = (working.warehouse.add(name, name.encode() * 1000) for name in "abc")
    first.files |= {rotten.sha256: b"rot", cut.sha256: b"x" * 1000}
    assert (await working.run("cat a b", inputs=[missing, rotten])).stdout.data == b"a" * 1000 + b"b" * 1000
    assert (first.downloads(missing), first.downloads(rotten)) == ([0], [0])
    first.cuts = 1
    assert (await working.run("cat c", inputs=[cut])).stdout.data == b"c" * 1000


@pytest.mark.parametrize("status", [404, 500, 507])
async def test_a_warehouse_that_refused_is_not_asked_for_every_file(working, first, status):
    first.refusal = status
    for content in ("one", "two", "three"):
        ended = await working.run(f"printf {content} > out", outputs=["out"])
        assert working.outputs(ended) == {"out": content.encode()}
    assert len(first.requests) == 1


async def test_an_input_is_missing_only_when_every_warehouse_says_so(working, first):
    file = Warehouse().add("a", b"a")
    first.refusal = 503
    [job] = await working.assign("true", inputs=[file])
    await working.until(lambda: len(working.warehouse.downloads(file)) >= 3)
    assert job not in working.ended
    first.refusal = None
    assert (await working.result(job)).reason == "input-missing"


async def test_an_upload_begins_again_at_a_warehouse_that_has_none_of_it(working, first):
    first.cuts = 1
    ended = await working.run(f"head -c {4 * MIB} /dev/zero > out", outputs=["out"])
    assert working.outputs(ended) == {"out": bytes(4 * MIB)}
    assert [offset for method, _, offset in working.warehouse.requests if method == "PUT"] == [0]


async def test_a_quiet_live_log_moves_whole_when_its_warehouse_fails(working, first):
    [job] = await working.assign("echo line; sleep 300")
    name = f"17-{job}-1.stdout"
    await working.until(lambda: first.logs[name] == b"line\n")
    first.refuses_logs = True
    await working.until(lambda: working.warehouse.logs[name] == b"line\n")


async def test_a_frozen_warehouse_is_left_both_ways(scripted, silent, tmp_path, monkeypatch):
    class SignedUrls:
        async def sign(self, owner, purpose, name):
            return [f"{url}/files/{name}" for url in (silent, scripted.url)]

    monkeypatch.setattr(mirrors, "FIRST_PATIENCE", 0.1)
    content = os.urandom(2 * MIB)
    file, path = scripted.warehouse.add("a", content), str(tmp_path / "a")
    async with asyncio.timeout(25), new_session() as http:
        await Transfers(http, SignedUrls()).download("ada", file, path)
        scripted.warehouse.files.clear()
        await Transfers(http, SignedUrls()).upload("ada", file.sha256, file.size, path)
    assert scripted.warehouse.files == {file.sha256: content}


def test_an_error_is_described_without_its_signed_url():
    error = ConnectionError("Can not write request body for http://u:pass@w/files/00?owner=ada&signature=abc now")
    assert describe(error) == "Can not write request body for http://***@w/files/00 now"
