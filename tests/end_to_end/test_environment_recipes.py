"""The recipes of docs/environments.md, with real packages, on a bare and sandboxed worker."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from idlegrid import Grid
from idlegrid._environments import pack_environment
from idlegrid_model.platforms import this_platform
from idlegrid_worker.environments.installing import install
from tests.end_to_end.test_behind_a_firewall import machine  # noqa: F401
from tests.support.rest import Rest

needs_a_machine = pytest.mark.skipif(
    os.geteuid() != 0 or not all(map(shutil.which, ["ip", "bwrap"])), reason="needs root, iproute2 and bubblewrap"
)

ROOT = Path(__file__).parents[2]
RECIPES = [("Python", "python-environment", "requirements.txt"), ("R", "r-environment", "environment.yml")]
CONFINEMENT = 'tail -n +3 /proc/net/dev | cut -d: -f1; ls "$CONDA_PREFIX/.."; touch "$CONDA_PREFIX/a" || echo read-only'
CONFINED = ["lo", "root", "read-only"]
RATTLER = """
import asyncio, os, rattler, sys
async def main(prefix, *packages):
    records = [await rattler.RepoDataRecord.from_package_archive(path) for path in packages]
    await rattler.install(records, prefix, cache_dir=f"{prefix}-cache", show_progress=False)
asyncio.run(main(*sys.argv[1:]))
os._exit(0)
"""


def recipe(language):
    """The file, the commands and what they print."""
    section = (ROOT / "docs/environments.md").read_text().split(f"\n## {language}\n")[1].split("\n## ")[0]
    file, commands, printed = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
    return file, [shlex.split(line)[1:] for line in commands.splitlines()], printed


@pytest.mark.parametrize(("language", "folder", "name"), RECIPES)
def test_the_docs_show_the_examples_own_files(language, folder, name):
    assert recipe(language)[0] == (ROOT / "examples" / folder / name).read_text()


class Bare:
    """A grid whose one worker is sandboxed, and on a machine that reaches the grid and nothing else."""

    def __init__(self, make_grid, inside, address):
        self._inside = inside
        self.grid = make_grid(workers=0, listen=address)
        self._start()

    def restart(self):
        self._worker.terminate()
        self._worker.wait()
        self._start()

    @property
    def set_ups(self):
        return self.grid.log("bare").count("set up an environment")

    def _start(self):
        prefix = (*self._inside, "env", "PATH=/usr/bin:/bin")
        self._worker = self.grid.start_worker("bare", "--sandbox", "strict", "--cpus", "2", prefix=prefix)


@pytest.fixture
def bare(machine, make_grid):  # noqa: F811
    inside, _, our_address = machine
    return Bare(make_grid, inside, our_address)


@needs_a_machine
@pytest.mark.slow
def test_a_small_real_environment_added_from_python_or_rest_runs_on_a_bare_worker(bare, tmp_path):
    # `file` finds its database by a path that is compiled into its library.
    (tmp_path / "environment.yml").write_text("dependencies: [file]\nvariables: {WORD: filed}")
    (tmp_path / "picture").write_bytes(b"GIF89a\x01\x00\x01\x00")
    with Grid(bare.grid.url, bare.grid.token) as client:
        added = client.add_module("magic", environment=tmp_path / "environment.yml")
    script = f"file -b --mime-type picture; file --version | grep -c $CONDA_PREFIX; echo $WORD; {CONFINEMENT}"
    for options, word in (((), "filed"), (("-e", "WORD=mine"), "mine")):
        done = bare.grid.cli("run", "--module", "magic", "-i", "picture", *options, "--shell", script, cwd=tmp_path)
        assert done.stdout.split() == ["image/gif", "1", word, *CONFINED]

    rest = Rest(bare.grid.url, bare.grid.token, bare.grid.cli("tls-authority").stdout)
    archive = rest.request("GET", f"/files/{added.builds[this_platform()].file.sha256}").data
    rest = rest.as_new("user", "grace")
    build = {"file": rest.upload("environment.tar", archive), "environment": True}
    rest.json("POST", "/modules", {"name": "own", "platform": this_platform(), "build": build})
    application = rest.submit(module="own", run=["file", "--version"])
    assert rest.wait(application)["state"] == "succeeded"
    assert b"/cache/env-" in rest.request("GET", f"/jobs/{application}_0/logs").data
    assert bare.set_ups == 1


@needs_a_machine
@pytest.mark.slow
@pytest.mark.parametrize(("language", "folder", "name"), RECIPES)
def test_a_recipe_runs_on_a_bare_sandboxed_worker_that_sets_it_up_once(bare, tmp_path, language, folder, name):
    _, (add, run), printed = recipe(language)
    copy, grid = shutil.copytree(ROOT / "examples" / folder, tmp_path / folder), bare.grid
    added = grid.cli(*add, cwd=copy).stdout
    assert grid.cli(*run, cwd=copy).stdout == printed

    bare.restart()
    assert grid.cli(*add, cwd=copy).stdout == added
    assert grid.cli(*run, cwd=copy).stdout == printed
    assert grid.cli("run", "--module", added.strip(), "--shell", CONFINEMENT).stdout.split() == CONFINED
    assert bare.set_ups == 1


@pytest.mark.slow
def test_real_packages_are_installed_as_rattler_installs_them(tmp_path):
    (tmp_path / "e.yml").write_text("dependencies: [python=3.12, pip]")
    archive = pack_environment(tmp_path / "e.yml", this_platform(), None, tmp_path, progress=False)
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path / "packages", filter="data")
    root = tmp_path / "entry" / "root"
    install(str(archive), str(root.parent))
    commands = subprocess.check_output([root / "bin/pip", "--version"], env={"PYTHONDONTWRITEBYTECODE": "1"}, text=True)
    assert str(root) in commands
    ours = contents(root.rename(tmp_path / "ours"))
    subprocess.run([sys.executable, "-c", RATTLER, root, *(tmp_path / "packages").glob("*.conda")], check=True)
    theirs = contents(root)
    assert len(ours) > 2000
    assert {path for path in ours | theirs if ours.get(path) != theirs.get(path)} <= {
        "bin/pip",
        "bin/pip3",
        "bin/wheel",
    }


def contents(root):
    paths = {str(path.relative_to(root)): path for path in root.rglob("*") if path.is_symlink() or path.is_file()}
    return {
        name: path.readlink() if path.is_symlink() else (path.read_bytes(), path.stat().st_mode & 0o100)
        for name, path in paths.items()
        if not name.startswith(("conda-meta/", "CACHEDIR.TAG"))
    }
