"""A job's folder holds a sparse copy of this machine's tree, so relative paths, `..` included, stay as they are.

Absolute ones must change. Where that copy will be is not known here, so texts carry marks that the worker replaces.
"""

import posixpath
import re
from collections.abc import Iterable

TREE = "root"

# Only of characters that no quoting changes.
ROOT_MARK = "/@idlegrid-root@"
JOB_MARK = "/@idlegrid-job@"
TMP_MARK = "/@idlegrid-tmp@"

# A path starts a word, or follows a short option, as in -I/data.
_START = re.compile(r"(?:(?<![\w./@~})*+-])|(?<=\s-\w)|(?<=^-\w))(?<!:(?=//))/")
_WORD = re.compile(r"""[^\s'"`;|&<>(),:=]*""")
_PATTERN = re.compile(r"[*?[{$]")
_LONGEST_PATH = 4096


def absolute(path: str, folder: str) -> str:
    return "/" + posixpath.normpath(posixpath.join(folder, path)).lstrip("/")


def in_job(path: str, folder: str) -> str:
    """Its path in the job's folder, if it is relative to `folder`."""
    return (TREE + absolute(path, folder)).rstrip("/")


def marked(path: str) -> str:
    return ROOT_MARK + path if path.startswith("/") else path


class Relocation:
    """Marks the absolute paths in a text that mean one job's files. Others, such as /usr/bin, are the worker's own."""

    def __init__(self, inputs: Iterable[str], outputs: Iterable[str], folders: Iterable[str]) -> None:
        """Whatever lies in `folders`, or right beside an output, is the job's too."""
        outputs = [file.rstrip("/") for file in outputs if file.startswith("/")]
        files = {*outputs, *(file.rstrip("/") for file in inputs if file.startswith("/"))}
        self._written = set(map(posixpath.dirname, outputs)) - {"/"}
        self._whole = (files | {folder.rstrip("/") for folder in folders}) - {""}
        self._lengths = sorted(set(map(len, self._whole)))
        self._stems = {stem for file in files for stem in _stems(file)}
        self._files = files

    def __call__(self, text: str) -> str:
        return _START.sub(lambda found: ROOT_MARK + "/" if self._is_ours(text, found.start()) else "/", text)

    def _is_ours(self, text: str, at: int) -> bool:
        for length in self._lengths:
            if (path := text[at : at + length]) in self._whole:
                rest = _word(text, at + length)
                if rest[:1] in ("", "/") or (path in self._files and rest[0] in "._-"):
                    return True
        word = _word(text, at)
        spellings = (text[at : at + _LONGEST_PATH], word, _PATTERN.split(word, 1)[0])
        return posixpath.dirname(word) in self._written or any(each.rstrip("/") in self._stems for each in spellings)


def _word(text: str, at: int) -> str:
    found = _WORD.match(text, at)
    return found[0] if found else ""


def _stems(file: str) -> Iterable[str]:
    """What programs are given in a file's place: its folder, or the prefix that it shares with others of an index."""
    folder, name = posixpath.split(file)
    if folder != "/":
        yield folder
    for separator in re.finditer(r"(?<=.)[._-]", name):
        yield posixpath.join(folder, name[: separator.start()])
        yield posixpath.join(folder, name[: separator.end()])
