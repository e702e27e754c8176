from contextlib import asynccontextmanager

import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from idlegrid import Grid, InvalidError, NotFoundError
from idlegrid_api.hosts import host_url, meet_host
from idlegrid_model.tokens import Token
from idlegrid_model.views import GridInfo
from idlegrid_runtime.trust import Trust

SECRET = "idlegrid-" + "ab" * 24


@asynccontextmanager
async def answering(body, status=200, **headers):
    async def answer(request):
        assert request.headers["Authorization"] == f"Bearer {SECRET}"
        return web.Response(body=body, status=status, headers=headers)

    app = web.Application()
    app.router.add_get("/api/v1/info", answer)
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
