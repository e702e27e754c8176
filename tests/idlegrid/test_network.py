"""What the client sends to a real grid, and what it does when answers go missing."""

import os

import pytest

from idlegrid import Grid, GridError, InvalidError, UnavailableError, _retries
from idlegrid._submission import prepare_command
from idlegrid._transfers import upload
from idlegrid_runtime import proxies
from tests.idlegrid.proxy import running_proxy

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
    monkeypatch.setattr(_retries, "_LONGEST_PAUSE", 0.001)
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
