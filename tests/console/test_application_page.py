import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import NARROW
from tests.support.grid import new_name
from tests.support.rest import Rest

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
NOWHERE = "Memory > 1000000000"
TRUE = {"run": ["true"]}


@pytest.fixture
def rest(grid):
    return Rest(grid.url, grid.token)


@pytest.fixture
def submit(rest):
    submitted = []

    def post(steps, **keys):
        submitted.append(rest.json("POST", "/applications", {"steps": steps, **keys})["id"])
        return submitted[-1]

    yield post
    for application in submitted:
        rest.request("POST", f"/applications/{application}/cancel")


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def box(page, title):
    return card(page, "Workflow").get_by_role("listitem").get_by_role("button", name=re.compile(rf"^{title} ")).first


def job_names(page):
    return page.get_by_role("table", name="Jobs").get_by_role("link")


def confirm(page, verb):
    page.get_by_role("dialog").get_by_role("button", name=verb, exact=True).click()


def test_the_graph_follows_the_work_in_place_and_a_step_filters_the_jobs(grid, submit, new_tab, tmp_path):
    steps = {
        "constructor": {"shell": f"until [ -e {tmp_path}/go ]; do sleep 0.05; done"},
        "__proto__": {"needs": ["constructor"], "array": "1-3", "shell": "test {index} != 2"},
        "last": {"needs": ["__proto__"], **TRUE},
    }
    page = new_tab(grid).open(f"/applications/{submit(steps, name=MARKUP)}")
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(box(page, "constructor")).to_contain_text("running")
    lefts = [box(page, name).bounding_box()["x"] for name in steps]
    assert lefts == sorted(set(lefts))
    box(page, "__proto__").press("Enter")
    expect(job_names(page)).to_have_text([f"__proto__[{index}]" for index in (1, 2, 3)])
    (tmp_path / "go").touch()
    expect(box(page, "__proto__")).to_contain_text(re.compile("failed 3/3"))
    expect(box(page, "last")).to_contain_text("skipped")
    expect(box(page, "__proto__")).to_be_focused()
    page.get_by_label("State", exact=True).select_option("failed")
    page.reload()
    expect(job_names(page)).to_have_text(["__proto__[2]"])
    assert page.locator("main img").count() == 0


def test_a_loop_opens_at_its_latest_iteration_and_lists_the_others(grid, rest, submit, new_tab):
    inner = {"steps": {"breed": TRUE, "pick": {"needs": ["breed"], "shell": "echo {} > result.json"}}}
    rest.wait(application := submit({"evolve": {"workflow": inner, "until": "iteration == 3"}}))
    tab = new_tab(grid, viewport=NARROW)
    page = tab.open(f"/applications/{application}")
    expect(box(page, "evolve")).to_contain_text("3 iterations")
    page.get_by_role("button", name="Open evolve").click()
    expect(job_names(page)).to_have_text(["evolve.3.breed", "evolve.3.pick"])
    expect(box(page, "pick")).to_contain_text("succeeded")
    page.get_by_role("navigation", name="Levels").get_by_role("button", name="evolve").click()
    box(page, "Iteration 1").click()
    expect(job_names(page)).to_have_text(["evolve.1.breed", "evolve.1.pick"])
    assert tab.fits()


def test_a_node_opens_to_its_scripts(grid, rest, new_tab, tmp_path):
    (tmp_path / "job.sub").write_text("executable = /bin/true\ntransfer_executable = false\nqueue\n")
    (tmp_path / "flow.dag").write_text("JOB A job.sub\nJOB B job.sub\nSCRIPT POST A /bin/false\nPARENT A CHILD B\n")
    rest.wait(application := grid.json("submit", "flow.dag", cwd=tmp_path)["id"])
    page = new_tab(grid).open(f"/applications/{application}")
    expect(box(page, "A")).to_contain_text("failed")
    page.get_by_role("button", name="Open A").click()
    expect(box(page, "POST script")).to_contain_text("failed")
    expect(box(page, "A")).to_contain_text("succeeded")
    assert box(page, "A").bounding_box()["x"] < box(page, "POST script").bounding_box()["x"]
    expect(job_names(page)).to_have_text(["A", "A.post"])


def test_thousands_of_steps_are_drawn_as_groups_and_one_is_found_and_held(grid, submit, new_tab):
    middle = {f"align{n}": {"needs": ["split"], **TRUE} for n in range(2000)}
    steps = {"split": {**TRUE, "requirements": NOWHERE}, **middle, "merge": {"needs": list(middle), **TRUE}}
    page = new_tab(grid).open(f"/applications/{submit(steps)}")
    expect(page.get_by_role("list", name="Graph").get_by_role("listitem")).to_have_count(3)
    expect(card(page, "Why it is waiting")).to_contain_text(NOWHERE)
    page.get_by_label("Find a step").fill("ALIGN1234")
    box(page, "align1234").click()
    page.get_by_role("group", name="Chosen step").get_by_role("button", name="Hold").click()
    expect(card(page, "Progress")).to_contain_text("1 held")
    expect(job_names(page)).to_have_text(["align1234"])


def test_any_place_among_a_million_jobs_is_reached_and_stays_live(grid, rest, submit, new_tab):
    application = submit({"main": {"run": ["sleep", "1"], "array": "1-1000000", "requirements": NOWHERE}})
    tab = new_tab(grid)
    page = tab.open(f"/applications/{application}?from=700010")
    expect(job_names(page).first).to_have_text("main[700001]")
    rest.json("POST", f"/jobs/{application}_700004/cancel")
    expect(page.get_by_role("row", name="main[700005]")).to_contain_text("cancelled")
    page.get_by_role("slider").press("End")
    expect(job_names(page).last).to_have_text("main[1000000]")
    page.get_by_role("button", name="Previous").click()
    expect(job_names(page).last).to_have_text("main[999980]")
    for typed in ("41", f"{application}_41", " main[42] ", f"{application}:main[42]"):
        page.get_by_label("Go to a job").fill(typed)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text("main[42]")
        page.go_back()
    expect(job_names(page).last).to_have_text("main[999980]")
    page.get_by_label("Go to a job").fill("mian[3]")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("has no step 'mian'")
    tab.forgive("status of 404")


def test_a_page_of_jobs_that_lie_far_apart_is_filled(grid, rest, submit, new_tab):
    application = submit({"main": {**TRUE, "array": "0-29999", "requirements": NOWHERE}})
    for job in range(0, 30_000, 1000):
        rest.json("POST", f"/jobs/{application}_{job}/hold")
    page = new_tab(grid).open(f"/applications/{application}?state=held")
    expect(job_names(page)).to_have_text([f"main[{job}]" for job in range(0, 20_000, 1000)])
    expect(card(page, "Failures")).to_have_count(0)


@pytest.mark.parametrize("query", ["from=-5&state=x", "from=1e99&open=constructor", "from=NaN&step=__proto__"])
def test_a_mangled_address_shows_the_jobs(grid, rest, submit, new_tab, query):
    rest.wait(application := submit({"one": TRUE, "two": TRUE}))
    expect(job_names(new_tab(grid).open(f"/applications/{application}?{query}"))).to_have_text(["one", "two"])


def test_failures_are_grouped_and_one_cause_is_retried_with_more_time(grid, rest, submit, new_tab):
    script = 'if [ {index} = 1 ]; then sleep 1.5; else echo "$X" >&2; exit 3; fi'
    rest.wait(application := submit({"main": {"shell": script, "array": "1-3", "timeout": "1s", "env": {"X": MARKUP}}}))
    page = new_tab(grid).open(f"/applications/{application}")
    causes = card(page, "Failures").get_by_role("listitem")
    expect(causes).to_contain_text(
        [re.compile(f"2 jobs.*exit-code.*{re.escape(MARKUP)}"), re.compile("1 job.*timeout")]
    )
    expect(card(page, "Workflow")).to_have_count(0)
    page.get_by_role("button", name="Retry with more time").click()
    expect(page.get_by_label("Timeout")).to_have_value("2s")
    page.get_by_label("Timeout").fill("1m")
    confirm(page, "Retry")
    expect(card(page, "Progress")).to_contain_text("1 succeeded")
    expect(causes).to_have_count(1)
    assert [len(job["attempts"]) for job in rest.jobs(application)] == [2, 1, 1]


def test_the_timeline_tells_of_an_attempt_and_leads_to_its_job(grid, rest, submit, new_tab):
    steps = {"first": {"run": ["sleep", "0.5"]}, "second": {"needs": ["first"], "shell": "sleep 0.5; false"}}
    rest.wait(application := submit(steps))
    page = new_tab(grid).open(f"/applications/{application}")
    plot, details = page.get_by_role("application"), card(page, "Timeline").get_by_role("status")
    plot.hover(position={"x": 20, "y": 15})
    expect(details).to_contain_text(re.compile("first.*succeeded.*on local-1"))
    plot.press("ArrowRight")
    expect(details).to_contain_text(re.compile("second.*failed"))
    page.get_by_role("button", name="Zoom in").click()
    plot.click(position={"x": 20, "y": 15})
    expect(page.get_by_role("heading", level=1)).to_have_text("second")


def test_a_reader_is_offered_no_action_and_the_owner_deletes(grid, rest, submit, new_tab):
    steps = {"good": {"shell": "touch a", "outputs": ["a"]}, "bad": {"run": ["false"]}}
    rest.wait(application := submit(steps))
    token = grid.json("user", "add", reader := new_name("grace"))["token"]
    grid.cli("share", application, "--user", reader)
    page = new_tab(grid, token).open(f"/applications/{application}?step=bad")
    expect(card(page, "Failures")).to_contain_text("exit-code")
    expect(page.get_by_role("group", name="Chosen step")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Retry|Delete"))).to_have_count(0)
    page.close()
    page = new_tab(grid).open(f"/applications/{application}")
    expect(card(page, "Results").locator("code")).to_have_text(f"idlegrid fetch {application}")
    page.get_by_role("button", name="Delete").click()
    confirm(page, "Delete it")
    expect(page).to_have_url(re.compile("#/applications$"))
    assert rest.request("GET", f"/applications/{application}").status == 404
