"""idlegrid as a new user gets it: installed outside the checkout, with no root and an empty cache."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from idlegrid_local.grid import LocalGrid
from tests.support.browser import Tab, chromium, visit_every_page
from tests.support.newcomer import new_user
from tests.support.servers import stopped_afterwards
from tests.support.steady_network import steady_network

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def user():
    # RabbitMQ's scripts would trip over this name.
    with new_user("idlegrid zoë o'neil ") as user:
        yield user


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([UV, "build", "--quiet", "--system-certs", "--wheel", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def assert_shows_the_console(link):
    with steady_network(), chromium() as browser:
        tab = Tab(browser, link.partition("/console/")[0])
        tab.page.goto(link)
        expect(tab.page.get_by_role("heading", name="Overview")).to_be_visible()
        visit_every_page(tab)
        assert tab.errors == []


def assert_says_hello(user, idlegrid, grid_home, *, with_console=False):
    grid = LocalGrid(user.home / grid_home)
    with stopped_afterwards(grid.supervision):
        done = user.run(idlegrid, "run", "--local", "--", "echo", "hello", IDLEGRID_HOME=str(grid.home))
        assert done.stdout == "hello\n"
        assert all(Path(f"/proc/{each.pid}").stat().st_uid != 0 for each in grid.processes() if sys.platform == "linux")
        if with_console:
            assert_shows_the_console(
                user.run(idlegrid, "console", "--print", IDLEGRID_HOME=str(grid.home)).stdout.strip()
            )
        user.run(idlegrid, "down", IDLEGRID_HOME=str(grid.home))
        assert grid.processes() == []


def test_the_wheel_holds_every_source_file(wheel):
    sources = {
        path.relative_to(ROOT / top).as_posix()
        for top in ("libs", "services")
        for path in (ROOT / top).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources


@pytest.mark.slow
def test_installed_from_a_wheel_by_pip(user, wheel):
    copy, venv = user.give(shutil.copy(wheel, user.home)), user.home / "from-wheel"
    user.run(user.python, "-m", "venv", venv)
    user.run(venv / "bin" / "python", "-m", "pip", "install", "--no-compile", copy)
    assert_says_hello(user, venv / "bin" / "idlegrid", "wheel-grid", with_console=True)


@pytest.mark.skipif(not (ROOT / ".git").exists() or not shutil.which("git"), reason="needs git and a checkout")
@pytest.mark.slow
def test_installed_from_a_git_url_by_uv(user):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", "--no-hardlinks", "--bare", ROOT, f"{folder}/idlegrid"], check=True)
        uv = shutil.copy(UV, folder)
        user.give(folder)
        user.run(uv, "tool", "install", "--python", user.python, f"git+file://{folder}/idlegrid")
    assert_says_hello(user, user.home / ".local" / "bin" / "idlegrid", "git-grid")
