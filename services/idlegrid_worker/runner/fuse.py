"""The system calls that make a FUSE mount in a namespace, for which no setuid helper is needed. Each raises OSError."""

import contextlib
import os
import sys
from collections.abc import Iterator

from idlegrid_worker.runner.sandbox import kernel

assert sys.platform == "linux"

_RECEIVES_ONLY = 0x4000 | 0x80000
"""MS_REC and MS_SLAVE: what the machine mounts later is seen, and nothing goes the other way."""


def enter_user_namespace() -> None:
    """As the same user, and for good. Only there may an ordinary account mount."""
    user, group = os.getuid(), os.getgid()
    kernel.call("unshare", kernel.NEW_USERS | kernel.NEW_MOUNTS)
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def enter_mount_namespace() -> None:
    kernel.call("unshare", kernel.NEW_MOUNTS)
    kernel.call("mount", None, "/", None, _RECEIVES_ONLY, None)


def mount(device: str, place: str, *, writable: bool) -> int:
    """Returns the descriptor from which its requests are read."""
    descriptor = os.open(device, os.O_RDWR)
    options = f"fd={descriptor},rootmode=40000,user_id={os.getuid()},group_id={os.getgid()}"
    flags = os.ST_NOSUID | os.ST_NODEV | os.ST_NOATIME | (0 if writable else os.ST_RDONLY)
    try:
        kernel.call("mount", "idlegrid", place, "fuse.idlegrid", flags, f"{options},default_permissions,allow_other")
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


@contextlib.contextmanager
def short_path(path: str) -> Iterator[str]:
    """The path of a socket has only about 100 bytes."""
    folder, name = os.path.split(path)
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/{name}"
    finally:
        os.close(descriptor)
