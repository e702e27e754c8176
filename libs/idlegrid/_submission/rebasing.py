"""Paths of the shared folder, as they are seen from another folder."""

import os
import posixpath
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from idlegrid_model.nodes import Node
from idlegrid_model.transfers import Transfer

Placed = TypeVar("Placed", Transfer, Node)


def offset_between(start: Path, folder: Path) -> str:
    """The path from one to the other; empty if they are the same."""
    start, folder = start.resolve(), folder.resolve()
    if start.anchor != folder.anchor:
        return folder.as_posix()
    return "" if start == folder else Path(os.path.relpath(folder, start)).as_posix()


def rebased(placed: Placed, offset: str) -> Placed:
    """`offset` leads to the folder that its paths start at."""
    if not offset:
        return placed
    if isinstance(placed, Node):
        return replace(placed, dir=_joined(offset, placed.dir))
    program = placed.program and _joined(offset, placed.program)
    return replace(placed, initialdir=_joined(offset, placed.initialdir), program=program)


def _joined(offset: str, path: str) -> str:
    return path if os.path.isabs(path) else posixpath.join(offset, path).rstrip("/")
