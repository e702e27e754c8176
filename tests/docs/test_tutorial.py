"""The tutorial, on a grid that it starts and stops itself."""

import pytest

from tests.support.desks import at_home, run_as_shown
from tests.support.grid import RunningGrid
from tests.support.manual import ROOT, blocks


def block_of(language):
    return next(each.text for each in blocks("docs/tutorial.md") if each.language == language)


def test_the_tutorial_shows_the_examples_own_workflow():
    assert (ROOT / "examples/primes/workflow.yaml").read_text().endswith(block_of("yaml"))


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(read, tmp_path):
    with RunningGrid(tmp_path / "grid") as grid:
        page = read("docs/tutorial.md", at_home(grid, tmp_path))
        (page.folder / "examples").symlink_to(ROOT / "examples")
        page.run_until("idlegrid workers")
        assert "local-1" in page.run().stdout
        run_as_shown(page, "echo hello")
        run_as_shown(page, "squared")

        page.run_until("idlegrid run --each-file")
        run_as_shown(page)
        run_as_shown(page, "cat means/tue.txt")

        page.run_until("idlegrid wait")
        run_as_shown(page, status=1)
        for command in ("logs", "failures", "sed", "retry", "--fetch", "cat means/thu.txt"):
            run_as_shown(page, command)

        page.run("9000G")
        rows = [line.split()[:2] for line in run_as_shown(page, "why").stdout.splitlines()]
        assert ["0", "TARGET.Memory"] in rows
        run_as_shown(page, "cancel")

        run_as_shown(page, "primes/workflow.yaml")
        run_as_shown(page, "cat summary.txt")
        assert "reused 22 of 22 jobs" in page.run("primes/workflow.yaml").stderr

        assert page.run("console").stdout.startswith(f"{grid.url}/console/")
        assert page.run("import Grid").stdout == block_of("text")
        page.run("down")
        page.type("idlegrid status", status=3)
