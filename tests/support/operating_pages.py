"""Sets the stage for the manual's pages about running a grid."""

import json
import os

import platformdirs

from tests.support.waiting import wait_until

PATIENCE = 120


def at_home(env, folder):
    """With a home folder that is not the real one, but for the programs that were fetched."""
    (home := folder / "home").mkdir(exist_ok=True)
    kept = {name: value for name, value in env.items() if not name.startswith("XDG_")}
    return kept | {"HOME": str(home), "XDG_CACHE_HOME": os.fspath(platformdirs.user_cache_path())}


def save_script(page, name, text):
    (path := page.folder / name).write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def answer(page, command):
    """Of an `idlegrid` command that is not on the page."""
    return json.loads(page.type(f"idlegrid {command} --json").stdout)


def named(rows, name):
    return next((row for row in rows if row["name"] == name), None)


def await_worker(grid, name, *states):
    def listed():
        worker = named(grid.json("workers"), name)
        return worker and worker["state"] in (states or ("idle", "owner")) and worker

    return wait_until(listed, PATIENCE, f"the worker {name}")


def start_page_worker(page, grid, text, name, options=""):
    """The page's own `worker start`, under a name, since every test's host has the same."""
    page.stand_ins["worker start"] = f"worker start --name {name} {options}"
    page.start(text)
    return await_worker(grid, name)


def run_sweep(page, grid):
    """Its id stands in for the pages' 17."""
    id = grid.json("submit", "--array", "0-3", "--", "echo", "{index}")["id"]
    grid.cli("wait", id)
    page.stand_ins["17"] = id
    return id
