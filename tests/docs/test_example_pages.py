"""The examples' own pages, on less data. tests/end_to_end/test_examples.py runs them at their full size."""

import pytest

from tests.support.desks import at_home, needs_programs, text_of
from tests.support.manual import ROOT

pytestmark = pytest.mark.slow


@needs_programs("dpkg", "blastp", "vina", "obabel", "mpicc")
def test_the_examples_page(read, module_grid, tmp_path):
    page = read("examples/README.md", at_home(module_grid, tmp_path))
    page.stand_ins["examples"] = ROOT / "examples"

    page.run_until("idlegrid run")
    page.type("awk '/^>/{n++} n<=5' queries.fa > few && mv few queries.fa")
    page.run_until("examples/docking")
    assert text_of(page, "hits.tsv")

    page.run_until("idlegrid run")
    page.type(
        "sed -i '/^[$]/q' library.sdf && sed -i '/exhaustiveness/d' vina.conf && echo exhaustiveness=1 >> vina.conf"
    )
    page.run_until("examples/genetic")
    assert len(text_of(page, "ranking.tsv").splitlines()) == 1

    page.run_until("--mpi")
    assert page.run().stdout.count("of 2: pi is about 3.14159") == 2
    page.run("pi.sub")
    assert text_of(page, "pi.1.out").startswith("rank 1 of 2")


@needs_programs("clang", "cc")
def test_the_monte_carlo_page(read, module_grid, tmp_path):
    """A second worker gives the second vote. tests/console has real tabs do so."""
    page = read("examples/monte-carlo/README.md", at_home(module_grid, tmp_path))
    page.stand_ins = {"examples": ROOT / "examples", "100": 5, "200000000": 100_000}
    module_grid.start_worker("second")
    page.run_until("--total")
    assert page.run().stdout.startswith("pi is about 3.1")
    page.run("cmp")
