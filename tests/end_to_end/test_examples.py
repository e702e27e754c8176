"""The examples, as their README has them, against a serial run on this machine."""

import shutil
import subprocess
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from tests.support.rest import Rest
from tests.support.waiting import wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"


def prepared(name, parent, *packages):
    if not shutil.which("dpkg") or subprocess.run(["dpkg", "-s", *packages], capture_output=True).returncode:
        pytest.skip(f"needs Debian's {', '.join(packages)}")
    folder = shutil.copytree(EXAMPLES / name, parent / name)
    for script in ("./prepare.sh", "./serial.sh"):
        subprocess.run([script], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def blast(tmp_path_factory):
    return prepared("blast", tmp_path_factory.mktemp("examples"), "ncbi-blast+", "mmseqs2-examples")


@pytest.fixture
def two_workers(make_grid):
    grid = make_grid(workers=0)
    workers = {name: grid.start_worker(name) for name in ("a", "b")}
    wait_until(lambda: len(Rest(grid.url, grid.token).json("GET", "/workers")) == 2)
    return grid, workers


@pytest.mark.slow
def test_the_blast_search_on_two_workers_equals_a_serial_run(blast, two_workers):
    grid, _ = two_workers
    grid.cli("run", "workflow.yaml", cwd=blast)
    assert (blast / "hits.tsv").read_bytes() == (blast / "serial.tsv").read_bytes() != b""
    jobs = grid.json("jobs", grid.json("status")[0]["id"])
    assert [len(job["attempts"]) for job in jobs] == [1] * 18
    assert {job["attempts"][0]["worker"] for job in jobs if job["step"] == "search"} == {"a", "b"}


@pytest.mark.slow
def test_the_blast_search_as_a_dag_equals_a_serial_run(blast, grid, tmp_path):
    folder = shutil.copytree(blast, tmp_path / "blast", ignore=shutil.ignore_patterns("hits.tsv"))
    grid.cli("run", "blast.dag", cwd=folder)
    assert (folder / "hits.tsv").read_bytes() == (blast / "serial.tsv").read_bytes() != b""
    assert (folder / "blast.log").read_text().count("Normal termination (return value 0)") == 18


def wait_for_a_cpu(rest, app, lost):
    """From when an attempt was written off, until the job that the other worker then had was over."""
    moment = datetime.fromisoformat
    queued, on_b = moment(lost["ended"]), (each for job in rest.jobs(app) for each in job["attempts"])
    ends = (moment(each["ended"]) for each in on_b if each["worker"] == "b" and moment(each["started"]) <= queued)
    return max([queued, *ends]) - queued


def test_the_blast_search_survives_a_killed_worker(blast, two_workers, tmp_path):
    grid, workers = two_workers
    rest = Rest(grid.url, grid.token)
    app = grid.json("submit", "workflow.yaml", cwd=blast)["id"]

    def running_on_a():
        running = [job for job in rest.jobs(app) if job["state"] == "running" and job["attempts"][0]["worker"] == "a"]
        return {job["id"] for job in running if job["step"] == "search"}

    earlier = wait_until(running_on_a)
    (victim,) = wait_until(lambda: running_on_a() - earlier)
    workers["a"].kill()
    killed = datetime.now(UTC)

    assert grid.json("wait", app)["counts"] == {"succeeded": 18}
    grid.cli("fetch", app, "--to", tmp_path)
    assert (tmp_path / "hits.tsv").read_bytes() == (blast / "serial.tsv").read_bytes()
    lost, again = rest.json("GET", f"/jobs/{victim}")["attempts"]
    assert (lost["worker"], lost["outcome"], again["worker"], again["outcome"]) == ("a", "lost", "b", "succeeded")
    assert (datetime.fromisoformat(again["started"]) - killed - wait_for_a_cpu(rest, app, lost)).total_seconds() < 10


@pytest.mark.slow
def test_the_hosted_docking_screen_survives_a_killed_coordinator_and_equals_a_serial_run(two_workers, tmp_path):
    grid, _ = two_workers
    folder = prepared("docking", tmp_path, "autodock-vina", "openbabel", "rdkit-data")
    assert len(grid.json("run", "workflow.yaml", "--dry-run", cwd=folder)["steps"]) == 3
    mine = tmp_path / "mine"
    mine.mkdir()
    molecules = (folder / "library.sdf").read_text().split("$$$$\n")[:-1]
    for name, part in (("a.sdf", molecules[:5]), ("b.sdf", molecules[5:])):
        (mine / name).write_text("".join(f"{molecule}$$$$\n" for molecule in part))
    shutil.copy(folder / "protein.pdbqt", mine / "kinase.pdbqt")
    for default in ("protein.pdbqt", "library.sdf"):
        (folder / default).write_text("only the user's own files can give the result")
    grid.cli("hosted", "add", "docking", "workflow.yaml", cwd=folder)
    grid.cli("share", "--hosted", "docking", "--everyone")

    token = grid.json("token", "create", "--role", "user", "--user", "chemist")["token"]
    grid.env |= {"IDLEGRID_URL": grid.url, "IDLEGRID_TOKEN": token}
    rest, arguments = Rest(grid.url, token), ("--set", "receptor=kinase.pdbqt", "--set", "ligands=*.sdf")
    app = grid.json("submit", "--hosted", "docking", *arguments, cwd=mine)["id"]

    def is_docking():
        states = Counter(job["state"] for job in rest.jobs(app))
        assert not states["failed"], grid.cli("logs", "--stderr", app).stdout
        return states["succeeded"] > 1 and states["running"]

    wait_until(is_docking, timeout=120)
    psutil.Process(killed := grid.pid("coordinator")).kill()

    grid.cli("attach", app, cwd=mine)
    assert grid.pid("coordinator") != killed
    ranking = (mine / "ranking.tsv").read_text()
    assert ranking == (folder / "serial" / "ranking.tsv").read_text()
    assert len(ranking.splitlines()) == 8
    assert [len(job["attempts"]) for job in rest.jobs(app)] == [1] * 10
    assert [each["name"] for each in grid.json("hosted", "list")] == ["docking"]


def test_the_primes_example_finds_the_known_values(grid, tmp_path):
    folder = shutil.copytree(EXAMPLES / "primes", tmp_path / "primes")
    workflow = folder / "workflow.yaml"
    workflow.write_text(workflow.read_text().replace("400000000", "1000000"))
    grid.cli("run", "workflow.yaml", cwd=folder)
    assert (folder / "summary.txt").read_text() == (
        "There are 78,498 primes below 1,000,000.\nThe widest gap between two is 114, from 492,113 to 492,227.\n"
    )
