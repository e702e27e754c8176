"""idlegrid as a new user gets it: installed outside the checkout, with no root and an empty cache."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from idlegrid_local.grid import LocalGrid
from idlegrid_local.processes import inheritable_env
from tests.support.browser import Tab, chromium, visit_every_page
from tests.support.servers import stopped_afterwards

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")

pytestmark = pytest.mark.timeout(600)


class User:
    """`nobody` if the tests run as root, and otherwise whoever runs them; either way with a new home folder."""

    def __init__(self, home):
        self.home = home
        nobody = pwd.getpwnam("nobody")
        self._ids = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
        # Root's own Python may lie where no other user can read it.
        self.python = "/usr/bin/python3" if self._ids else sys.executable
        # Settings for proxies and certificates carry over; those that point into our own folders do not.
        ours = ("XDG_", "PYTHON", "VIRTUAL_ENV")
        self.env = {name: value for name, value in inheritable_env().items() if not name.startswith(ours)}
        self.env |= {"HOME": str(home), "PATH": os.defpath, "UV_SYSTEM_CERTS": "1"}
        self.give(home)

    def give(self, path):
        if self._ids:
            subprocess.run(["chown", "-R", "{user}:{group}".format(**self._ids), path], check=True)
        return path

    def run(self, *command, check=True, **env):
        options = {"cwd": self.home, "env": self.env | env, "stdin": subprocess.DEVNULL, **self._ids}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert not check or done.returncode == 0, f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}"
        return done


@pytest.fixture(scope="module")
def user():
    # Not under pytest's own folder, which is private. RabbitMQ's scripts would trip over this name.
    with tempfile.TemporaryDirectory(prefix="idlegrid zoë o'neil ") as home:
        user = User(Path(home))
        probe = "import ensurepip, sys; sys.exit(sys.version_info < (3, 11))"
        if not os.path.exists(user.python) or user.run(user.python, "-c", probe, check=False).returncode:
            pytest.skip(f"needs {user.python} to be 3.11 or later, with venv")
        yield user


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([UV, "build", "--quiet", "--system-certs", "--wheel", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def assert_shows_the_console(link):
    with chromium() as browser:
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
