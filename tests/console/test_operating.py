import os
import re
import shlex
import signal

import pytest
from playwright.sync_api import expect

from idlegrid import Grid
from idlegrid_runtime.topology import DEAD_EXCHANGE
from tests.console.steps import answer, press
from tests.support.browser import NARROW
from tests.support.grid import new_name
from tests.support.parking import park_numbers, send, take_all
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def grid(module_grid):
    return module_grid


@pytest.fixture
def client(grid):
    with Grid(grid.url, grid.token) as client:
        yield client


def test_dead_letters_are_inspected_replayed_and_purged(grid, client, new_tab):
    take_all(grid, "elsewhere")
    headers = {"parked-queue": "elsewhere"}
    send(grid, DEAD_EXCHANGE, "kept.parked", [MARKUP.encode()], headers=headers, type=MARKUP)
    park_numbers(grid, 24, "elsewhere")
    page = new_tab(grid).open("/queues")
    expect(page.get_by_text("25 messages could not be handled")).to_be_visible()
    page.get_by_role("link", name="Inspect").click()
    expect(page.get_by_role("region", name=f"1. {MARKUP}").locator("pre")).to_have_text(MARKUP)
    expect(page.get_by_text("the oldest 20 of 25")).to_be_visible()
    press(page, "Replay")
    expect(page.get_by_text("Nothing is parked")).to_be_visible()
    assert len(take_all(grid, "elsewhere")) == 25

    park_numbers(grid, 2, "elsewhere")
    expect(page.get_by_text("The queue now has 2 messages")).to_be_visible()
    assert len(list(client.admin.audit(action="peek_queue"))) == 2
    press(page, "Refresh")
    press(page, "Purge")
    park_numbers(grid, 1, "elsewhere")
    press(page.get_by_role("dialog"), "Destroy")
    expect(page.get_by_text("Purged 2 messages")).to_be_visible()
    wait_until(lambda: len(client.admin.peek()) == 1)
    client.admin.purge()


def test_a_look_that_fails_is_not_repeated_unasked(grid, new_tab):
    tab, looks = new_tab(grid), []
    tab.page.route("**/messages?*", lambda route: looks.append(route.fulfill(status=503, json={"detail": "away"})))
    expect(tab.open("/queues/parked").get_by_role("alert")).to_contain_text("away")
    with tab.page.expect_request("**/api/v1/queues"):
        pass
    assert len(looks) == 1
    tab.forgive("status of 503")


def test_a_groups_administrator_adds_drains_and_revokes_a_worker(grid, client, new_tab):
    keeper = client.admin.add_user(new_name("keeper"))
    client.admin.set_group(group := new_name("lab"), administrators=[keeper.name])
    page = new_tab(grid, keeper.token).open("/workers")
    dialog = answer(page, "Add a worker", "Make the command")
    press(dialog, "At any time")
    expect(command := dialog.locator(".copyable code")).to_contain_text("idlegrid worker start --policy dedicated")
    worker = grid.start_worker("pc-1", *shlex.split(command.text_content())[3:], "--attr", f'Room="{MARKUP}"')
    press(dialog, "Done")
    expect(page.get_by_role("row", name="pc-1")).to_contain_text(group)

    rows = page.get_by_role("table", name="Workers").get_by_role("link")
    page.get_by_label("Search by name").press_sequentially("LOC")
    expect(rows).to_have_text(["local-1"])
    expect(page.get_by_label("Search by name")).to_be_focused()
    page.get_by_label("Search by name").fill("")
    page.get_by_label("ClassAd constraint").press_sequentially("Room =!= undefined\n")
    expect(rows).to_have_text(["pc-1"])
    rows.click()
    expect(page.get_by_role("row", name="Room")).to_contain_text(MARKUP)
    expect(page.get_by_role("region", name="Why it is idle")).to_contain_text("no job is queued")

    answer(page, "Drain", "Drain")
    expect(state := page.locator(".page-head .badge")).to_have_text("draining")
    press(page, "Resume")
    expect(state).to_have_text("idle")
    answer(page, "Revoke the machine", "Revoke")
    expect(page.get_by_role("region", name="Machine")).to_contain_text("Revoked")
    assert worker.wait(60) == 3


def test_a_long_list_of_workers_is_paged(grid, client, new_tab):
    tab = new_tab(grid)
    real = tab.context.request.get(f"{grid.url}/api/v1/workers", headers={"Authorization": f"Bearer {grid.token}"})
    fleet = [real.json()[0] | {"name": f"pc-{number:04}"} for number in range(250)]

    def list_workers(route):
        offset, limit = (int(re.search(rf"{name}=(\d+)", route.request.url)[1]) for name in ("offset", "limit"))
        route.fulfill(json=fleet[offset : offset + limit])

    tab.page.route(re.compile(r"/api/v1/workers\?"), list_workers)
    rows = tab.open("/workers?search=pc").get_by_role("table", name="Workers").get_by_role("link")
    for first, last in ((0, 99), (100, 199), (200, 249)):
        expect(rows).to_have_text([each["name"] for each in fleet[first : last + 1]])
        tab.page.get_by_role("button", name="Next").click(force=True)
    assert tab.page.url.endswith("page=3")


def test_a_groups_policy_is_made_changed_and_removed(grid, client, new_tab):
    def stored():
        return next((each for each in client.admin.groups() if each.name == "library"), None)

    page = (tab := new_tab(grid)).open("/groups")
    dialog = answer(page, "New group", "Save", {"Name": "library", "Hours": "nonsense", "Who comes first": "a, b"})
    expect(dialog.get_by_role("alert")).to_contain_text("nonsense")
    tab.forgive("status of 400")
    dialog.get_by_label("Hours").fill("never")
    press(dialog, "Save")
    expect(card := page.get_by_role("region", name="library")).to_contain_text("closed now")
    expect(page.get_by_text("No user belongs to a or b yet")).to_be_visible()
    client.admin.set_group("library", disk=1_234_567_891, allowed=["a"])
    page.reload()
    answer(page, "Edit library", "Save", {"Hours": "", "Time zone": "Europe/Berlin", "May be used by": ""})
    expect(card).to_contain_text("open now")
    group = stored()
    assert (group.hours, group.time_zone, group.allowed) == (None, "Europe/Berlin", None)
    assert (group.disk, group.preferred) == (1_234_567_891, ["a", "b"])
    answer(page, "Remove library", "Remove")
    expect(card).to_be_hidden()
    assert stored() is None


def test_a_user_is_added_limited_and_removed_and_all_is_audited(grid, client, new_tab):
    page = (tab := new_tab(grid, viewport=NARROW)).open("/users")
    dialog = answer(page, "Add a user", "Add", {"Name": "constructor"})
    with Grid(grid.url, dialog.locator(".copyable code").first.text_content()) as theirs:
        assert theirs.info().user == "constructor"
    press(dialog, "Done")
    fields = {"Weight": "2.5", "Most jobs at once": "1,5", "Most stored": "2 GiB", "Most queued jobs": "none"}
    dialog = answer(page, "Edit constructor", "Save", fields | {"Groups of users": "physics staff"})
    expect(dialog.get_by_role("alert")).to_contain_text("Most jobs at once: “1,5” is not a whole number")
    dialog.get_by_label("Most jobs at once").fill("1,500")
    press(dialog, "Save")
    expect(dialog).to_be_hidden()
    user = next(each for each in client.admin.users() if each.name == "constructor")
    assert (user.weight, user.max_running, user.max_stored, user.max_queued) == (2.5, 1500, 2 << 30, None)
    assert user.groups == ["physics", "staff"]
    answer(page, "Edit the default quotas", "Save", {"Most queued jobs": "100000"})
    expect(page.get_by_role("region", name="Default quotas")).to_contain_text("100,000")
    answer(page, "Remove constructor", "Remove")
    expect(page.get_by_role("row", name="constructor")).to_contain_text("No token")

    tab.open("/audit")
    page.get_by_label("Subject").fill("constructor")
    expect(page.get_by_role("table").locator("strong")).to_have_text(["remove user", "set user"])
    assert tab.fits()


def test_a_token_is_shown_once_and_revoked(grid, client, new_tab):
    added = grid.cli("user", "add", name := new_name("ada"))
    assert f"no connected worker takes {name}'s jobs" in added.stderr
    client.revoke_token(added.stdout.strip())
    press(page := new_tab(grid).open("/tokens"), "New token")
    (dialog := page.get_by_role("dialog")).get_by_label("User", exact=True).select_option(name)
    press(dialog, "Create")
    expect(dialog).to_contain_text(f"No connected worker takes {name}'s jobs")
    secret = dialog.locator(".copyable code").first.text_content()
    page.keyboard.press("Escape")
    (token,) = (each for each in client.tokens() if each.user == name)
    expect(row := page.get_by_role("row", name=token.id)).to_contain_text(name)
    assert secret not in page.content()
    answer(page, f"Revoke {token.id}", "Back")
    assert token in client.tokens()
    answer(page, f"Revoke {token.id}", "Revoke")
    expect(row).to_be_hidden()
    assert token not in client.tokens()


def test_a_plain_user_is_offered_nothing_that_would_be_refused(grid, client, new_tab):
    client.admin.set_group(group := new_name("lab"), disk="1G")
    tab = new_tab(grid, client.admin.add_user(new_name("ada")).token)
    for address, text in (("/workers", "local-1"), ("/workers/local-1", "OpSys"), ("/groups", group)):
        expect(main := tab.open(address).get_by_role("main")).to_contain_text(text)
        expect(main.get_by_role("button", name=re.compile("Add|Drain|Revoke|Edit|Remove|New"))).to_have_count(0)


def test_a_warehouse_is_repaired_found_missing_and_forgotten(make_grid, new_tab):
    grid = make_grid(workers=0, scale={"warehouse": 2})
    page = (tab := new_tab(grid)).open("/warehouses")
    expect(page.get_by_text("healthy")).to_have_count(2)
    answer(page, "Repair", "Repair")
    expect(page.get_by_text("The repair has begun")).to_be_visible()
    os.kill(frozen := grid.pid("warehouse-2"), signal.SIGSTOP)
    try:
        tab.open("/health")
        expect(page.get_by_role("alert")).to_contain_text("Broken: warehouse")
        tab.open("/warehouses")
        page.get_by_role("button", name="Forget").click()
        press(page.get_by_role("dialog"), "Forget")
        expect(page.get_by_text("With one warehouse")).to_be_visible()
    finally:
        os.kill(frozen, signal.SIGCONT)
