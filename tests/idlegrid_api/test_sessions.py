"""Links to the console, and the tokens of browsers."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from idlegrid import Grid, InvalidError
from idlegrid.cli._using.console import has_browser
from idlegrid_api.access import Access
from idlegrid_api.catalog import endpoints
from idlegrid_model.errors import ForbiddenError
from idlegrid_model.tokens import Caller, Role
from tests.support.grid import new_name
from tests.support.rest import Rest
from tests.support.waiting import wait_until

SESSION = "/console/session"


@pytest.fixture
def admin(grid):
    return Rest(grid.url, grid.token)


def ticket_of(rest):
    return rest.json("POST", "/console/links")["url"].partition("?ticket=")[2]


def browser_of(url, token):
    return Rest(url, Rest(url, token).json("POST", SESSION)["token"])


def status(rest, method="GET", path="/info"):
    return rest.request(method, path).status


def test_a_ticket_only_signs_in_and_only_once(grid, admin):
    user = admin.as_new("user", name := new_name("ada"))
    ticket = Rest(grid.url, ticket_of(user))
    assert ticket.json("GET", SESSION)["user"] == name
    assert [status(ticket, path="/applications"), status(ticket, "POST", "/console/links")] == [403, 403]
    browser = Rest(grid.url, ticket.json("POST", SESSION)["token"])
    assert status(ticket, "POST", SESSION) == 401
    assert browser.json("GET", "/info")["user"] == name
    own, browsers = user.json("GET", "/tokens")
    assert (browsers["kind"], browsers["parent"], browsers["role"]) == ("browser", own["id"], "user")


def test_no_other_route_takes_a_ticket():
    def takes_ticket(access):
        try:
            access.check_role(Caller("admin", Role.ADMIN, has_only_ticket=True))
        except ForbiddenError:
            return False
        return True

    assert list(filter(takes_ticket, Access)) == [Access.SIGNING_IN]
    assert {each.path for each in endpoints if takes_ticket(each.access)} == {SESSION}


def test_a_browser_cannot_renew_itself_and_signs_only_itself_out(grid, admin):
    user = admin.as_new("user", new_name("ada"))
    one, other = (browser_of(grid.url, ticket_of(user)) for _ in range(2))
    assert [status(one, "POST", SESSION), status(one, "POST", "/console/links")] == [403, 403]
    assert [status(user, "DELETE", SESSION), status(one, "DELETE", SESSION)] == [403, 200]
    assert [status(one), status(other), status(user)] == [401, 200, 200]


def test_the_audit_log_names_the_browser_that_made_a_token(grid, admin):
    browser = browser_of(grid.url, grid.token)
    made = browser.json("POST", "/tokens", {"role": "user", "user": new_name("ada")})
    (entry,) = admin.json("GET", f"/audit?subject={made['id']}")["entries"]
    assert f"by the browser {browser.json('GET', SESSION)['token_id']}" in entry["details"]


def test_a_browser_ends_with_the_token_that_signed_it_in(grid, admin):
    own = admin.json("POST", "/tokens", {"role": "user", "user": new_name("ada"), "expires": "1h"})
    issued = Rest(grid.url, own["token"]).json("POST", SESSION)
    browser, ticket = Rest(grid.url, issued["token"]), Rest(grid.url, ticket_of(Rest(grid.url, own["token"])))
    assert (issued["expires"], status(browser)) == (own["expires"], 200)
    admin.json("DELETE", f"/tokens/{own['id']}")
    assert [status(browser), status(ticket, "POST", SESSION)] == [401, 401]


@pytest.mark.parametrize(
    ("at", "page"),
    [(None, "/"), (17, "/applications/17"), ("17_3", "/jobs/17_3"), ("17:search[3]", "/jobs/17%3Asearch%5B3%5D")],
)
def test_a_link_opens_at_what_was_asked_for(grid, at, page):
    with Grid(grid.url, grid.token) as client:
        link = client.console_link(at)
        with pytest.raises(InvalidError, match="is not an id"):
            client.console_link("17?ticket=x")
    assert link.url.startswith(f"{grid.url}/console/#{page}?ticket=") and grid.token not in link.url
    assert timedelta(0) < link.expires - datetime.now(UTC) <= timedelta(minutes=2)


@pytest.mark.parametrize(
    ("platform", "variables", "expected"),
    [
        ("linux", {"TERM": "xterm", "DISPLAY": ""}, False),
        ("linux", {"WAYLAND_DISPLAY": "wayland-0"}, True),
        ("linux", {"SSH_CONNECTION": "x", "BROWSER": "helper"}, True),
        ("darwin", {}, True),
        ("darwin", {"SSH_CONNECTION": "x"}, False),
    ],
)
def test_a_browser_is_started_only_where_it_can_be_seen(platform, variables, expected):
    assert has_browser(platform, variables) is expected


@pytest.mark.slow
def test_the_command_gives_a_browser_the_link_or_prints_it(grid, tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"):
        monkeypatch.delitem(grid.env, name, raising=False)
    monkeypatch.setitem(grid.env, "SSH_CONNECTION", "from afar")
    links = [grid.cli("console").stdout.strip()]
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" >> {tmp_path}/opened\n')
    browser.chmod(0o700)
    monkeypatch.setitem(grid.env, "BROWSER", str(browser))
    links += [grid.cli("console", "--print").stdout.strip(), grid.json("console")["url"]]
    app = grid.json("submit", "--", "true")["id"]
    for wrong in ("99999999", f"{app}_7", f"{app}:other", "17.3"):
        assert grid.cli("console", wrong, check=False).returncode == 2
    assert "ticket" not in (done := grid.cli("console", app)).stdout + done.stderr
    (opened,) = (tmp_path / "opened").read_text().split()
    assert f"#/applications/{app}?" in opened
    for link in (*links, opened):
        assert browser_of(grid.url, link.partition("?ticket=")[2]).json("GET", "/info")["user"] == "admin"


@pytest.mark.slow
def test_replicas_honour_a_ticket_once_and_a_new_bootstrap_token_signs_browsers_out(make_grid):
    grid = make_grid(workers=0, scale={"api": 2})
    replicas = [grid.url_of("api"), grid.url_of("api-2")]
    ticket = ticket_of(Rest(replicas[0], grid.token))
    assert [status(Rest(url, ticket), path=SESSION) for url in replicas] == [200, 200]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda url: Rest(url, ticket).request("POST", SESSION), replicas * 4))
    assert sorted(each.status for each in answers) == [201, *[401] * 7]
    token = next(each.json()["token"] for each in answers if each.status == 201)
    assert [status(Rest(url, token)) for url in replicas] == [200, 200]

    (file := grid.home / "local/settings.json").write_text(
        file.read_text().replace(grid.token, "another-bootstrap-token")
    )
    assert json.loads(file.read_text())["secrets"]["bootstrap_token"] == "another-bootstrap-token"
    grid.cli("down")
    grid.cli("up")
    wait_until(lambda: status(Rest(grid.url, token)) == 401)
    assert status(browser_of(grid.url, "another-bootstrap-token")) == 200
