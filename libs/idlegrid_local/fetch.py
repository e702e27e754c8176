"""`python -m idlegrid_local.fetch SPEC PREFIX` installs a conda-forge package. A failure's cause goes to stdout."""

import asyncio
import os
import shutil
import signal
import sys
from pathlib import Path

import rattler
from filelock import FileLock
from rattler.exceptions import SolverError

from idlegrid_local.conda import COMPLETE, EXIT_NO_BUILD
from idlegrid_model.terminals import can_colour


def fetch(spec: str, prefix: Path) -> None:
    prefix.parent.mkdir(parents=True, exist_ok=True)
    downloads = prefix.with_name(f"{prefix.name}.downloads")
    print(f"Fetching {spec} from conda-forge into {prefix.parent} (only this once)", file=sys.stderr)
    # A prefix cannot be built aside and renamed, because its path is written into its programs.
    with FileLock(prefix.with_name(f"{prefix.name}.lock")):
        if (prefix / COMPLETE).exists():
            return
        for remains in (prefix, downloads):
            shutil.rmtree(remains, ignore_errors=True)
        asyncio.run(_install(spec, prefix, downloads))
        shutil.rmtree(downloads, ignore_errors=True)
        (prefix / COMPLETE).touch()


async def _install(spec: str, prefix: Path, downloads: Path) -> None:
    # Its bars are coloured, and have no plain form.
    on_terminal = can_colour(sys.stderr, os.environ)
    gateway = rattler.Gateway(cache_dir=downloads / "index", show_progress=on_terminal)
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [spec], gateway=gateway, virtual_packages=machine)
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=on_terminal)


def main(spec: str, prefix: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        fetch(spec, Path(prefix))
    except Exception as error:  # rattler's errors share no root.
        print(error, flush=True)
        return EXIT_NO_BUILD if isinstance(error, SolverError) else 1
    return 0


if __name__ == "__main__":
    # rattler's threads can crash an interpreter that shuts down under them.
    os._exit(main(*sys.argv[1:]))
