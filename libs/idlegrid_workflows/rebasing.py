"""Paths of the shared folder, as they are seen from another folder."""

import posixpath
from pathlib import PurePath
from typing import TypeVar

from msgspec.structs import replace

from idlegrid_model.nodes import Node
from idlegrid_model.transfers import Transfer
from idlegrid_workflows.disks import Disk
from idlegrid_workflows.folders import common_folder

Placed = TypeVar("Placed", Transfer, Node)


def offset_between(disk: Disk, start: PurePath, folder: PurePath) -> str:
    """The path from one to the other; empty if they are the same."""
    start, folder = disk.resolved(start), disk.resolved(folder)
    if start.anchor != folder.anchor:
        return folder.as_posix()
    common = common_folder([start, folder])
    return "/".join([".."] * len(start.relative_to(common).parts) + list(folder.relative_to(common).parts))


def rebased(placed: Placed, offset: str) -> Placed:
    """`offset` leads to the folder that its paths start at."""
    if not offset:
        return placed
    if isinstance(placed, Node):
        return replace(placed, dir=_joined(offset, placed.dir))
    program = placed.program and _joined(offset, placed.program)
    return replace(placed, initialdir=_joined(offset, placed.initialdir), program=program)


def _joined(offset: str, path: str) -> str:
    return path if PurePath(path).is_absolute() else posixpath.join(offset, path).rstrip("/")
