"""A sandboxed worker, which sees neither a Snakefile's folder nor Snakemake."""

import sys
from pathlib import Path

import pytest

from tests.support.grid import running_grid
from tests.support.snakemake import Study
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def empty_grid(servers, tmp_path_factory):
    with running_grid(servers, tmp_path_factory.mktemp("grid"), workers=0) as grid:
        yield grid


@pytest.fixture
def study(empty_grid, tmp_path):
    # The Python that runs Snakemake here, without its packages.
    python = Path(sys.base_prefix)
    options = ("--sandbox", "strict", "--cpus", "4", "--share", python)
    worker = empty_grid.start_worker("bare", *options, prefix=("env", f"PATH={python}/bin:/usr/bin:/bin"))
    study = Study(empty_grid, tmp_path / "lab" / "study")
    study.folder.mkdir(parents=True)
    wait_until(lambda: [each for each in study.rest.json("GET", "/workers") if each["state"] == "idle"], timeout=60)
    yield study
    worker.terminate()
    worker.wait()
