"""The real warehouse, through the URLs that the API signs."""

import hashlib
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import urllib3
from yarl import URL

from tests.support.grid import new_name
from tests.support.rest import Rest
from tests.support.waiting import wait_until

MIB = 1 << 20


@pytest.fixture
def rest(grid):
    return Rest(grid.url, grid.token)


def put(url, body, offset=0, length=None):
    headers = {"Upload-Offset": str(offset)} | ({} if length is None else {"Upload-Length": str(length)})
    return urllib3.request("PUT", url, body=body, headers=headers, timeout=60)


def received(url):
    return int(urllib3.request("HEAD", url).headers["Upload-Offset"])


def download(rest, data, **options):
    return rest.request("GET", f"/files/{hashlib.sha256(data).hexdigest()}", **options)


def start_upload(url, data, sent):
    """Sends the first part of an upload, and leaves its connection open."""
    target = URL(url, encoded=True)
    connection = socket.create_connection((target.host, target.port))
    head = f"PUT {target.raw_path_qs} HTTP/1.1\r\nHost: grid\r\nContent-Length: {len(data)}\r\n\r\n"
    connection.sendall(head.encode() + data[:sent])
    wait_until(lambda: received(url) >= MIB)
    return connection


@pytest.mark.parametrize("data", [b"", b"\0\xff text"])
def test_a_file_comes_back_as_it_went_and_need_not_be_sent_again(rest, data):
    rest.upload("f", data)
    response = download(rest, data)
    assert (response.data, response.headers["Content-Disposition"]) == (data, "attachment")
    assert rest.upload_url(data) is None


def test_a_download_resumes(rest):
    rest.upload("f", b"0123456789")
    assert download(rest, b"0123456789", headers={"Range": "bytes=7-"}).data == b"789"


@pytest.mark.parametrize("hung_up", [True, False], ids=["closed", "dropped without a word"])
def test_an_interrupted_upload_is_invisible_and_resumes(rest, hung_up):
    data = os.urandom(4 * MIB)
    url = rest.upload_url(data)
    with start_upload(url, data, sent=3 * MIB) as connection:
        if hung_up:
            connection.close()
        assert download(rest, data).status == 404
        offset = received(url)
        assert put(url, data[offset:], offset).status == 201
    assert download(rest, data).data == data


def test_an_upload_in_pieces_allows_no_gap(rest):
    data = os.urandom(100)
    url = rest.upload_url(data)
    assert put(url, data[:40], 0, 100).status == 204
    assert put(url, data[50:], 50, 100).status == 409
    assert put(url, data[40:] + b"more", 40, 100).status == 400
    assert put(url, data[40:], 40, 100).status == 201
    assert download(rest, data).data == data


def test_bytes_with_another_hash_are_refused_and_not_kept(rest):
    data = os.urandom(100)
    url = rest.upload_url(data)
    response = put(url, data[:-1])
    assert (response.status, received(url), download(rest, data).status) == (400, 0, 404)
    assert "hash" in response.json()["detail"]


def test_a_file_is_stored_once_but_each_user_must_bring_it(grid, rest):
    data = os.urandom(2 * MIB)
    other = rest.as_new("user", new_name("second-user"))
    url = rest.upload_url(data)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: put(url, data).status, range(4))) == {201}
    assert download(other, data).status == 404
    other.upload("f", data)
    assert download(other, data).data == data
    copies = [
        path for path in grid.home.glob("local/warehouse/**/*") if path.is_file() and path.stat().st_size == len(data)
    ]
    assert [path.read_bytes() for path in copies].count(data) == 1


def test_a_url_works_only_as_it_was_signed(rest):
    data = os.urandom(10)
    url = rest.upload_url(data)
    assert put(url.partition("?")[0], data).status == 403
    assert urllib3.request("GET", url).status == 403


def test_a_large_file_does_not_grow_the_warehouse(grid, rest):
    block, blocks = os.urandom(MIB), 300
    digest = hashlib.sha256()
    for _ in range(blocks):
        digest.update(block)
    sha256 = digest.hexdigest()
    warehouse = psutil.Process(grid.pid("warehouse"))
    sizes = [warehouse.memory_info().rss]

    def body():
        for _ in range(blocks):
            sizes.append(warehouse.memory_info().rss)
            yield block

    assert put(rest.json("POST", "/files/uploads", {"hashes": [sha256]})["urls"][sha256], body()).status == 201
    for piece in rest.request("GET", f"/files/{sha256}", preload_content=False).stream(MIB):
        sizes.append(warehouse.memory_info().rss)
        assert piece == block
    assert len(sizes) == 1 + 2 * blocks
    assert max(sizes) - sizes[0] < 50 * MIB
