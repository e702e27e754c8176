"""Folders that stay on the submitter's machine, and that jobs read and write from afar."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct

MAX_MOUNTS = 16
"""Distinct ones, in one application."""

WHOLE_FOLDER = "."
"""As a mount's path: it takes the place of the job's folder."""

MOUNT_ID = "[0-9a-f]{32}"
MountId = Annotated[str, Meta(pattern=f"^{MOUNT_ID}$", max_length=32)]


class Mount(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    path: Annotated[str, Meta(description="Where it appears in the job's folder; '.' for in place of that folder")]
    id: Annotated[MountId, Meta(description="Chosen at random by the client that will serve it")]
    writable: bool = False

    def covers(self, path: str) -> bool:
        return self.path == WHOLE_FOLDER or f"{path}/".startswith(f"{self.path}/")


class Offer(Struct, frozen=True):
    """What a client has agreed to serve under a mount's id. It never leaves that machine."""

    id: MountId
    root: str
    writable: bool
    path: str = WHOLE_FOLDER
    """In the job's folder, for the first step that mounts it."""


class MountRelays(Struct):
    urls: Annotated[list[str], Meta(description="A signed WebSocket address at each warehouse")]


def covering(mounts: Iterable[Mount], path: str) -> Mount | None:
    return next((mount for mount in mounts if mount.covers(path)), None)
