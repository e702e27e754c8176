"""Pages about jobs that run in another grid."""

from contextlib import closing

import pytest

from tests.support.operating_pages import save_script
from tests.support.pairs import HOST_WORKER, add_lender
from tests.support.trees import Campus

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def test_flocking(read, make_grid):
    home, host = make_grid(workers=0), make_grid(workers=0)
    add_lender(host)
    page = read("docs/flocking.md", host.env)
    token = page.run("user add").stdout.strip()

    page.type(f"IDLEGRID_HOME={home.home}")
    page.stand_ins = {"https://grid.example.org": host.url, "TOKEN": token, "1-1000": "1-2"}
    save_script(page, "simulate", "echo $1 $IDLEGRID_WORKER")
    page.run("flock add")
    assert page.run("./simulate").stdout == f"1 {HOST_WORKER}\n2 {HOST_WORKER}\n"

    page.type(f"IDLEGRID_HOME={host.home}")
    page.run("flock allow")
    assert {"physics", "library"} <= set(page.run("flock guests").stdout.split())
    page.run("flock deny")


def test_promotion(read, make_grid):
    grid = make_grid(workers=0)
    page = read("docs/promotion.md", grid.env)
    with closing(Campus(grid)) as campus:
        policy = page.save("promotion: yes", "policy.yaml")
        for name in ("north-01", "north-lab"):
            campus.add(name, "--policy", policy, "--attr", 'Site="north"')
        campus.await_tree(**{"north-01": None, "north-lab": None})

        page.run("promote north-01")
        campus.await_tree(**{"north-01": None, "north-lab": "north-01"})
        assert "recruit of north-01" in page.run("idlegrid workers").stdout
        page.run("promote north-lab")
        campus.await_promotion("north-lab", "leading")
        grid.cli("workers", "demote", "north-lab")
        page.run_until("grid.admin.promote")
        campus.await_tree(**{"north-01": None, "north-lab": None})
        assert "north-lab" in page.run("grid.admin.promote").stdout
