"""The volunteers' page against a real grid."""

from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from idlegrid import Grid
from tests.console.steps import press
from tests.console.volunteering import expect_status, open_link, start
from tests.support.browser import ELSEWHERE, NARROW, Tab
from tests.support.waiting import wait_until
from tests.support.wasm import build

pytestmark = pytest.mark.slow

ONLY_TABS = {"quorum": 1, "requirements": "IsVolunteer =?= true"}


@pytest.fixture(scope="module")
def client(module_grid, tmp_path_factory):
    program = build(Path(__file__).with_name("witness.c"), tmp_path_factory.mktemp("witness"))
    with Grid(module_grid.url, module_grid.token) as grid:
        grid.add_module("witness", program)
        yield grid


@pytest.fixture
def link(client):
    return client.admin.create_volunteer_link(separate_tabs=True)


@pytest.fixture
def tab(module_grid, new_tab):
    return new_tab(module_grid, viewport=NARROW)


def submit(client, *words, **keys):
    return client.submit(["witness", *words], module="witness", volunteers=True, **keys)


def outcomes(application):
    return sorted(str(attempt.outcome) for job in application.jobs() for attempt in job.attempts)


def set_slider(page, percent):
    page.get_by_role("slider", name="CPU").fill(str(percent))


@pytest.fixture(scope="class")
def agreed(browser, module_grid, client):
    def run(*words, **keys):
        jobs = list(submit(client, *words, **keys).wait(timeout=90).jobs())
        for job in jobs:
            said = [(each.worker, each.reason, each.message, job.stdout(each.number)[:2000]) for each in job.attempts]
            assert len(job.attempts) == 2 and len({each.vote for each in job.attempts}) == 1, said
            assert name in {each.worker for each in job.attempts}
        return jobs[0]

    # Over plain HTTP to what seems another machine, where a browser offers the least.
    afar = module_grid.url.replace("127.0.0.1", ELSEWHERE)
    tab = Tab(browser, afar)
    with closing(tab.context):
        page = open_link(tab, client.admin.create_volunteer_link().url.replace(module_grid.url, afar))
        assert not page.evaluate("isSecureContext")
        name = start(page)
        yield run
        press(page, "Stop")
        expect_status(page, "Stopped")
    assert tab.errors == []


class TestAgreement:
    """Each job needs the tab and the grid's one worker to give the same answer."""

    def test_arguments_environment_and_stdin(self, agreed, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        Path("é😀.txt").write_bytes(b"\xff\0in\r\n")
        keys = {"param": {"word": ["é😀"]}, "inputs": ["{word}.txt"], "stdin": "{word}.txt"}
        job = agreed("echo", "{word} {{word}}", "", env={"Z": "{index}", "A_B": "é", "A": "1"}, **keys)
        seen = "[witness]\n[echo]\n[é😀 {word}]\n[]\nA=1\nA_B=é\nIDLEGRID_INDEX=0\nZ=0\n"
        assert (job.stdout(), job.stderr()) == (seen.encode() + b"\xff\0in\r\n/ 000\n", b"to stderr\n")

    def test_files(self, agreed, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        Path("data").mkdir()
        for name in ("in", "changed"):
            Path(f"data/{name}.txt").write_text("given ")
        job = agreed("files", array="7-7", inputs=["data"], outputs=["out/*", "data/*.txt"])
        fetched = {
            str(path.relative_to(tmp_path / "got/main/7")): path.read_bytes() for path in job.fetch(tmp_path / "got")
        }
        assert fetched == {
            "data/changed.txt": b"given more",
            "out/deep/.hidden": b"kept with its folder",
            "out/deep/final": b"renamed",
            "out/sparse": b"01\0\0\0\0\0end",
        }

    def test_a_result(self, agreed):
        job = agreed("write", "result.json", '{"x": 1.0, "n": 9007199254740993}')
        assert repr(job.result) in ("{'x': 1.0, 'n': 9007199254740993}", "{'n': 9007199254740993, 'x': 1.0}")

    def test_long_streams_and_outputs(self, agreed, tmp_path):
        written = b"".join(bytes([count]) * (1 << 16) for count in range(40, 0, -1))
        assert agreed("flood", "-", "40").stdout() == written
        assert [path.read_bytes() for path in agreed("flood", "big", "39", outputs=["big"]).fetch(tmp_path)] == [
            written[1 << 16 :]
        ]

    def test_an_empty_output(self, agreed):
        assert agreed("write", "nothing", "", outputs=["nothing"]).state == "succeeded"

    @pytest.mark.parametrize(
        ("words", "keys", "reason"),
        [
            ("exit 3", {}, "exit-code"),
            ("exit 200", {}, "exit-code"),
            ("trap", {}, "signal"),
            ("recurse", {}, "signal"),
            ("spin", {"timeout": "1s"}, "timeout"),
            ("allocate", {"memory": "32M"}, "out-of-memory"),
            ("flood big 100", {"disk": "1M"}, "out-of-disk"),
            ("flood - 100", {"disk": "1M"}, "out-of-disk"),
            ("exit 0", {"outputs": ["absent"]}, "output-missing"),
            ("write result.json []", {}, "output-invalid"),
        ],
    )
    def test_failures(self, agreed, words, keys, reason):
        assert agreed(*words.split(), **keys).reason == reason


def test_nothing_happens_before_start_and_stop_hands_the_job_back(client, link, tab):
    page = open_link(tab, link.url)
    application = submit(client, "sleep", "600", **ONLY_TABS)
    expect(page.get_by_role("button", name="Start")).to_be_enabled()
    assert (page.workers, outcomes(application), tab.fits()) == ([], [], True)
    start(page)
    expect_status(page, "Computing")
    press(page, "Stop")
    expect_status(page, "Stopped")
    wait_until(lambda: outcomes(application) == ["evicted"])
    start(page)
    wait_until(lambda: outcomes(application) == ["None", "evicted"])
    application.cancel()
    expect_status(page, "Waiting for work")
    expect(page.locator("#jobs")).to_have_text("0")


def test_the_slider_sets_how_many_run_and_takes_cores_back(client, link, tab):
    page = open_link(tab, link.url, cores=4)
    name = start(page)
    application = submit(client, "sleep", "600", array=range(6), **ONLY_TABS)
    for percent, running in ((50, "2 jobs"), (100, "4 jobs"), (20, "1 job")):
        set_slider(page, percent)
        expect(page.locator("#line")).to_have_text(f"{running} running.")
    wait_until(lambda: outcomes(application) == ["None", *["evicted"] * 3])
    wait_until(lambda: sum(each.busy_cpus for each in client.workers() if each.name == name) == 1)
    application.cancel()


def test_it_keeps_its_job_and_its_result_while_the_gateway_restarts(module_grid, client, link, tab):
    page = open_link(tab, link.url)
    start(page)
    application = submit(client, "sleep", "2", **ONLY_TABS)
    expect_status(page, "Computing")
    module_grid.cli("restart", "worker-gateway")
    assert outcomes(application.wait(timeout=60)) == ["succeeded"]
    expect(page.locator("#jobs")).to_have_text("1")
    tab.errors = [error for error in tab.errors if "WebSocket" not in error]


def test_it_needs_none_of_the_pages_own_timers(client, link, tab):
    """A browser all but stops them in a hidden tab."""
    tab.page.add_init_script("setTimeout = setInterval = requestAnimationFrame = () => 0")
    start(open_link(tab, link.url))
    [job] = submit(client, "sleep", "600", timeout="1s", **ONLY_TABS).wait(timeout=60).jobs()
    assert (job.reason, job.stdout()) == ("timeout", b"asleep\n")


def test_a_revoked_link_stops_the_tab_and_says_so(client, link, tab):
    page = open_link(tab, link.url)
    start(page)
    client.admin.revoke_volunteer_link(link.id)
    expect(page.locator("#line")).to_contain_text("revoked")
    expect(page.get_by_role("button", name="Start")).to_be_disabled()
    expect(page.locator("#name")).to_be_empty()
    page.evaluate("hash => { location.hash = hash }", client.admin.create_volunteer_link().url.partition("#")[2])
    start(page)


def test_a_link_that_was_cut_short_is_explained(link, tab):
    page = open_link(tab, link.url[:-5])
    expect(page.locator("#line")).to_contain_text("incomplete")
    expect(page.get_by_role("button", name="Start")).to_be_disabled()


def test_the_page_cannot_read_the_consoles_token(module_grid, link, tab):
    read = "() => { try { return localStorage.getItem('idlegrid.token'); } catch (error) { return error.name; } }"
    assert tab.open("/tokens").evaluate(read) == module_grid.token
    assert open_link(tab, link.url).evaluate(read) == "SecurityError"
