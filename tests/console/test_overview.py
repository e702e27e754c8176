import re

import pytest
from playwright.sync_api import expect

from idlegrid import Grid
from tests.support.browser import NARROW
from tests.support.grid import new_name
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
SOLID_COLOURS = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const found = new Set();
    for (let at = 0; at < data.length; at += 4) if (data[at + 3] === 255) found.add(data.slice(at, at + 3).join());
    return [...found];
}"""


@pytest.fixture
def new_user(grid):
    """Gives a name, a token and a client. What they leave running is cancelled."""
    clients = []

    def add():
        name = new_name("ada")
        token = Grid(grid.url, grid.token).create_token("user", user=name).token
        clients.append(Grid(grid.url, token))
        return name, token, clients[-1]

    yield add
    for client in clients:
        for application in client.applications():
            if application.state == "active":
                application.cancel()


def names(page):
    return page.get_by_role("table", name="Applications").get_by_role("link")


def unrunnable(client, name):
    return client.submit(["true"], name=name, requirements="false")


def test_a_user_sees_their_own_applications_and_the_whole_grids_figures(grid, new_tab, new_user, request):
    _, token, client = new_user()
    page = new_tab(grid, token).open("/")
    expect(page.get_by_text("You have submitted nothing yet")).to_be_visible()
    request.addfinalizer(Grid(grid.url, grid.token).submit(["sleep", "600"], array=range(5)).cancel)
    application = unrunnable(client, MARKUP)
    expect(page.get_by_role("group", name="CPUs at work")).to_contain_text("2 of 2")
    expect(page.get_by_role("region", name="Workers")).to_contain_text(re.compile(r"busy\s*1"))
    expect(page.get_by_role("group", name="Jobs running")).to_contain_text(re.compile(r"running\s*2"))
    expect(page.get_by_role("region", name="Usage by user")).to_contain_text("Everyone else")
    expect(names(page)).to_have_text([MARKUP])
    application.cancel()
    expect(page.get_by_role("row", name=MARKUP)).to_contain_text("cancelled")


def test_a_chart_is_read_by_keyboard_and_follows_the_theme_the_width_and_the_period(grid, new_tab):
    tab = new_tab(grid, color_scheme="light")
    page = tab.open("/")
    queue = page.get_by_role("region", name="Queue")
    queue.get_by_role("img").press("End")
    expect(queue.get_by_role("status")).to_contain_text(re.compile(r"[\d.]+ queued\s*[\d.]+ running"))

    def has_a_line_of(colour):
        return colour in queue.locator("canvas").evaluate(SOLID_COLOURS)

    assert has_a_line_of("36,112,224")
    page.emulate_media(color_scheme="dark")
    wait_until(lambda: has_a_line_of("98,164,255"))
    page.get_by_role("button", name="Light").click()
    wait_until(lambda: has_a_line_of("36,112,224"))
    page.set_viewport_size(NARROW)
    wait_until(lambda: queue.locator("canvas").bounding_box()["width"] < NARROW["width"] and tab.fits())
    page.get_by_role("button", name="30d").click()
    expect(queue.get_by_role("img")).to_have_accessible_name(re.compile("Jobs in the last 30 days"))


def test_a_grid_with_no_workers_says_what_to_do(make_grid, new_tab):
    page = new_tab(make_grid(workers=0)).open("/?period=constructor")
    expect(page.get_by_role("link", name="Add a worker")).to_be_visible()
    expect(page.get_by_text("You have submitted nothing yet")).to_be_in_viewport()
    expect(page.get_by_text("No jobs ran")).to_be_visible()


def test_the_list_is_paged_filtered_and_live(grid, new_tab, new_user):
    _, token, client = new_user()
    oldest = unrunnable(client, "Needle")
    for number in range(52):
        unrunnable(client, f"hay {number}")
    page = new_tab(grid, token).open("/applications")
    expect(names(page)).to_have_count(50)
    unrunnable(client, "newest")
    expect(names(page).first).to_have_text("newest")
    page.get_by_role("button", name="Older").click()
    expect(names(page)).to_have_text(["hay 2", "hay 1", "hay 0", "Needle"])
    page.get_by_role("button", name="Newer").click()
    expect(names(page)).to_have_count(50)
    page.get_by_role("searchbox").fill("needle")
    expect(names(page)).to_have_text(["Needle"])
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.get_by_role("button", name="Active", exact=True).click()
    oldest.cancel()
    page.get_by_role("button", name="Clear the filter").click()
    expect(names(page)).to_have_count(50)
    expect(page.get_by_role("searchbox")).to_have_value("")


def test_each_sees_what_is_shared_and_an_administrator_anyones(grid, new_tab, new_user):
    (owner, _, client), (reader, token, _) = new_user(), new_user()
    shared, private = unrunnable(client, new_name("shared")), unrunnable(client, new_name("private"))
    page = new_tab(grid, token).open(f"/applications?user={owner}&list=active&pages=x&state=__proto__")
    expect(page.get_by_text("You have submitted nothing yet")).to_be_visible()
    page.get_by_role("button", name="Shared with me").click()
    expect(page.get_by_text("Nothing is shared with you")).to_be_visible()
    client.share(shared.id, users=[reader])
    expect(names(page)).to_have_text([shared.name])

    page = new_tab(grid).open("/applications")
    page.get_by_label("Another user's").fill(owner)
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text([private.name, shared.name])
    page.get_by_role("button", name="Everyone's active").click()
    expect(page.get_by_role("row", name=private.name)).to_contain_text(owner)
    private.cancel()
    expect(page.get_by_role("row", name=private.name)).to_have_count(0)
