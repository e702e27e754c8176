"""The console's pages for volunteers, flocks and promotion."""

import pytest
from playwright.sync_api import expect

from tests.console.steps import answer, fill, press, submit
from tests.console.volunteering import expect_status, open_link, start
from tests.support.browser import NARROW
from tests.support.grid import new_name
from tests.support.pairs import add_lender
from tests.support.rest import Rest
from tests.support.trees import promotable
from tests.support.wasm import PI, build

pytestmark = pytest.mark.slow


def test_a_link_is_made_used_by_two_tabs_and_revoked(module_grid, new_tab):
    page = (tab := new_tab(module_grid, viewport=NARROW)).open("/volunteers")
    dialog = answer(page, "New link", "Make the link")
    url = dialog.locator(".copyable code").text_content()
    press(dialog, "Done")
    helpers = [open_link(new_tab(module_grid, signed_in=False), url) for _ in range(2)]
    [name] = set(map(start, helpers))
    rows = page.get_by_role("table", name="Tabs").get_by_role("row", name=name).filter(has_text="idle")
    expect(rows).to_have_count(2)
    assert tab.fits()
    rows.first.get_by_role("link").click()
    expect(page.get_by_role("group", name="CPUs")).to_contain_text("0 of 4")
    link = Rest(module_grid.url, module_grid.token).json("GET", "/volunteers/links")[-1]
    answer(tab.open("/volunteers"), f"Revoke {link['id']}", "Revoke")
    expect_status(helpers[0], "This tab cannot start")


def test_a_webassembly_module_is_added_and_submitted_for_volunteers(module_grid, new_tab, tmp_path):
    page = new_tab(module_grid).open("/modules")
    press(page, "New module")
    fill(page, {"Name": (name := new_name("pi"))})
    page.get_by_label("ZIP, tar or program", exact=True).set_input_files(build(PI, tmp_path))
    press(page, "Create")
    expect(page.get_by_role("alert")).to_contain_text("its platform is wasm32-wasi")
    page.get_by_label("Platform").select_option("wasm32-wasi")
    press(page, "Create")
    page.get_by_role("row", name=name).get_by_role("link", name="Use").click()
    press(page, "Program")
    fill(page, {"Program": "pi", "Arguments": "1\n1000"})
    page.get_by_text("More options").click()
    for label in ("Let volunteers run it", "Keep it in this grid"):
        page.get_by_label(label).check()
    with page.expect_request(lambda request: "idempotency-key" in request.headers) as sent:
        application = submit(page)
    step = sent.value.post_data_json["steps"]["main"]
    assert (step["volunteers"], step["flock"]) == (True, False)
    module_grid.cli("cancel", application)


def test_a_hosts_policy_for_guests_is_narrowed_and_closed(module_grid, new_tab):
    rest, name = Rest(module_grid.url, module_grid.token), new_name("physics")
    rest.as_new("user", name)
    page = new_tab(module_grid).open("/flocks")
    row, edit = page.get_by_role("row", name=name), f"Edit the guests of {name}"
    answer(page, edit, "Save", {"Users of the other grid": "ada, grace", "Requirements": 'Site != "<b>"'})
    expect(row).to_contain_text('Only the jobs of ada, grace; where Site != "<b>"')
    press(page, edit)
    page.get_by_role("dialog").get_by_role("combobox").select_option("Denied")
    press(page, "Save")
    expect(row).to_contain_text("denied")
    [guests] = [user["guests"] for user in rest.json("GET", "/users") if user["name"] == name]
    assert (guests["allowed"], guests["users"]) == (False, ["ada", "grace"])


def test_a_flock_is_added_and_removed(module_grid, make_grid, new_tab):
    host = make_grid(workers=0)
    page = (tab := new_tab(module_grid, viewport=NARROW)).open("/flocks")
    fields = {"Name": "campus", "Address": module_grid.url, "Token": module_grid.token}
    dialog = answer(page, "Add a flock", "Add", fields)
    expect(dialog.get_by_role("alert")).to_be_visible()
    tab.forgive("status of 4")
    fill(dialog, {"Address": host.url, "Token": host.json("user", "add", "faraway")["token"]})
    press(dialog, "Add")
    expect(row := page.get_by_role("row", name="campus")).to_contain_text("idle")
    assert tab.fits()
    row.get_by_role("link").click()
    expect(page.get_by_role("region", name="Machine")).to_contain_text("Another grid")
    answer(tab.open("/flocks"), "Remove campus", "Remove")
    expect(page.get_by_text("No flocks yet")).to_be_visible()


def test_a_worker_is_promoted_and_demoted(module_grid, new_tab):
    master, recruit = new_name("master"), new_name("recruit")
    add_lender(module_grid, master, *promotable(module_grid))
    add_lender(module_grid, recruit)
    page = new_tab(module_grid).open(f"/workers/{master}")
    answer(page, "Promote", "Promote", {"Workers to recruit": f'Name == "{recruit}"'})
    expect(page.get_by_role("region", name="Its own grid")).to_contain_text("leading", timeout=180_000)
    page.get_by_role("table", name="Recruits").get_by_role("link", name=recruit).click()
    page.get_by_role("region", name="Machine").get_by_role("link", name=master).click()
    answer(page, "Demote", "Demote")
    expect(page.get_by_role("button", name="Promote")).to_be_visible(timeout=90_000)
