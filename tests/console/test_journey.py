"""From signing in to a downloaded output, and a dead letter replayed, with no error in the browser."""

import zipfile

import pytest
from playwright.sync_api import expect

from idlegrid_runtime.topology import PARKED_QUEUE
from tests.support.browser import NARROW, visit_every_page
from tests.support.grid import new_name
from tests.support.parking import park_numbers, take_all
from tests.support.rest import Rest
from tests.support.waiting import wait_until

PROGRAM = """#!/bin/sh
echo "reading $1"
until [ -e "$2" ]; do sleep 0.05; done
tr a-z A-Z < "$1" > shouted.txt
echo finished
"""


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def add_module(page, archive):
    with zipfile.ZipFile(archive, "w") as zipped:
        member = zipfile.ZipInfo("bin/shout")
        # As Windows makes it, with no run bit.
        member.create_system, member.external_attr = 0, 0x20
        zipped.writestr(member, PROGRAM)
    page.get_by_role("link", name="Modules").click()
    click(page, "New module")
    page.get_by_label("Name").fill(name := new_name("shout"))
    page.get_by_label("ZIP, tar or program", exact=True).set_input_files(archive)
    click(page, "Create")
    return page.get_by_role("row", name=name)


def test_a_researcher_signs_in_uploads_a_module_runs_it_and_gets_the_output(grid, new_tab, tmp_path):
    page = new_tab(grid, signed_in=False).page
    page.goto(grid.cli("console", "--print").stdout.strip())
    add_module(page, tmp_path / "shout.zip").get_by_role("link", name="Use").click()

    (tmp_path / "words.txt").write_text("hello, grid\n")
    page.get_by_label("Command", exact=True).locator("visible=true").fill(f"shout words.txt {tmp_path}/go")
    page.get_by_label("Input files", exact=True).set_input_files(tmp_path / "words.txt")
    page.get_by_label("Outputs", exact=True).fill("shouted.txt")
    click(page, "Submit")

    job = page.get_by_role("table", name="Jobs").get_by_role("row", name="main")
    expect(job).to_contain_text("running")
    job.get_by_role("link").click()
    log = page.get_by_role("region", name="stdout")
    expect(log).to_have_text("reading words.txt")
    (tmp_path / "go").touch()
    expect(page.get_by_role("table", name="Attempts")).to_contain_text("succeeded")
    expect(log).to_have_text("reading words.txt finished")

    with page.expect_download() as download:
        click(page, "Download shouted.txt")
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("shouted.txt", "HELLO, GRID\n")


def test_an_operator_replays_a_dead_letter(grid, new_tab):
    inbox = new_name("inbox")
    assert take_all(grid, inbox) == []
    park_numbers(grid, 1, inbox)
    page = new_tab(grid).open("/queues")
    page.locator(f"a[href='#/queues/{PARKED_QUEUE}']").first.click()
    expect(page.get_by_text(inbox)).to_be_visible()
    click(page, "Replay")
    assert [message.body for message in wait_until(lambda: take_all(grid, inbox))] == [b"0"]


@pytest.mark.slow
@pytest.mark.parametrize("role", ["admin", "user"])
def test_every_page_opens_by_keyboard_and_fits_a_phone(grid, new_tab, role):
    token = Rest(grid.url, grid.token).json("POST", "/tokens", {"role": role, "user": new_name("x" * 40)})["token"]
    tab = new_tab(grid, token, viewport=NARROW)
    tab.open()
    visit_every_page(tab)
