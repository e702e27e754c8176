"""Pages about looking after a grid that runs."""

import json

import pytest

from idlegrid import Grid
from tests.support import parking
from tests.support.operating_pages import PATIENCE, answer, run_sweep, save_script
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def test_queues(read, module_grid):
    page = read("docs/queues.md", module_grid.env)
    page.run("doctor")
    assert "idlegrid.parked" in page.run("queues list").stdout
    parking.take_all(module_grid, "mended")
    with Grid(module_grid.url, module_grid.token) as api:

        def park_three():
            parking.park_numbers(module_grid, 3, "mended")
            wait_until(lambda: parking.depth(api) == 3)

        park_three()
        assert "mended" in page.run("peek").stdout
        page.run("replay")
        assert len(parking.take_all(module_grid, "mended")) == 3
        park_three()
        page.run("purge")
        wait_until(lambda: parking.depth(api) == 0)


def test_monitoring(read, module_grid):
    page = read("docs/monitoring.md", module_grid.env)
    run_sweep(page, module_grid)
    page.stand_ins["http://127.0.0.1:PORT"] = module_grid.url_of("coordinator")
    assert "idlegrid_partitions_owned" in page.run("curl").stdout
    page.run("cd ")
    lines = map(json.loads, page.run("grep").stdout.splitlines())
    assert {"coordinator.log", "local-1.log"} <= {line["log"] for line in lines}


def test_console(read, module_grid):
    page = read("docs/console.md", module_grid.env)
    id = run_sweep(page, module_grid)
    save_script(page, "browser", 'echo "$1" >> opened')
    page.type("BROWSER=$PWD/browser")
    page.run_until("--print")
    overview, job = (page.folder / "opened").read_text().split()
    assert "/console/" in overview and f"{id}_3" in job
    assert page.run("--print").stdout.startswith(f"{module_grid.url}/console/")


def test_warehouses(read, module_grid):
    page = read("docs/warehouses.md", module_grid.env)

    def names():
        return {each["name"] for each in answer(page, "warehouses")}

    (page.folder / "data").write_bytes(bytes(range(256)) * 1000)
    page.run("scale")
    page.type("idlegrid run -i data -- test -s data")
    assert "warehouse-2" in page.run("idlegrid warehouses").stdout
    page.run_until("forget")
    supervision = module_grid.local.supervision
    supervision.apply([each for each in supervision.plan() if each.name != "warehouse-2"])
    wait_until(lambda: not module_grid.pid("warehouse-2"), PATIENCE)
    page.run("forget")
    wait_until(lambda: names() == {"main"}, PATIENCE)
