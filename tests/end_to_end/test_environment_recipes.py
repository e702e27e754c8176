"""The recipes of docs/environments.md, with real packages, on a bare and sandboxed worker."""

import re
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from idlegrid._environments import pack_environment
from idlegrid_model.platforms import this_platform
from idlegrid_worker.environments.installing import install

ROOT = Path(__file__).parents[2]
RECIPES = [("Python", "python-environment", "requirements.txt"), ("R", "r-environment", "environment.yml")]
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


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs Debian's bubblewrap")
@pytest.mark.parametrize(("language", "folder", "name"), RECIPES)
def test_a_recipe_runs_on_a_bare_sandboxed_worker_that_sets_it_up_once(make_grid, tmp_path, language, folder, name):
    _, (add, run), printed = recipe(language)
    copy = shutil.copytree(ROOT / "examples" / folder, tmp_path / folder)
    grid = make_grid(workers=0)
    # With a proxy that is not there, it can reach nothing but this machine.
    bare = ("env", "PATH=/usr/bin:/bin", "all_proxy=http://127.0.0.1:9", "https_proxy=http://127.0.0.1:9")
    options = ("--sandbox", "strict", "--cpus", "2")
    worker = grid.start_worker("bare", *options, prefix=bare)
    added = grid.cli(*add, cwd=copy).stdout
    assert grid.cli(*run, cwd=copy).stdout == printed

    worker.terminate()
    worker.wait()
    grid.start_worker("bare", *options, prefix=bare)
    assert grid.cli(*add, cwd=copy).stdout == added
    assert grid.cli(*run, cwd=copy).stdout == printed
    look = 'tail -n +3 /proc/net/dev | cut -d: -f1; ls "$CONDA_PREFIX/.."; touch "$CONDA_PREFIX/a" || echo read-only'
    assert grid.cli("run", "--module", added.strip(), "--shell", look).stdout.split() == ["lo", "root", "read-only"]
    assert grid.log("bare").count("set up an environment") == 1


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
