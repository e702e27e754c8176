"""A job's folder holds a sparse copy of this machine's tree, so relative paths, `..` included, stay as they are.

Absolute ones must change. Where that copy will be is not known here, so texts carry marks that the worker replaces.
"""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable

TREE = "root"

# Only of characters that no quoting changes.
ROOT_MARK = "/@idlegrid-root@"
JOB_MARK = "/@idlegrid-job@"
TMP_MARK = "/@idlegrid-tmp@"

# A path starts a word, or follows a short option, as in -I/data. What sed's `s` looks for is data.
_START = re.compile(r"""(?:(?<![\w./@~})*+-])|(?<=\s-\w)|(?<=^-\w))(?<!:(?=//))(?<![\s'";]s[#|,:!%])/""")
_WORD = re.compile(r"""[^\s'"`;|&<>(),:=]*""")
_PATTERN = re.compile(r"[*?[{$]")
_DEVICE = re.compile(r"/dev/(null|zero|full|u?random|tty|std(in|out|err)|fd/\d+)")


def absolute(path: str, folder: str) -> str:
    return "/" + posixpath.normpath(posixpath.join(folder, path)).lstrip("/")


def in_job(path: str, folder: str) -> str:
    """Its path in the job's folder, if it is relative to `folder`."""
    return (TREE + absolute(path, folder)).rstrip("/")


def is_device(path: str) -> bool:
    """Each machine has its own, so it is never sent, moved or brought back."""
    return path.startswith("/") and _DEVICE.fullmatch(absolute(path, "/")) is not None


def without_devices(paths: Iterable[object]) -> list[str]:
    return [path for path in map(str, paths) if not is_device(path)]


def marked(path: str) -> str:
    return ROOT_MARK + path if path.startswith("/") and not is_device(path) else path


class Relocation:
    """Marks the absolute paths in a text that lead to one job's files. Others are data, or the worker's own."""

    def __init__(self, files: Iterable[str], folder: str, *other_folders: str) -> None:
        """`files` are sent or come back. `folder` is the working one. A path may start from any of the folders."""
        spellings = (each for file in files for each in (file.rstrip("/"), absolute(file, folder)))
        self._files = {file for file in spellings if file.startswith("/")}
        self._sorted = sorted(self._files)
        self._starts = {*self._files, *map(posixpath.dirname, self._files), folder, *other_folders} - {"/"}
        self._lengths = sorted(set(map(len, self._starts)))

    def __call__(self, text: str) -> str:
        return _START.sub(lambda found: ROOT_MARK + "/" if self._is_ours(text, found.start()) else "/", text)

    def _is_ours(self, text: str, at: int) -> bool:
        starts = (start for length in self._lengths if (start := text[at : at + length]) in self._starts)
        return any(self._leads_to_a_file(start, _word(text, at + len(start))) for start in starts)

    def _leads_to_a_file(self, start: str, rest: str) -> bool:
        if start in self._files and rest[:1] in ("", "/", ".", "_", "-"):
            return True
        # Programs are also given a file's folder, a glob, or the prefix that it shares with others of an index.
        prefix = posixpath.normpath(start + _PATTERN.split(rest, 1)[0])
        at = bisect_left(self._sorted, prefix)
        return at < len(self._sorted) and self._sorted[at].startswith(prefix)


def _word(text: str, at: int) -> str:
    found = _WORD.match(text, at)
    return found[0] if found else ""
