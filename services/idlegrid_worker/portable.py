"""Files and paths, alike on every system. Runners import this, so it keeps to the standard library.

The worker writes every path with forward slashes, which Windows accepts too, so that paths can be compared as text.
"""

import os
import sys
from collections.abc import Iterable

from idlegrid_model.errors import InvalidError
from idlegrid_model.paths import clean_path, windows_fault

BINARY: int = getattr(os, "O_BINARY", 0)
"""For `os.open`, or Windows would translate line endings."""

WARILY: int = BINARY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
"""For `os.open` where another account could have left a link or a pipe."""

LINKS_INPUTS = sys.platform != "win32"
"""On Windows a hard link to a read-only file cannot be removed without making the original writable."""

_PRIVILEGE_NOT_HELD = 1314


def real_path(path: str | os.PathLike[str]) -> str:
    """`os.path.realpath`, with forward slashes."""
    real = os.path.realpath(path)
    return real.replace("\\", "/") if sys.platform == "win32" else real


def local_path(path: str) -> str:
    """`clean_path`, which also raises InvalidError for a name that no file can have on this system."""
    cleaned = clean_path(path)
    if sys.platform == "win32" and (fault := windows_fault(cleaned)):
        raise InvalidError(f"""{cleaned!r} {fault}; rename it, or add --requirements 'OpSys != "WINDOWS"'""")
    return cleaned


def is_within(path: str, roots: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{root.rstrip('/')}/") for root in roots)


def make_link(target: str, path: str) -> None:
    """`os.symlink`. Raises InvalidError where this account may not make links, as by default on Windows."""
    try:
        os.symlink(target.replace("/", os.sep), path)
    except OSError as error:
        if getattr(error, "winerror", None) != _PRIVILEGE_NOT_HELD:
            raise
        name = os.path.basename(path)
        raise InvalidError(f"{name!r} is a link, which this Windows worker may not make; pack a copy instead") from None


def is_present(path: str) -> bool:
    """`os.path.lexists`, without the cost of an exception where the system can tell."""
    if sys.platform == "win32":
        return os.path.lexists(path)
    return os.access(path, os.F_OK, follow_symlinks=False)


def change_stamp(status: os.stat_result) -> int:
    """A time that moves when a file is written. On Windows, `st_ctime` is when it was made."""
    return status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
