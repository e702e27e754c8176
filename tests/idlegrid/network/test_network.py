"""What the client sends to a real grid, and what it does when answers go missing."""

import json
import os
import socket
from types import SimpleNamespace

import pytest

from idlegrid import Grid, GridError, InvalidError, UnavailableError
from idlegrid._files.transfers import upload
from idlegrid._network import http, retries
from idlegrid._network.connection import Connection
from idlegrid._submission import prepare_command
from idlegrid_model import mirrors
from idlegrid_runtime import proxies
from tests.idlegrid.proxy import running_proxy
from tests.support.waiting import wait_until

MIB = 1024 * 1024


@pytest.fixture
def proxy(monkeypatch):
    with running_proxy() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "none.invalid")
        monkeypatch.setattr(proxies, "is_loopback", lambda host: False)
        yield proxy


def setting(**fields):
    return lambda exchange: vars(exchange).update(fields)


def test_a_small_job_takes_three_requests(proxy, client):
    assert [job.stdout() for job in client.submit(["echo", "hi"]).wait(60).jobs()] == [b"hi\n"]
    assert [each.method for each in proxy.seen] == ["POST", "GET", "GET"]


def test_reading_many_jobs_takes_no_request_for_each(proxy, client):
    application = client.submit(["echo", "{index}"], array=range(1200)).wait(120)
    proxy.seen.clear()
    assert [job.stdout() for job in application.jobs()] == [b"%d\n" % index for index in range(1200)]
    assert len(proxy.seen) <= 4


def test_a_submit_whose_answer_is_lost_makes_one_application(proxy, client):
    proxy.once("POST", "/applications", after=setting(cut_at=-1))
    application = client.submit(["true"], name="lost answer")
    assert len(proxy.matching("POST", "/applications")) == 2
    assert [each.id for each in client.applications() if each.name == "lost answer"] == [application.id]


def test_a_request_that_is_not_safe_is_not_repeated(proxy, client):
    proxy.once("POST", "/tokens", after=setting(cut_at=-1))
    with pytest.raises(UnavailableError, match="may or may not"):
        client.create_token("user")
    assert len(proxy.seen) == 1


def test_waiting_outlasts_an_outage_and_says_so_once(proxy, client, caplog, monkeypatch):
    application = client.submit(["true"])
    monkeypatch.setattr(retries, "_LONGEST_PAUSE", 0.001)
    for _ in range(20):
        proxy.once("GET", "/applications", before=setting(status=502))
    assert application.wait(60).state == "succeeded"
    assert caplog.text.count("reconnecting") == 1


def test_something_that_is_not_a_grid(proxy, client):
    for status, body in ((200, b"<html>"), (404, b"nope"), (301, b"")):
        proxy.once("GET", "/info", before=setting(status=status, body=body))
        with pytest.raises(GridError, match="a grid") as caught:
            client.info()
        assert type(caught.value) is GridError


def test_a_file_is_uploaded_once_and_without_the_token(proxy, client, write):
    write("a", os.urandom(100))
    client.submit(["true"], inputs="a")
    client.submit(["true"], inputs="a")
    (put,) = proxy.matching("PUT", "")
    assert "Authorization" not in put.request_headers


def test_nothing_is_sent_for_a_submission_with_a_mistake(proxy, client, write):
    write("a", os.urandom(100))
    with pytest.raises(InvalidError):
        client.submit_workflow({"steps": {"a": {"run": "true", "inputs": "a"}, "b": {"run": "true", "inputs": "gone"}}})
    assert proxy.seen == []


def test_interrupted_transfers_resume(proxy, client, write, here):
    data = os.urandom(3 * MIB)
    write("in", data)
    proxy.once("PUT", "", before=setting(request_body=data[:MIB]), after=setting(cut_at=-1))
    application = client.submit(["cp", "in", "out"], inputs="in", outputs="out").wait(60)
    assert [len(each.request_body) for each in proxy.matching("PUT", "")] == [MIB, 2 * MIB]
    proxy.once("GET", "/warehouse", after=setting(cut_at=MIB))
    application.fetch()
    assert (here / "out").read_bytes() == data
    assert proxy.seen[-1].request_headers["Range"] == f"bytes={MIB}-"


def test_expired_urls_are_renewed(proxy, client, write, here):
    write("in", os.urandom(100))
    proxy.once("PUT", "", before=setting(status=403))
    proxy.once("GET", "/warehouse", before=setting(status=403))
    client.submit(["cp", "in", "out"], inputs="in", outputs="out").wait(60).fetch()
    assert (here / "out").read_bytes() == (here / "in").read_bytes()
    assert len(proxy.matching("POST", "/files/uploads")) == len(proxy.matching("POST", "/files/downloads")) == 2


def test_a_damaged_download_leaves_no_file(proxy, client, here):
    application = client.submit(shell="echo good > out", outputs="out").wait(60)
    proxy.once("GET", "/warehouse", after=setting(body=b"evil\n"))
    with pytest.raises(GridError, match="damaged"):
        application.fetch()
    assert os.listdir(here) == []


@pytest.mark.parametrize("size", [100, 50])
def test_a_file_that_changes_after_it_was_hashed_is_refused(grid, write, size):
    write("in", os.urandom(100))
    submission = prepare_command({"run": ["true"], "inputs": "in"})
    write("in", os.urandom(size))
    with pytest.raises(InvalidError, match="changed while"):
        upload(Grid(grid.url, grid.token)._connection, submission.contents)


def problem(status, **headers):
    body = json.dumps({"title": "No", "status": status, "detail": "not now"}).encode()
    return setting(status=status, body=body, headers=headers)


def test_a_submit_waits_longer_while_its_inputs_are_copied(proxy, client, write, monkeypatch):
    write("in", os.urandom(100))
    monkeypatch.setattr(Connection.retries, "__defaults__", (0,))
    proxy.once("POST", "/applications", before=problem(503))
    assert client.submit(["true"], inputs="in").id


def test_a_submit_outlasts_a_busy_grid_with_one_key(proxy, client, monkeypatch):
    monkeypatch.setattr(retries, "NO_GRID_PATIENCE", 0)
    for status in (503, 429, 503):
        proxy.once("POST", "/applications", before=problem(status))
    client.submit(["true"])
    keys = [each.request_headers["Idempotency-Key"] for each in proxy.matching("POST", "/applications")]
    assert keys == keys[:1] * 4


def test_a_proxy_that_finds_no_grid_is_not_waited_for(proxy, client, monkeypatch):
    monkeypatch.setattr(retries, "NO_GRID_PATIENCE", 0)
    proxy.once("GET", "/info", before=setting(status=503))
    with pytest.raises(UnavailableError):
        client.info()


def test_any_request_is_repeated_after_the_pause_that_the_rate_limit_asks_for(proxy, client, monkeypatch):
    pauses = []
    monkeypatch.setattr(http, "time", SimpleNamespace(monotonic=lambda: 100, sleep=pauses.append))
    proxy.once("POST", "/tokens", before=problem(429, **{"Retry-After": "7"}))
    assert client.create_token("user").token
    assert pauses == [7]


def with_a_first_warehouse(proxy, kind, origin=None):
    """The grid's next URLs become mirrors, behind a warehouse that is named `bad`."""

    def add(exchange):
        urls = json.loads(exchange.body)["urls"]
        first = {
            name: f"{origin or url.partition('/warehouse/')[0]}/warehouse/bad/files/{name}"
            for name, url in urls.items()
        }
        exchange.body = json.dumps({"urls": first, "mirrors": {name: [url] for name, url in urls.items()}}).encode()

    proxy.once("POST", f"/files/{kind}", after=add)


@pytest.mark.parametrize(
    "fault",
    [problem(404), problem(500), problem(507), setting(status=404), setting(status=200, cut_at=-1)],
    ids=["404", "500", "507", "a proxy's 404", "hang-up"],
)
def test_transfers_go_on_to_the_next_warehouse(proxy, client, write, here, fault):
    write("in", data := os.urandom(100))
    for method, kind in (("PUT", "uploads"), ("GET", "downloads")):
        with_a_first_warehouse(proxy, kind)
        proxy.once(method, "/bad/", before=fault)
    application = client.submit(["cp", "in", "out"], inputs="in", outputs="out").wait(60)
    with Grid(client.url, client._connection.token) as fresh:
        fresh.application(application.id).fetch()
    assert (here / "out").read_bytes() == data
    assert [each.method for each in proxy.seen if "/bad/" in each.path] == ["PUT", "GET"]


def test_a_rotten_copy_of_an_output_or_a_log_is_passed_over(proxy, client, here):
    [job] = client.submit(shell="seq 5000 | tee out", outputs="out").wait(60).jobs()
    for _ in range(2):
        with_a_first_warehouse(proxy, "downloads")
        proxy.once("GET", "/bad/", before=setting(status=200, body=b"rot" * 10_000))
    job.fetch()
    assert job.stdout() == (here / "out").read_bytes() == b"".join(b"%d\n" % each for each in range(1, 5001))
    assert len(proxy.matching("GET", "/bad/")) == 2


def test_a_frozen_warehouse_is_tried_once(proxy, client, write, monkeypatch):
    monkeypatch.setattr(mirrors, "FIRST_PATIENCE", 1.0)
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        for _ in range(2):
            write("in", os.urandom(100))
            with_a_first_warehouse(proxy, "uploads", f"http://127.0.0.1:{frozen.getsockname()[1]}")
            client.submit(["true"], inputs="in")
    assert len(proxy.matching("PUT", "/bad/")) == 1


def test_a_live_log_is_asked_for_again_when_its_warehouse_fails(proxy, client):
    application = client.submit(shell="echo first; sleep 300")
    [job] = application.jobs()
    wait_until(job.stdout)
    proxy.seen.clear()
    proxy.once("GET", "/warehouse", before=setting(status=200, cut_at=-1))
    assert job.stdout() == b"first\n"
    assert len(proxy.matching("GET", f"/jobs/{job.id}/logs")) == 2
    application.cancel()
