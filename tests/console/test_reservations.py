from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.console.steps import answer, fill, press, submit
from tests.support.browser import NARROW
from tests.support.grid import new_name
from tests.support.rest import Rest
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

ZONE = "Asia/Kathmandu"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def grid(module_grid):
    """With four CPUs that any user may reserve three of."""
    admin, name = Rest(module_grid.url, module_grid.token), new_name("pc")
    module_grid.start_worker(name, "--cpus", "4")
    wait_until(lambda: any(each["name"] == name for each in module_grid.json("workers")))
    module_grid.worker_name = name
    yield module_grid
    for each in admin.json("GET", "/reservations?current=true"):
        admin.request("POST", f"/reservations/{each['id']}/cancel")
    module_grid.cli("workers", "drain", name)


@pytest.fixture
def token(grid):
    return grid.json("user", "add", new_name("ada"))["token"]


def ask(page, cpus, start, length="1h"):
    fill(page, {"CPUs": cpus, "Start": start, "For": length})
    press(page, "Ask for an offer")
    return page.get_by_role("group", name="Answer")


def reserve(rest, **request):
    made = rest.json("POST", "/reservations", {"cpus": 3, "start": "+1h", "duration": "1h", "confirm": True} | request)
    assert made["id"], made
    return made


def test_an_offer_is_confirmed_submitted_into_and_cancelled(grid, token, new_tab):
    rest, tab = Rest(grid.url, token), new_tab(grid, token, timezone_id=ZONE, viewport=NARROW)
    page = tab.open("/reservations")
    start = (datetime.now(ZoneInfo(ZONE)) + timedelta(hours=5)).replace(second=0, microsecond=0)
    offer = ask(page, "2", f"{start:%H:%M}", "90m")
    expect(offer).to_contain_text("3.00 for 2 CPUs and 1h 30m")
    expect(offer.get_by_role("timer")).to_be_visible()
    offer.get_by_role("button", name="Confirm").click()
    expect(page.get_by_role("table", name="Reservations")).to_contain_text("confirmed")
    expect(page.get_by_role("img", name="1 reservation over time")).to_be_visible()
    [made] = rest.json("GET", "/reservations")
    assert (made["state"], datetime.fromisoformat(made["start"])) == ("confirmed", start)
    assert tab.fits()

    offer.get_by_role("link", name="Submit work").click()
    expect(page.get_by_label("Reservation", exact=True)).to_have_value(made["id"])
    fill(page, {"Command": "true"})
    application = submit(page)
    expect(page.get_by_role("region", name="Why it is waiting")).to_contain_text(f"eservation {made['id']}")
    expect(page.get_by_role("region", name="Why it is waiting")).to_contain_text(f"{start:%-I:%M}")

    answer(tab.open("/reservations"), f"Cancel reservation {made['id']}", "Cancel it")
    expect(page.get_by_text("Nothing is reserved")).to_be_visible()
    press(page, "Past")
    expect(page.get_by_role("table", name="Reservations")).to_contain_text("cancelled")
    assert rest.wait(application)["state"] == "succeeded"


def test_the_nearest_time_is_a_click_away_and_a_new_offer_replaces_the_last(grid, token, new_tab):
    rest = Rest(grid.url, token)
    others = reserve(Rest(grid.url, grid.token).as_new("user", new_name("grace")), start="+10m")
    page = new_tab(grid, token).open("/reservations")
    said = ask(page, "3", "+20m")
    expect(said).to_contain_text("Not possible")
    expect(said.get_by_role("button", name="only 1 CPU")).to_be_visible()
    said.get_by_role("button", name="3 CPUs for 3.00").click()
    expect(said).to_contain_text("offered")
    [first] = rest.json("GET", "/reservations")
    assert first["start"] == others["end"]

    fill(page, {"For": "2h"})
    press(page, "Ask for an offer")
    expect(said).to_contain_text("6.00 for 3 CPUs")
    [second] = rest.json("GET", "/reservations?current=true")
    assert second["start"] == first["start"] and second["id"] != first["id"]


def test_an_offer_lapses_by_the_grids_clock_and_not_the_browsers(grid, token, new_tab):
    rest, tab = Rest(grid.url, token), new_tab(grid, token)
    tab.page.clock.install(time=datetime.now(UTC) + timedelta(hours=3))
    page = tab.open("/reservations")
    expect(ask(page, "1", "+1h").get_by_role("timer")).to_be_visible()
    brief = reserve(rest, cpus=1, confirm=False, hold="10s")
    confirm = page.get_by_role("button", name=f"Confirm reservation {brief['id']} ")
    expect(confirm).to_be_visible()
    expect(confirm).to_have_count(0)
    expect(page.get_by_role("table", name="Reservations").get_by_role("button", name="Confirm")).to_have_count(1)


def test_bad_input_names_its_field_and_stays(grid, token, new_tab):
    page = new_tab(grid, token).open("/reservations")
    for typed, complaint in [
        (("two", "+1h", "1h"), "CPUs: “two”"),
        (("2", "2030-02-30 10:00", "1h"), "Start: there is no such time"),
        (("2", "+1h", "60"), "For: “60” is not a duration"),
    ]:
        ask(page, *typed)
        expect(page.get_by_role("alert")).to_contain_text(complaint)
    expect(page.get_by_label("For", exact=True)).to_have_value("60")


def test_one_that_the_grid_could_no_longer_keep_is_marked(grid, token, new_tab):
    made = reserve(Rest(grid.url, token), requirements=f'Name != "{MARKUP}"')
    table = new_tab(grid).open("/reservations").get_by_role("table", name="Reservations")
    expect(table).to_contain_text(MARKUP)
    expect(table).to_contain_text(made["owner"])
    expect(table.get_by_role("link", name="Submit work")).to_have_count(0)
    expect(table).not_to_contain_text("at risk")
    grid.cli("workers", "drain", grid.worker_name)
    expect(table).to_contain_text("at risk")


def test_an_administrator_limits_what_a_user_may_reserve(grid, new_tab):
    token = grid.json("user", "add", name := new_name("ada"))["token"]
    page = new_tab(grid).open(f"/users?search={name}")
    answer(page, f"Edit {name}", "Save", {"Most CPUs reserved": "50%"})
    expect(page.get_by_role("row", name=name)).to_contain_text("50% reserved")
    said = ask(new_tab(grid, token).open("/reservations"), "3", "+1h")
    said.get_by_role("button", name="only 2 CPUs").click()
    expect(said).to_contain_text("2.00 for 2 CPUs")
