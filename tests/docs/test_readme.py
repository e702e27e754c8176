"""The README as a new user follows it: in a fresh clone, with no root and empty caches."""

import json
import os
import shutil
import subprocess

import pytest

from idlegrid_local.grid import LocalGrid
from tests.support.manual import ROOT, Reader
from tests.support.networks import Networks
from tests.support.newcomer import new_user
from tests.support.servers import stopped_afterwards
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(1500),
    pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("nft"), reason="a second machine needs root and nftables"),
]


def clone(folder):
    """With what is not committed yet."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


@pytest.fixture
def user():
    with new_user("idlegrid-newcomer-") as user:
        yield user


@pytest.fixture
def page(user):
    with Reader("README.md", clone(user.home / "clone"), user.env) as page:
        user.give(user.home)
        page.prefix = user.prefix
        yield page
    assert page.left == []


def test_the_readme(user, page):
    work, grid = user.home / "first-jobs", LocalGrid(user.home / ".local/share/idlegrid")
    demo = page.run("make demo").stdout
    page.run_until("echo hello")
    with stopped_afterwards(grid.supervision), Networks() as networks:
        assert page.run("echo hello").stdout == "hello\n"
        page.run("squares")
        assert [int((work / f"squares/{n}").read_text()) for n in range(1, 1001)] == [n * n for n in range(1, 1001)]
        page.run("primes")
        assert demo.endswith((work / "summary.txt").read_text())
        failed = page.run("--array 1-3", status=1)
        assert failed.stdout.split() == ["-6", "6"]
        assert "division by 0" in failed.stderr
        assert "failed" in page.run("idlegrid status").stdout
        assert "/console/" in page.run("idlegrid console").stdout
        assert f"{9999**2}]" in page.run("Grid.local()").stdout

        page.stand_ins["0.0.0.0"] = networks.outside
        page.run("--listen")
        page.stand_ins["TOKEN"] = page.run("token create").stdout.strip()
        other = networks.machine(networks.lan("10.77.0.0/24"))
        page.prefix = [*other.prefix, *user.prefix, "env", f"IDLEGRID_HOME={user.home / 'other-machine'}"]
        page.start("worker start")
        page.prefix = user.prefix
        wait_until(lambda: len(json.loads(page.type("idlegrid workers --json").stdout)) == 2, timeout=180)
        elsewhere = """idlegrid run --requirements 'Name != "local-1"' --shell 'echo $IDLEGRID_WORKER'"""
        assert page.type(elsewhere).stdout.strip() in page.run("idlegrid workers").stdout.replace("local-1", "")
        page.run("idlegrid down")
        assert grid.processes() == []
