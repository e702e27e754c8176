"""Pages about workers."""

import sys

import pytest

from tests.support import wasm
from tests.support.operating_pages import answer, at_home, await_worker, save_script, start_page_worker

pytestmark = pytest.mark.slow


@pytest.fixture
def lender(module_grid, tmp_path):
    """The variables of someone who is logged in to the grid, on a machine of their own."""
    login = {"IDLEGRID_URL": module_grid.url, "IDLEGRID_TOKEN": module_grid.token}
    return at_home(module_grid.env, tmp_path) | login | {"IDLEGRID_HOME": str(tmp_path / "lender")}


def save_token(page):
    page.type("idlegrid token create --role worker > token")


def test_workers(read, module_grid, lender):
    page = read("docs/workers.md", lender)
    page.run("token create")
    start_page_worker(page, module_grid, "worker start", "plain")
    assert start_page_worker(page, module_grid, "--attr", "choosy")["attributes"]["Site"] == "lab"
    start_page_worker(page, module_grid, "--mpi-ports", "walled")

    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    page.stand_ins |= {"3.12": version, "idlegrid-python3.12": f"idlegrid-python{version}"}
    (page.folder / "fit.py").write_text("import sys; print(sys.version)")
    assert page.run("fit.py").stdout.startswith(version)


def test_desktops(read, module_grid, lender):
    page = read("docs/desktops.md", lender)
    folder = f"{lender['IDLEGRID_HOME']}/workers/pc17"
    module_grid.start_worker("pc17", "--dir", folder, "--policy", page.save("start_after", "policy.yaml"))
    await_worker(module_grid, "pc17", "idle", "owner", "paused")
    page.run("pause")
    assert answer(page, "worker status")[0]["paused"]
    page.run("resume")
    assert not answer(page, "worker status")[0]["paused"]
    assert {"pc17:", "Grid", "Policy", "Probes"} <= set(page.run("status").stdout.split())


def test_installing(read, lender):
    assert "idlegrid-worker.service" in read("docs/installing.md", lender).run("--dry-run").stdout


def test_sandbox(read, module_grid, lender, tmp_path):
    page = read("docs/sandbox.md", lender)
    save_token(page)
    genomes, software, private = tmp_path / "genomes", tmp_path / "home" / "miniforge3", tmp_path / "home" / "private"
    for folder in (genomes, software, private):
        folder.mkdir()
        (folder / "file").write_text(f"{folder.name}\n")
    page.stand_ins["/data/genomes"] = genomes
    start_page_worker(page, module_grid, "--share", "sharing", "--policy dedicated")
    script = f"cat {genomes}/file {software}/file; test ! -e {private}/file"
    done = module_grid.cli("run", "--requirements", 'Name == "sharing"', "--shell", script)
    assert done.stdout == "genomes\nminiforge3\n"


def test_platforms(read, module_grid):
    page = read("docs/platforms.md", module_grid.env)
    save_script(page, "square", 'echo $(($1 * $1)) > "$2"')
    (page.folder / "square.exe").write_bytes(b"MZ")
    page.run_rest()
    assert (page.folder / "out" / "20.txt").read_text() == "400\n"


def test_signing(read, module_grid, lender):
    page = read("docs/signing.md", lender)
    save_token(page)
    save_script(page, "simulate", "cat model.bin > out$1.csv")
    (page.folder / "model.bin").write_text("model")
    page.stand_ins["1-100"] = "1-3"
    page.run("--sign")
    page.stand_ins["17"] = id = max(int(each["id"]) for each in answer(page, "status"))
    page.run("verify")
    (page.folder / "out2.csv").write_text("changed")
    page.type(f"idlegrid verify {id}", status=1)

    page.run_until("worker start")
    page.type("echo 'base: dedicated' >> policy.yaml")
    start_page_worker(page, module_grid, "worker start", "wary")
    there = ("--requirements", 'Name == "wary"', "--", "true")
    unsigned = module_grid.json("submit", *there)["id"]
    module_grid.cli("run", "--sign", *there)
    assert module_grid.json("why", f"{unsigned}_0")["reason"] == "refused"


def test_volunteers(read, module_grid):
    page = read("docs/volunteers.md", module_grid.env)
    wasm.build(wasm.PI, page.folder)
    # The second machine of the quorum. The console's tests have real tabs.
    module_grid.start_worker("second")
    await_worker(module_grid, "second")
    assert "/volunteer/#" in page.run("link").stdout
    page.stand_ins = {"1-1000": "1-2", "100000000": "1000"}
    page.run("module add")
    assert [line.split()[0] for line in page.run("--volunteers").stdout.splitlines()] == ["1", "2"]
