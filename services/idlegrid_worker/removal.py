"""Removes whatever a job left: folders of mode 000, and trees deeper than a path can be long."""

import contextlib
import errno
import os
import sys
from collections.abc import Callable

_LONGEST_PATH = 60 if sys.platform == "win32" else 700


def remove(path: str) -> None:
    """Never follows a link, and raises rather than empty something that is mounted below `path`."""
    pending = [] if _remove_unless_full(path) else [path]
    emptied = []
    while pending:
        folder = pending.pop()
        emptied.append(folder)
        os.chmod(folder, 0o700)
        with os.scandir(folder) as scan:
            entries = list(scan)
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                _insist(os.unlink, entry.path)
            elif not _remove_unless_full(entry.path):
                pending.append(entry.path if len(entry.path) < len(path) + _LONGEST_PATH else _hoist(entry.path, path))
    for folder in reversed(emptied):
        os.rmdir(folder)


def remove_quietly(*paths: str) -> None:
    """For leftovers, which the next start of the worker sweeps up if this cannot."""
    for path in paths:
        with contextlib.suppress(OSError):
            remove(path)


def _remove_unless_full(path: str) -> bool:
    try:
        _insist(os.rmdir, path)
    except FileNotFoundError:
        pass
    except NotADirectoryError:
        _insist(os.unlink, path)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False
    return True


def _insist(delete: Callable[[str], None], path: str) -> None:
    try:
        delete(path)
    except PermissionError:
        # Only Windows keeps what is itself read-only.
        if sys.platform != "win32" or os.path.islink(path):
            raise
        os.chmod(path, 0o700)
        delete(path)


def _hoist(folder: str, top: str) -> str:
    moved = f"{top}/{os.urandom(8).hex()}"
    os.chmod(folder, 0o700)
    os.rename(folder, moved)
    return moved
