import csv
import io

import pytest
from playwright.sync_api import expect

from idlegrid_model.prices import format_cost
from tests.console.steps import answer, press
from tests.support.browser import NARROW
from tests.support.grid import new_name
from tests.support.rest import Rest
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

MARKUP = "=<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def grid(module_grid):
    return module_grid


@pytest.fixture
def admin(grid):
    return Rest(grid.url, grid.token)


def new_user(grid, stem):
    name = new_name(stem)
    return name, grid.json("user", "add", name)["token"]


def run(rest, name):
    workflow = {"name": name, "steps": {"main": {"run": ["sleep", "0.2"]}}}
    application = rest.json("POST", "/applications", workflow)["id"]
    status = rest.wait(application)
    wait_until(lambda: rest.json("GET", f"/usage?application={application}")["rows"])
    return status


def test_a_report_is_narrowed_charted_and_downloaded(grid, admin, new_tab):
    admin.json("PATCH", "/groups/lab", {"prices": {"cpu": 36_000}})
    grid.start_worker("lab-1", "--group", "lab")
    (ada, token), (grace, others_token) = new_user(grid, "ada"), new_user(grid, "grace")
    own, others = run(Rest(grid.url, token), MARKUP), run(Rest(grid.url, others_token), "constructor")
    assert own["cost"] >= 2

    page = new_tab(grid, timezone_id="Asia/Kathmandu").open("/usage")
    table, total = page.get_by_role("table", name="Usage"), page.get_by_role("group", name="Cost", exact=True)
    expect(table.get_by_role("row", name=grace)).to_contain_text(format_cost(others["cost"]))
    expect(total).to_contain_text(format_cost(own["cost"] + others["cost"]))
    page.get_by_role("img", name="Cost by the day").press("End")
    expect(page.locator(".chart-reading")).to_contain_text(f"{format_cost(own['cost'])} {ada}")
    table.get_by_role("link", name=ada).click()
    expect(table).to_contain_text(MARKUP)
    expect(total).to_contain_text(format_cost(own["cost"]))

    press(page, "Download CSV")
    page.get_by_role("dialog").get_by_label("Group").check()
    with page.expect_download() as download:
        press(page, "Download")
    [row] = csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig")))
    assert (row["application"], row["group"], float(row["cost"])) == (own["id"], "lab", pytest.approx(own["cost"]))
    press(page, "Last month")
    expect(page.get_by_text("Nothing was used")).to_be_visible()

    tab = new_tab(grid, token, viewport=NARROW)
    page = tab.open(f"/jobs/{own['id']}_0")
    expect(page.get_by_role("group", name="Cost")).to_contain_text(format_cost(own["cost"]))
    expect(page.get_by_role("table", name="Attempts")).to_contain_text("group lab")
    tab.open("/usage")
    expect(page.get_by_role("table", name="Usage").get_by_role("link")).to_have_text([f"{MARKUP} ({own['id']})"])
    assert tab.fits()


def test_prices_are_shown_to_all_and_set_by_those_who_may(grid, admin, new_tab):
    name, token = new_user(grid, "ada")
    admin.json("PATCH", "/groups/library", {"administrators": [name]})
    answer(new_tab(grid).open("/groups"), "Edit the default prices", "Save", {"Price of a GPU-hour": "7"})
    wait_until(lambda: admin.json("GET", "/prices")["default"] == {"cpu": 1, "memory": 0, "gpu": 7})

    tab = new_tab(grid, token)
    page = tab.open("/groups")
    expect(page.get_by_role("region", name="Default prices")).to_contain_text("7.00")
    expect(page.get_by_role("button", name="Edit")).to_have_count(1)
    dialog = answer(page, "Edit library", "Save", {"Price of a CPU-hour": "0,125"})
    expect(dialog.get_by_role("alert")).to_contain_text("Price of a CPU-hour: “0,125” is not an amount")
    press(dialog, "Back")
    answer(page, "Edit library", "Save", {"Price of a CPU-hour": "0.125"})
    expect(page.get_by_role("region", name="library")).to_contain_text("0.125")
    assert admin.json("GET", "/prices")["groups"]["library"] == {"cpu": 0.125, "memory": 0, "gpu": 7}
    expect(tab.open("/usage").get_by_role("row", name="Group library")).to_contain_text("0.125")

    emptied = {f"Price of a {unit}-hour": "" for unit in ("CPU", "GiB", "GPU")}
    answer(tab.open("/groups"), "Edit library", "Save", emptied)
    wait_until(lambda: "library" not in admin.json("GET", "/prices")["groups"])
