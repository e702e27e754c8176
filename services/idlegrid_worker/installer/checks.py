"""What would keep an installed worker from starting, found before anything is changed."""

import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

import click

from idlegrid_model.errors import InvalidError
from idlegrid_worker.installer.layout import Target


def check_reach(target: Target, account: str, paths: Iterable[str | Path]) -> None:
    """The worker's own account must be able to read this Python and its packages, and to get to `paths`."""
    software = (target.python, target.base_python, target.packages, os.__file__, click.__file__)
    if closed := next(filter(None, (_closed_place(target, path, stat.S_IROTH) for path in software)), None):
        place = "C:\\Program Files\\idlegrid" if target.system == "windows" else "/opt/idlegrid"
        raise InvalidError(
            f"the worker will run as {account}, which cannot read {closed}, and this Python or its packages are there."
            f" Install idlegrid in {place}, from a Python that every account can read, and run this from there"
        )
    for path in paths:
        if closed := _closed_place(target, path, 0):
            raise InvalidError(f"the worker will run as {account}, which cannot get to {path} through {closed}")


def _closed_place(target: Target, path: str | Path, own_bits: int) -> str | None:
    if sys.platform == "win32":
        profiles = PureWindowsPath(target.variables.get("PUBLIC", "C:\\Users\\Public")).parent
        return str(profiles) if Path(path).resolve().is_relative_to(profiles) else None
    for spelling in (Path(path).absolute(), Path(path).resolve()):
        for place, bits in [*((parent, stat.S_IXOTH) for parent in reversed(spelling.parents)), (spelling, own_bits)]:
            if place.exists() and place.stat().st_mode & bits != bits:
                return str(place)
    return None
