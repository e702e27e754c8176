import os
import signal

import pytest
from playwright.sync_api import expect

from idlegrid import Grid
from tests.support.grid import new_name
from tests.support.parking import park_numbers
from tests.support.rest import Rest
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def admin(grid):
    with Grid(grid.url, grid.token) as client:
        yield client


def link_for(grid, user, page="/tokens"):
    return Rest(grid.url, user.token).json("POST", "/console/links")["url"].replace("#/?", f"#{page}?")


def kinds_of(admin, user):
    return [each.kind for each in admin.tokens() if each.user == user.name]


def stored(page):
    return page.evaluate("() => JSON.stringify([{...localStorage}, {...sessionStorage}, document.cookie])")


def paste(page, text):
    page.get_by_label("Or paste a token").fill(text)
    page.get_by_role("button", name="Sign in").click()


def test_a_link_signs_in_once_and_signing_out_revokes(grid, admin, new_tab):
    user = admin.admin.add_user(new_name("ada"))
    page, late = new_tab(grid, signed_in=False).page, new_tab(grid, signed_in=False)
    page.goto(link := link_for(grid, user))
    expect(page.get_by_role("row", name="this browser")).to_contain_text(f"from {user.id}")
    assert page.url == f"{grid.url}/console/#/tokens"
    assert user.token not in stored(page) and link.partition("ticket=")[2] not in stored(page)
    late.page.goto(link)
    expect(late.page.get_by_text("That link has been used")).to_be_visible()
    late.forgive("status of 401")

    page.reload()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    wait_until(lambda: page.wait_for_timeout(50) or kinds_of(admin, user) == ["standard"])


def test_a_pasted_token_is_exchanged_and_its_revocation_signs_out(grid, admin, new_tab):
    user = admin.admin.add_user(new_name("ada"))
    tab = new_tab(grid, signed_in=False)
    paste(page := tab.open("/groups"), admin.create_token("worker").token)
    expect(page.get_by_role("alert")).to_contain_text("a worker's token")
    tab.forgive("status of 403")
    paste(page, f' "{user.token}" ')
    expect(page.get_by_role("heading", name="Groups")).to_be_visible()
    assert user.token not in stored(page) and kinds_of(admin, user) == ["standard", "browser"]
    admin.revoke_token(user.id)
    expect(page.get_by_text("You were signed out")).to_be_visible()
    tab.forgive("Failed to load resource")


def test_anothers_link_asks_first_and_ones_own_changes_nothing(grid, admin, new_tab):
    ada, grace = (admin.admin.add_user(new_name(name)) for name in ("ada", "grace"))
    page = new_tab(grid, signed_in=False).page
    page.goto(link_for(grid, ada))
    expect(account := page.locator(".account")).to_contain_text(ada.name)
    before = stored(page)

    page.goto(link_for(grid, ada, "/groups"))
    expect(page.get_by_role("heading", name="Groups")).to_be_visible()
    page.goto(link_for(grid, grace))
    expect(page.get_by_role("button", name="Stay signed in")).to_be_focused()
    page.keyboard.press("Enter")
    wait_until(lambda: page.wait_for_timeout(50) or kinds_of(admin, grace) == ["standard"])
    assert stored(page) == before and kinds_of(admin, ada) == ["standard", "browser"]

    page.goto(link_for(grid, grace))
    page.get_by_role("button", name="Switch user").click()
    expect(account).to_contain_text(grace.name)
    wait_until(lambda: page.wait_for_timeout(50) or kinds_of(admin, ada) == ["standard"])


def test_dead_letters_are_replayed_while_no_coordinator_answers(make_grid, new_tab):
    grid = make_grid(workers=0)
    known = new_tab(grid, signed_in=False)
    known.page.goto(grid.json("console")["url"].replace("#/?", "#/queues?"))
    expect(known.page.get_by_role("table", name="Queues")).to_be_visible()
    os.kill(coordinator := grid.pid("coordinator"), signal.SIGSTOP)
    try:
        park_numbers(grid, 2, "idlegrid.discarded")
        known.page.reload()
        known.page.get_by_role("link", name="Inspect").click()
        known.page.get_by_role("button", name="Send only this back").click()
        expect(known.page.get_by_text("Replayed 1 message")).to_be_visible()

        tab = new_tab(grid, signed_in=False)
        paste(page := tab.open("/queues/parked"), grid.token)
        page.get_by_role("button", name="Replay").click(timeout=60_000)
        expect(page.get_by_text("Nothing is parked")).to_be_visible()
        assert grid.token not in stored(page)
        tab.forgive("status of 503")
        tab.open("/health")
        expect(page.get_by_role("alert")).to_contain_text("coordinator")
        refused = grid.cli("console", check=False)
        assert (refused.returncode, "bootstrap token" in refused.stderr) == (3, True)
    finally:
        os.kill(coordinator, signal.SIGCONT)
