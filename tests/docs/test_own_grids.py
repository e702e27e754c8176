"""Pages that start, restart or restore a grid."""

import pytest

from tests.support.grid import RunningGrid
from tests.support.operating_pages import answer, at_home, named, run_sweep

pytestmark = pytest.mark.slow


def test_local_grid(read, backends, tmp_path):
    with RunningGrid(tmp_path / "grid") as grid:
        page = read("docs/local-grid.md", at_home(grid.env, tmp_path))
        page.run("idlegrid up")
        assert "local-1" in page.run("idlegrid ps").stdout
        page.run_until("idlegrid down")
        page.run("scale api=2")
        assert "2" in page.run("idlegrid scale").stdout.split()
        before = grid.pids()
        page.run("restart api")
        assert {name for name, pid in grid.pids().items() if pid != before[name]} == {"api", "api-2"}
        page.run("idlegrid down")
        assert not grid.pids()

        page.stand_ins = {
            "amqp://USER:PASSWORD@HOST/VHOST": backends.amqp_url,
            "mongodb://USER:PASSWORD@HOST/PREFIX?authSource=admin": backends.mongo_url,
        }
        page.run("--amqp-url")
        assert "warehouse-2" in grid.pids() and not {"rabbitmq", "mongodb"} & grid.pids().keys()
        assert grid.cli("run", "--", "echo", "hello").stdout == "hello\n"


def test_settings(read, make_grid):
    grid = make_grid(workers=0)
    page = read("docs/settings.md", grid.env)

    def level():
        return grid.local.plan().service("api").env.get("IDLEGRID_LOG_LEVEL")

    page.run("=debug")
    assert level() == "debug"
    page.run()
    assert level() is None


def test_backup(read, make_grid, tmp_path):
    grid = make_grid()
    page = read("docs/backup.md", at_home(grid.env, tmp_path))
    id = run_sweep(page, grid)
    page.stand_ins["/mnt/safe"] = tmp_path
    page.run("idlegrid backup /mnt")
    for service in ("coordinator", "warehouse"):
        variables = grid.local.plan().service(service).env
        page.prefix = ["env", *(f"{name}={value}" for name, value in variables.items())]
        page.run(f"--service {service}")
        page.prefix = ()
        page.type(f"unset {' '.join(variables)}")
        assert (page.folder / "backup" / service / "manifest.json").exists()
    with RunningGrid(tmp_path / "home" / "restored") as restored:
        page.run_rest()
        assert restored.cli("logs", id).stdout == "0\n1\n2\n3\n"


def test_operators(read, make_grid, tmp_path):
    grid = make_grid()
    page = read("docs/operators.md", grid.env)
    id = run_sweep(page, grid)
    page.stand_ins |= {"lab-07": "local-1", "/mnt/safe": tmp_path}
    page.run_until("events")
    assert "succeeded" in page.run("events").stdout
    page.run_until("workers resume")
    assert named(answer(page, "workers"), "local-1")["state"] == "draining"
    page.run_until("idlegrid restart")
    assert (tmp_path / "grid-monday" / "manifest.json").exists()
    before = grid.pids()
    page.run("idlegrid restart")
    assert {name for name, pid in grid.pids().items() if pid == before[name]} == {"supervisor", "local-1"}
    assert {"coordinator-2", "warehouse-2"} <= before.keys()
    page.run_rest()
    page.type(f"idlegrid status {id}", status=2)
