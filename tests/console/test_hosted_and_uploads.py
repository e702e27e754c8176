import hashlib
import os

import pytest
from playwright.sync_api import expect

from tests.support.grid import new_name
from tests.support.rest import Rest

pytestmark = pytest.mark.slow

WORKFLOW = """
description: Counts <b>words</b>
parameters:
  word: {description: What to look for}
  seed: {type: integer, default: "007", min: 1}
  loud: {type: boolean, default: true}
  colour: {choices: [red, green], default: green}
  texts: {type: files}
steps:
  main: {inputs: ["{texts}"], shell: "echo {word} {seed} {loud} {colour}; grep -rc {word} {texts} | sort"}
"""


def submitted(page):
    page.get_by_role("button", name="Submit").click()
    page.wait_for_url("**/#/applications/*")
    return page.url.rpartition("/")[2]


def test_a_hosted_application_runs_from_a_form_made_of_its_parameters(grid, new_tab, tmp_path):
    (tmp_path / "workflow.yaml").write_text(WORKFLOW)
    (tmp_path / "books/old").mkdir(parents=True)
    (tmp_path / "books/a b.txt").write_text("$x\n$x\n")
    (tmp_path / "books/old/empty").touch()
    grid.cli("hosted", "add", name := new_name("count"), tmp_path / "workflow.yaml")
    tab = new_tab(grid)
    page = tab.open("/hosted")
    page.get_by_role("link", name=f"{name}@1").click()
    expect(page.get_by_role("heading", name=f"{name}@1")).to_be_visible()
    expect(page.get_by_text("Counts <b>words</b>")).to_be_visible()
    page.get_by_label("word").fill("$x")
    page.get_by_label("loud").uncheck()
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("alert")).to_have_text("Choose files for texts.")

    page.locator("input[webkitdirectory]").set_input_files(tmp_path / "books")
    page.get_by_label("seed").fill("0")
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("alert")).to_contain_text("below the least value")
    tab.forgive("status of 400")

    page.get_by_label("seed").fill("007")
    grid.cli("wait", application := submitted(page))
    assert grid.cli("logs", application).stdout == "$x 007 false green\ntexts/a b.txt:2\ntexts/old/empty:0\n"


def test_a_large_build_survives_a_broken_upload_and_a_module_gains_a_platform(grid, new_tab, tmp_path):
    (program := tmp_path / "tool").write_bytes(b"#!/bin/sh\n" + os.urandom(70 << 20))
    tab, offsets = new_tab(grid), []

    def break_the_third_piece(route):
        if route.request.method == "PUT":
            offsets.append(int(route.request.headers["upload-offset"]) >> 20)
        route.abort() if route.request.method == "PUT" and len(offsets) == 3 else route.continue_()

    tab.context.route("**/warehouse/**", break_the_third_piece)
    page = tab.open("/modules")
    page.get_by_role("button", name="New module").click()
    page.get_by_label("Name").fill(name := new_name("tool"))
    page.get_by_label("ZIP, tar or program", exact=True).set_input_files(program)
    page.get_by_role("button", name="Create").click()
    page.get_by_role("row", name=name).get_by_role("button", name="Add a platform").click(timeout=120_000)
    assert offsets == [0, 8, 16, 16, 24, 32, 40, 48, 56, 64]
    tab.forgive("ERR_FAILED")

    page.get_by_label("Platform", exact=True).select_option("windows-x86_64")
    page.get_by_label("ZIP, tar or program", exact=True).set_input_files(program)
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert len(offsets) == 10
    [module] = [each for each in Rest(grid.url, grid.token).json("GET", "/modules") if each["name"] == name]
    assert list(module["builds"]) == ["linux-x86_64", "windows-x86_64"]
    build = module["builds"]["linux-x86_64"]
    assert build["file"]["sha256"] == hashlib.sha256(program.read_bytes()).hexdigest()
    assert build["file"]["executable"] and not build["archive"]

    page.get_by_role("button", name=f"Remove {name}@1").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_role("row", name=name)).to_be_hidden()
