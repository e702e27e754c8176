"""Files and paths, alike on every system. Runners import this, so it keeps to the standard library.

The worker writes every path with forward slashes, which Windows accepts too, so that paths can be compared as text.
"""

import os
import re
import sys

from idlegrid_model.errors import InvalidError
from idlegrid_model.paths import clean_path

BINARY: int = getattr(os, "O_BINARY", 0)
"""For `os.open`, or Windows would translate line endings."""

LINKS_INPUTS = sys.platform != "win32"
"""On Windows a hard link to a read-only file cannot be removed without making the original writable."""

_NOT_ON_WINDOWS = r'(?i)[\x00-\x1f<>:"\\|?*]|[. ](?=/|$)|(?<![^/])(con|prn|aux|nul|(com|lpt)[0-9¹²³]|con(in|out)\$) *(?=[./]|$)'
_PRIVILEGE_NOT_HELD = 1314


def real_path(path: str | os.PathLike[str]) -> str:
    """`os.path.realpath`, with forward slashes."""
    real = os.path.realpath(path)
    return real.replace("\\", "/") if sys.platform == "win32" else real


def local_path(path: str) -> str:
    """`clean_path`, which also raises InvalidError for a name that no file can have on this system."""
    cleaned = clean_path(path)
    if sys.platform == "win32":
        check_windows_path(cleaned)
    return cleaned


def check_windows_path(path: str) -> None:
    """Windows would take such a name for a device, a drive, a hidden stream or another file."""
    if found := re.search(_NOT_ON_WINDOWS, path):
        raise InvalidError(
            f"{path!r} cannot be a file's name on Windows, because of the {found[0]!r} in it;"
            """ rename it, or add --requirements 'OpSys != "WINDOWS"'"""
        )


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
