import pytest
from playwright.sync_api import expect

from tests.support.browser import NARROW
from tests.support.grid import new_name
from tests.support.rest import Rest

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def rest(grid):
    return Rest(grid.url, grid.token)


def saved(page, button):
    with page.expect_download() as waiting:
        page.get_by_role("button", name=button).click()
    return waiting.value.suggested_filename, waiting.value.path().read_bytes()


def test_a_log_grows_while_the_job_runs_and_loses_nothing(grid, rest, new_tab, tmp_path):
    wait_for = f"until [ -e {tmp_path}/%s ]; do sleep 0.05; done"
    pieces = [
        r"printf 'one\ncaf\303'",
        wait_for % "a",
        r"printf '\251\n\033[1mbold\033[0m\n10%%\r99%%\n'",
        wait_for % "b",
    ]
    page = new_tab(grid).open(f"/jobs/{rest.submit(shell='; '.join([*pieces, 'echo end']))}_0")
    log = page.get_by_role("region", name="stdout")
    expect(log).to_contain_text("one")
    (tmp_path / "a").touch()
    expect(log).to_have_text("one café bold 99%")
    (tmp_path / "b").touch()
    expect(log).to_have_text("one café bold 99% end")
    expect(page.get_by_role("table", name="Attempts")).to_contain_text("succeeded")


def test_of_a_long_log_the_end_is_shown_and_all_is_downloaded(grid, rest, new_tab):
    rest.wait(application := rest.submit(run=["seq", "500000"]))
    page = new_tab(grid).open(f"/jobs/{application}_0")
    expect(page.get_by_text("The last 256 KiB of")).to_be_visible()
    shown = page.get_by_role("region", name="stdout").text_content().split()
    assert shown == list(map(str, range(500_001 - len(shown), 500_001)))
    whole = "".join(f"{number}\n" for number in range(1, 500_001)).encode()
    assert saved(page, "Download the log") == (f"{application}_0.stdout.txt", whole)


def test_what_a_job_wrote_stays_text_and_its_page_is_only_saved(grid, rest, new_tab):
    script = 'echo "$X"; echo "$X" > "résumé & co.html"; echo "$X" > "$X"'
    rest.wait(application := rest.submit(shell=script, env={"X": MARKUP}, outputs=["*"]))
    tab = new_tab(grid, viewport=NARROW)
    page = tab.open(f"/jobs/{application}_0")
    expect(page.get_by_role("region", name="stdout")).to_have_text(MARKUP)
    expect(page.get_by_role("table", name="Outputs")).to_contain_text(MARKUP)
    assert saved(page, "Download résumé") == ("résumé & co.html", f"{MARKUP}\n".encode())
    assert page.url.endswith(f"/jobs/{application}_0")
    assert page.locator("main img").count() == 0 and tab.fits()


def test_a_waiting_job_says_why_and_can_be_held_and_cancelled(grid, rest, new_tab):
    application = rest.submit(run=["true"], requirements="Memory > 1000000000")
    page = new_tab(grid).open(f"/jobs/{application}_0")
    expect(page.get_by_role("row", name="Memory > 1000000000")).to_contain_text("0 of 1")
    page.get_by_role("button", name="Hold").click()
    expect(page.get_by_role("button", name="Release")).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("dialog").get_by_role("button", name="Cancel it").click()
    assert rest.wait(application)["state"] == "cancelled"


def test_each_attempt_has_its_own_log(grid, rest, new_tab):
    rest.wait(application := rest.submit(shell="echo try $IDLEGRID_ATTEMPT >&2; exit 3", retries=1))
    page = new_tab(grid).open(f"/jobs/{application}_0")
    expect(page.get_by_role("region", name="stderr")).to_have_text("try 2")
    page.get_by_role("button", name="Show attempt 1").click()
    expect(page.get_by_role("region", name="stderr")).to_have_text("try 1")


def test_one_with_whom_it_is_shared_can_download_and_not_change_it(grid, rest, new_tab):
    rest.wait(application := rest.submit(shell="echo made > out", outputs=["out"]))
    token = rest.json("POST", "/users", {"name": (reader := new_name("reader"))})["token"]
    tab = new_tab(grid, token)
    page = tab.open(f"/jobs/{application}_0")
    expect(page.get_by_role("alert")).to_contain_text(f"no application {application}")
    rest.json("POST", f"/applications/{application}/sharing/share", {"users": [reader]})
    # The page may have asked again by itself.
    page.get_by_role("button", name="Try again").evaluate_all("buttons => buttons.forEach(each => each.click())")
    assert saved(page, "Download out") == ("out", b"made\n")
    tab.forgive("status of 404")


def test_a_page_that_is_older_than_a_warehouse_asks_to_be_reloaded(make_grid, new_tab):
    grid = make_grid()
    tab = new_tab(grid)
    page = tab.open("/modules")
    expect(page.get_by_text("No modules yet")).to_be_visible()
    grid.cli("scale", "warehouse=2")
    page.evaluate("url => fetch(url).catch(() => {})", grid.url_of("warehouse-2"))
    expect(page.get_by_text("Reload the page")).to_be_visible()
    tab.forgive("Content Security Policy")


def test_an_encrypted_jobs_bytes_are_left_to_the_command_line(grid, new_tab):
    application = grid.json("submit", "--encrypt", "-o", "out", "--shell", "echo secret | tee out")["id"]
    grid.cli("wait", application)
    page = new_tab(grid).open(f"/jobs/{application}_0")
    expect(page.get_by_text(f"idlegrid fetch {application}_0")).to_be_visible()
    assert page.get_by_role("button", name="Download").count() == 0
