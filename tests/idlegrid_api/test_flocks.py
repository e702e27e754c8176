from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from idlegrid import Grid, InvalidError, NotFoundError
from idlegrid_api.endpoints.why import with_outage
from idlegrid_api.flock_hosts import host_url, meet_host, why_no_room
from idlegrid_model.explanations import Explanation
from idlegrid_model.states import Obstacle, WorkerState
from idlegrid_model.tokens import Token
from idlegrid_model.views import GridInfo
from idlegrid_runtime.trust import Trust
from idlegrid_worker.connection.web import describe, new_session

SECRET = "idlegrid-" + "ab" * 24


@asynccontextmanager
async def answering(body, status=200, **headers):
    async def answer(request):
        assert request.headers["Authorization"] == f"Bearer {SECRET}"
        return web.Response(body=body, status=status, headers=headers)

    app = web.Application()
    app.router.add_get("/api/v1/info", answer)
    app.router.add_post("/api/v1/visits/rooms", answer)
    async with TestServer(app) as server:
        yield host_url(str(server.make_url("/api/v1/")))


def info(**changes):
    usual = {
        "id": "far",
        "url": "",
        "console_url": None,
        "worker_url": "",
        "version": "1",
        "user": "us",
        "role": "user",
    }
    return msgspec.json.encode(GridInfo(**usual | changes))


async def test_a_host_is_known_by_its_id_and_the_tokens_user():
    async with answering(info()) as url:
        met = await meet_host(url, Token(SECRET), Trust(), "own")
    assert (met.id, met.user) == ("far", "us")
    with pytest.raises(InvalidError, match="cannot reach"):
        await meet_host(url, Token(SECRET), Trust(), "own")


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (info(id="own"), 200, "cannot flock to itself"),
        (info(id=""), 200, "takes no other grid's jobs"),
        (info(role="worker"), 200, "a worker's token"),
        (b'{"title": "", "status": 401, "detail": "it has expired"}', 401, "refuses the token: it has expired"),
        (b"<html>", 200, "not as a grid would"),
        (b"[" * 200_000, 200, "not as a grid would"),
        (b"", 302, "status 302"),
    ],
    ids=range(7),
)
async def test_what_will_not_do_as_a_host(body, status, cause):
    async with answering(body, status, Location="/elsewhere") as url:
        with pytest.raises(InvalidError, match=cause):
            await meet_host(url, Token(SECRET), Trust(), "own")


async def test_a_token_for_a_grid_with_tls_is_not_sent_in_the_clear():
    async with answering(info()) as url:
        with pytest.raises(InvalidError, match="plain HTTP"):
            await meet_host(url, Token(SECRET), Trust(pin="pin"), "own")


@pytest.mark.parametrize("text", ["", "host", "ftp://host", "http://a b", "http://h:x", "http://u:p@h", SECRET])
def test_what_is_not_a_url(text):
    with pytest.raises(InvalidError) as error:
        host_url(text)
    assert SECRET not in str(error.value)
    assert "u:p" not in str(error.value)


def test_bad_flocks_are_refused_and_no_token_reaches_the_audit_log(grid):
    with Grid(grid.url, grid.token) as client:
        for arguments, options, cause in [
            (("own", grid.url, grid.token), {}, "cannot flock to itself"),
            (("own", grid.url, SECRET), {}, "refuses the token"),
            (("own", grid.url, "not a token"), {}, "not an idlegrid token"),
            (("17", grid.url, SECRET), {}, "not a flock's name"),
            ((SECRET, grid.url, SECRET), {}, "where the flock's name belongs"),
            (("own", grid.url, SECRET), {"users": []}, "at least one user"),
            (("own", grid.url, SECRET), {"users": "a/b"}, "not a user's name"),
        ]:
            with pytest.raises(InvalidError, match=cause):
                client.flocks.add(*arguments, **options)
        with pytest.raises(NotFoundError):
            client.flocks.remove("own")
        assert client.flocks.list() == []
        entries = [each for each in client.admin.audit() if each.action == "add_flock"]
    assert any(grid.url in each.details for each in entries)
    assert SECRET not in repr(entries)
    assert grid.token not in repr(entries)


async def test_a_wrong_address_is_told_in_words_with_where_to_find_the_right_one():
    async def refusal(url):
        with pytest.raises(InvalidError, match="the `url` that `idlegrid info` shows") as error:
            await meet_host(url, Token(SECRET), Trust(), "own")
        return str(error.value)

    async with answering(info()) as url:
        assert "worker_url or console_url" in await refusal(f"{url}/console")
        assert "does not speak TLS" in await refusal(url.replace("http:", "https:"))
    assert "Connection refused" in await refusal(url)
    async with new_session() as http:
        with pytest.raises(aiohttp.ClientError) as error:
            await http.get(url)
    assert describe(error.value) == f"cannot connect to {url.removeprefix('http://')}: Connection refused"


@pytest.mark.parametrize(
    ("rooms", "doubt"),
    [
        ([{"key": 0, "obstacle": "refused", "message": "not yours"}], "not yours"),
        ([{"key": 0, "obstacle": "refused", "message": "not yours"}, {"key": 1, "slots": 2, "message": "busy"}], None),
        ("nonsense", None),
    ],
)
async def test_only_a_host_with_no_worker_for_any_of_the_users_is_doubted(rooms, doubt):
    async with answering(msgspec.json.encode({"rooms": rooms})) as url:
        assert await why_no_room(url, Token(SECRET), Trust(), "own", ["ada", "grace"]) == doubt


@pytest.mark.parametrize(("state", "is_cut"), [("paused", True), ("offline", True), ("busy", False)])
def test_why_of_a_job_abroad_tells_of_an_outage(state, is_cut):
    stored = Explanation(reason=Obstacle.RUNNING, message="it is running")
    told = with_outage(stored, [SimpleNamespace(state=WorkerState(state), message="no route")])
    assert ("out of reach now (no route)" in told.message) is is_cut


def test_a_policy_for_guests_is_not_stored_under_a_mistyped_name(grid):
    with Grid(grid.url, grid.token) as client:
        for change in (client.flocks.allow, client.flocks.deny):
            with pytest.raises(NotFoundError, match="no user 'admni'; did you mean 'admin'"):
                change("admni")
        assert "admni" not in [each.name for each in client.admin.users()]
