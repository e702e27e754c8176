from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.console.steps import answer, fill, press, submit
from tests.support.browser import NARROW
from tests.support.grid import new_name
from tests.support.rest import Rest

pytestmark = pytest.mark.slow

ZONE = "Asia/Kathmandu"


@pytest.fixture(scope="module")
def grid(module_grid):
    """A second of a CPU costs 1."""
    Rest(module_grid.url, module_grid.token).json("PATCH", "/prices", {"cpu": 3600})
    return module_grid


@pytest.fixture
def rest(grid):
    return Rest(grid.url, grid.token)


def level_of(rest, application):
    return rest.json("GET", f"/applications/{application}")["service_level"]


def card(page):
    return page.get_by_role("region", name="Deadline and budget")


def test_a_deadline_out_of_reach_is_marked_until_it_is_moved(grid, rest, new_tab):
    tab = new_tab(grid, timezone_id=ZONE, viewport=NARROW)
    page = tab.open("/submit")
    page.get_by_text("Time and cost").click()
    fill(page, {"Command": "sleep 600", "Name": "late", "Each job takes about": "10m", "Deadline": "2030-02-30 9:00"})
    preview = page.get_by_role("region", name="Preview")
    expect(preview).to_contain_text("Deadline: there is no such time")
    fill(page, {"Deadline": "+5m"})
    expect(preview.locator("[aria-busy=false]")).to_contain_text("1 job")
    press(page, "Predict time and cost")
    expect(preview).to_contain_text("deadline is at risk")
    application = submit(page)
    expect(card(page).get_by_role("group", name="Deadline")).to_contain_text("at risk")
    expect(card(page)).to_contain_text("after it")
    assert tab.fits()
    expect(tab.open("/applications").get_by_role("row", name="late")).to_contain_text("deadline at risk")
    assert tab.fits()

    later = (datetime.now(ZoneInfo(ZONE)) + timedelta(days=2)).replace(second=0, microsecond=0)
    tab.open(f"/applications/{application}")
    answer(page, "Change the deadline or the budget", "Save", {"Deadline": f"{later:%Y-%m-%d %H:%M}"})
    expect(card(page).get_by_role("group", name="Deadline")).to_contain_text("reachable")
    assert datetime.fromisoformat(level_of(rest, application)["deadline"]) == later
    card(page).get_by_text("Events").click()
    expect(page.get_by_role("list", name="Events")).to_contain_text("deadline at risk")
    expect(page.get_by_role("list", name="Events")).to_contain_text("amended by admin")

    answer(page, "Change the deadline or the budget", "Save", {"Deadline": ""})
    expect(card(page)).to_have_count(0)
    answer(page, "Set a deadline or budget", "Save", {"Budget": "5000"})
    expect(card(page).get_by_role("group", name="Budget")).to_contain_text("5,000.00")
    rest.json("POST", f"/applications/{application}/cancel")


def test_jobs_that_are_held_for_the_budget_go_on_when_it_is_raised(grid, rest, new_tab):
    page = new_tab(grid).open("/submit?kind=workflow")
    page.get_by_text("Time and cost").click()
    fill(page, {"YAML or JSON": "budget: 1000\nsteps: {nap: {array: 1-8, shell: sleep 0.5}}", "Budget": "0.5"})
    application = submit(page)
    expect(page.get_by_text("budget used up")).to_be_visible()
    expect(page.get_by_role("button", name="Release")).to_have_count(0)

    token = grid.json("user", "add", reader := new_name("grace"))["token"]
    grid.cli("share", application, "--user", reader)
    shared = new_tab(grid, token).open(f"/applications/{application}")
    expect(card(shared)).to_contain_text("spent")
    expect(card(shared).get_by_role("button")).to_have_count(0)

    page.get_by_role("link", name="nap[7]").click()
    expect(page.get_by_role("region", name="Why it is waiting")).to_contain_text("budget")
    answer(page, "Raise the budget", "Raise it", {"Budget": "100"})
    assert rest.wait(application)["state"] == "succeeded"
    expect(card(shared).get_by_role("group", name="Budget")).to_contain_text("met")


def test_a_hosted_application_takes_them_too(grid, rest, new_tab, tmp_path):
    (tmp_path / "hello.yaml").write_text("steps: {greet: {shell: echo hello}}")
    grid.cli("hosted", "add", "hello", tmp_path / "hello.yaml")
    page = new_tab(grid).open("/hosted/hello")
    page.get_by_text("Time and cost").click()
    fill(page, {"Deadline": "2h", "Budget": "10000"})
    level = level_of(rest, submit(page))
    assert level["budget"] == 10_000
    assert timedelta(minutes=115) < datetime.fromisoformat(level["deadline"]) - datetime.now(UTC) < timedelta(hours=2)


def test_an_mpi_attempt_is_shown_on_each_of_its_workers(grid, rest, new_tab):
    for name in ("one", "two"):
        grid.start_worker(name, "--cpus", "2", "--group", "lab")
    page = new_tab(grid).open("/submit")
    page.get_by_text("More options").click()
    fill(page, {"Command": "sleep 0.3", "MPI ranks": "4", "Requirements": 'WorkerGroup == "lab"'})
    assert rest.wait(submit(page))["state"] == "succeeded"
    timeline = page.get_by_role("region", name="Timeline")
    expect(timeline).to_contain_text("1 succeeded")
    expect(timeline.locator(".timeline-workers a")).to_have_text(["one", "two"])
    timeline.get_by_role("application").press("Home")
    expect(timeline).to_contain_text("2 ranks on one")
    expect(timeline.locator(".timeline-pointed")).to_have_count(2)
    timeline.get_by_role("application").press("Enter")
    attempts = page.get_by_role("table", name="Attempts")
    expect(attempts).to_contain_text("ranks 0\N{EN DASH}1 · group lab · cost")
    expect(attempts).to_contain_text("ranks 2\N{EN DASH}3 · group lab · cost")
