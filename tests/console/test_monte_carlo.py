"""Two tabs and a native worker compute one sweep from one C source, and one tab is closed part way."""

import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from idlegrid import Grid
from tests.console.volunteering import expect_status, open_link, start
from tests.support.waiting import wait_until
from tests.support.wasm import PI, build

SEEDS, DARTS = range(8), "2000000"


def natively(folder):
    subprocess.run([shutil.which("cc") or "clang", "-O1", "-o", folder / "pi", PI], check=True)
    return [subprocess.check_output([folder / "pi", str(seed), DARTS]) for seed in SEEDS]


def stall(page):
    """Its next job will never end, so the tab is sure to be closed in the middle of one."""
    [thread] = [each for each in page.workers if each.evaluate("name") == "job"]
    thread.evaluate("onmessage = null")


@pytest.mark.slow
def test_two_tabs_and_a_worker_agree_and_a_closed_tab_loses_nothing(make_grid, new_tab, tmp_path):
    program, grid = build(PI, tmp_path), make_grid(workers=1, cpus=1)
    with Grid(grid.url, grid.token) as client:
        client.add_module("pi", program)
        client.admin.drain("local-1")
        wait_until(lambda: [each.state for each in client.workers()] == ["draining"])
        sweep = client.submit(["pi", "{index}", DARTS], module="pi", array=SEEDS, volunteers=True)
        later = list(sweep.jobs())[4:]
        for job in later:
            job.hold()

        url = client.admin.create_volunteer_link(separate_tabs=True).url
        staying, leaving = pages = [open_link(new_tab(grid, signed_in=False), url) for _ in range(2)]
        stays, leaves = map(start, pages)
        for page in pages:
            expect(page.locator("#jobs")).to_have_text("4")

        stall(leaving)
        sweep.release()
        expect_status(leaving, "Computing")
        leaving.close()
        client.admin.resume("local-1")

        assert sweep.wait(timeout=120).state == "succeeded"
        jobs = list(sweep.jobs())
        assert [job.stdout() for job in jobs] == natively(tmp_path)
        voters = [{each.worker for each in job.attempts if each.vote} for job in jobs]
        assert voters == [{stays, leaves}] * 4 + [{stays, "local-1"}] * 4
        assert all(len({each.vote for each in job.attempts} - {None}) == 1 for job in jobs)
        assert [each.worker for job in jobs for each in job.attempts if each.outcome == "lost"] == [leaves]
        expect(staying.locator("#jobs")).to_have_text("8")
