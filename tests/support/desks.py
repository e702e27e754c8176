"""What the tests of the researchers' pages share: a folder with files and programs, and what a page says is printed."""

import os
import re
import shutil
import textwrap

import platformdirs
import pytest

from tests.support.manual import ROOT, blocks

needs_fuse = pytest.mark.skipif(not os.access("/dev/fuse", os.R_OK | os.W_OK), reason="this account cannot use FUSE")


def needs_programs(*names):
    return pytest.mark.skipif(not all(map(shutil.which, names)), reason=f"needs {', '.join(names)}")


def at_home(grid, folder):
    """A user's variables, with a home folder of their own but the downloads that all tests share."""
    (home := folder / "home").mkdir()
    return grid.env | {"HOME": str(home), "XDG_CACHE_HOME": platformdirs.user_cache_dir()}


def write(page, files):
    for name, text in files.items():
        (path := page.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))


def write_programs(page, **scripts):
    for name, script in scripts.items():
        write(page, {name: f"#!/bin/sh\n{script}\n"})
        (page.folder / name).chmod(0o755)


def copy_example(page, name):
    shutil.copytree(ROOT / "examples" / name, page.folder, dirs_exist_ok=True)


def text_of(page, name):
    return page.type(f"cat {name}").stdout


def application_of(done):
    """The id that `run` or `submit` gave."""
    return found[1] if (found := re.search(r"application (\d+)", done.stderr)) else done.stdout.strip()


def run_as_shown(page, text="", **options):
    """Runs a command of a `console` block, which must print each line that the page shows under it."""
    __tracebackhide__ = True
    command = next(command for _, command in page.left if text in command)
    session = next(each.text for each in blocks(page.page) if f"$ {command}" in each.text)
    shown = re.split(r"^\$ ", session.partition(f"$ {command}")[2], flags=re.MULTILINE)[0]
    done = page.run(text, **options)
    printed = [line.split() for line in (done.stdout + done.stderr).splitlines()]
    missing = [line for line in shown.splitlines() if line not in ("", "...") and line.split() not in printed]
    assert not missing, f"{command} printed:\n{done.stdout}{done.stderr}"
    return done
