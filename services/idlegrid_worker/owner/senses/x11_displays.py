"""This machine's X displays and their cookies, for a worker that is in no session."""

import contextlib
import os
import re
import sys
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from idlegrid_worker.owner.senses.processes import open_files, process_ids, read_process
from idlegrid_worker.owner.senses.x11_client import SOCKETS

assert sys.platform == "linux"

_LISTENER = re.compile(rb" 00010000 0001 01 +(\d+) @?/tmp/\.X11-unix/X(\d+)$", re.MULTILINE)


class Server(NamedTuple):
    pid: int
    program: str
    user: int
    cookie_files: tuple[str, ...]


def listening_displays() -> dict[int, frozenset[str]]:
    """With the names of their sockets. A server that was killed leaves a file behind, but is not among these."""
    displays: dict[int, frozenset[str]] = {}
    for inode, number in _LISTENER.findall(Path("/proc/net/unix").read_bytes()):
        displays[int(number)] = displays.get(int(number), frozenset()) | {f"socket:[{int(inode)}]"}
    return displays


def server_on(sockets: frozenset[str]) -> Server | None:
    """None unless this account may look at its process."""
    for pid in process_ids() if sockets else ():
        process = read_process(pid)
        if process and process.name.startswith("X") and not sockets.isdisjoint(open_files(pid).values()):
            with contextlib.suppress(OSError):
                user = os.stat(f"/proc/{pid}").st_uid
                return Server(pid, process.name, user, _cookie_files(pid, user))
    return None


def socket_owner(number: int) -> int | None:
    try:
        return os.stat(f"{SOCKETS}/X{number}").st_uid
    except OSError:
        return None


def _cookie_files(pid: int, user: int) -> tuple[str, ...]:
    """Anyone can start a server, so it is shown no cookie that its own account could not read."""
    words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
    paths = [os.path.join(f"/proc/{pid}/cwd", path) for option, path in pairwise(words) if option == "-auth"]
    return tuple(os.path.realpath(each) for each in paths if os.path.isfile(each) and user in (0, os.stat(each).st_uid))
