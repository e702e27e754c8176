"""The pages on jobs that need something more: packages, an image, a mount, ranks, a checkpoint, secrecy or a vote."""

import base64
import shutil

import psutil
import pytest

from tests.idlegrid_worker.runner.containers.conftest import rigs  # noqa: F401
from tests.support.desks import (
    application_of,
    copy_example,
    needs_fuse,
    needs_programs,
    text_of,
    write,
    write_programs,
)
from tests.support.grid import new_name
from tests.support.manual import blocks
from tests.support.rest import Rest
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def test_the_environments_page(read, module_grid):
    page = read("docs/environments.md", module_grid.env)
    *_, python_prints, r_prints = (each.text for each in blocks(page.page) if each.language == "text")
    for example, printed in (("python-environment", python_prints), ("r-environment", r_prints)):
        copy_example(page, example)
        page.run("module add")
        assert page.run("--module").stdout == printed


def start_worker_with(rig, grid):
    environment = [f"{name}={value}" for name, value in rig.environment.items()]
    prefix = ["env", *environment, *rig.prefix, "env", f"IDLEGRID_HOME={rig.root}/home"]
    return grid.start_worker(new_name("pc"), "--containers", rig.kind, "--dir", rig.root / "worker", prefix=prefix)


def test_the_containers_page(read, module_grid, rigs):  # noqa: F811
    """Small images that are made here stand in for the page's."""
    page = read("docs/containers.md", module_grid.env)
    podman, apptainer = rigs("podman"), rigs("apptainer")
    apptainer.run("apptainer", "build", sif := apptainer.root / "manual.sif", apptainer.share / "rootfs")
    shutil.copy(sif, page.folder / "tools.sif")
    write(page, {"fit.py": "greet > fit.json"})
    page.stand_ins = {"python:3.12": podman.image, "python": "sh", "blastp": "greet"}

    worker = start_worker_with(podman, module_grid)
    page.run("fit.py")
    worker.terminate()
    worker.wait()
    start_worker_with(apptainer, module_grid)
    assert text_of(page, "fit.json") == page.run("tools.sif").stdout == "hello from the image\n"


@needs_fuse
def test_the_mounts_page(read, module_grid, tmp_path):
    page = read("docs/mounts.md", module_grid.env)
    write(page, {"reads/sample.fq": "ACGT\nTTTT\nACGT\n", "images/a.tif": "four", "logs/today": "one\n"})
    write(page, {"notes.txt": "noted\n", "genomes/hg38.fa": ">chr1\nACGT\n"})
    write_programs(page, measure='wc -c < "$1"')
    page.stand_ins["/data/archive"] = archive = tmp_path / "archive"
    page.type(f"mkdir results indexes {archive} && tar cf {archive}/2024.tar notes.txt")

    assert page.run("grep").stdout == "2\n"
    page.run("tar")
    assert text_of(page, "results/notes.txt") == "noted\n"
    assert page.run("measure").stdout == "4\n"
    page.type(f"idlegrid run {page.save('steps:', 'index.yaml')}")
    assert text_of(page, "indexes/hg38.txt") == ">chr1\n"
    page.run("grid.submit")
    assert module_grid.cli("logs", module_grid.json("status")[0]["id"]).stdout == "1 logs/today\n"


@needs_programs("mpicc")
def test_the_mpi_page(read, module_grid):
    page = read("docs/mpi.md", module_grid.env)
    module_grid.start_worker("large", "--cpus", "32", "--memory", "64G")
    copy_example(page, "mpi")
    write_programs(page, solve='cp "$1" part-$IDLEGRID_RANK.h5')
    write(page, {"mesh.dat": "mesh\n", "train.py": "import os; print('{RANK}/{WORLD_SIZE}'.format(**os.environ))"})
    page.stand_ins["--gpus 1"] = "--cpus 1"

    page.run("mpicc")
    assert page.run("./pi").stdout.count("of 4: pi is about 3.14159") == 4
    page.run("./solve")
    assert text_of(page, "part-*.h5") == "mesh\n" * 16
    assert sorted(page.run("train.py").stdout.split()) == ["0/4", "1/4", "2/4", "3/4"]


def test_the_checkpoints_page(read, module_grid, tmp_path):
    page = read("docs/checkpoints.md", module_grid.env)
    halfway = tmp_path / "halfway"
    page.stand_ins["sleep 1"] = f'if [ "$n $IDLEGRID_ATTEMPT" = "50 1" ]; then touch {halfway}; sleep 600; fi'
    counting = page.start("count.txt")
    wait_until(halfway.exists, 60)
    psutil.Process(module_grid.pid("worker")).terminate()
    lines = counting.communicate()[0].splitlines()
    assert counting.returncode == 0
    assert [int(line) for line in lines if line.isdigit()] == list(range(1, 101))

    write_programs(page, simulate="echo simulated")
    assert page.run("auto").stdout == "simulated\n"


@needs_programs("clang")
def test_the_webassembly_page(read, module_grid):
    page = read("docs/webassembly.md", module_grid.env)
    copy_example(page, "monte-carlo")
    page.stand_ins |= {"1-100": "1-3", "200000000": 1000}
    page.run_until("idlegrid run")
    rows = [line.split() for line in page.run().stdout.splitlines()]
    assert [(seed, darts) for seed, _, darts in rows] == [("1", "1000"), ("2", "1000"), ("3", "1000")]


def test_the_encryption_page(read, module_grid):
    page = read("docs/encryption.md", module_grid.env)
    write(page, {"patients.csv": "private\n"})
    write_programs(page, analyse="tee report.pdf < patients.csv")
    application = application_of(page.run("--encrypt"))
    assert text_of(page, "report.pdf") == "private\n"

    page.run("def encrypt")
    recipe = {}
    exec(page.save("def encrypt", "recipe.py").read_text(), recipe)
    rest = Rest(module_grid.url, module_grid.token)
    key = base64.b64decode(rest.json("GET", f"/applications/{application}/key")["key"])
    stored = rest.request("GET", f"/jobs/{application}_0/logs").data
    assert recipe["decrypt"](key, stored) == (b"private\n", True)
    assert recipe["encrypt"](key, b"private\n") == stored


def test_the_quorum_page(read, module_grid):
    page = read("docs/quorum.md", module_grid.env)
    module_grid.start_worker("second")
    counted = page.run("--quorum")
    assert counted.stdout.endswith("100: 2 2 5 5\n")
    page.stand_ins["17"] = application_of(counted)
    _, *rows = page.run("jobs").stdout.splitlines()
    assert len(rows) == 100
    assert all("local-1" in row and "second" in row for row in rows)
