"""Files that a rule uses without declaring them, as in `shell: "python scripts/plot.py {input}"`."""

import glob
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from idlegrid import InvalidError

_WORD = re.compile(r"""[^\s'"`;|&<>(),:=]+""")
_LANGUAGES = {".py", ".R", ".r", ".jl", ".sh", ".pl", ".pm"}


def mentioned(texts: Iterable[str], folders: Iterable[str]) -> Iterator[str]:
    """The files, relative or in `folders`, that the texts name. What lies elsewhere is taken for the worker's own."""
    within = tuple(folder.rstrip("/") + "/" for folder in folders if folder != "/")
    for word in dict.fromkeys(word for text in texts for word in _words(text)):
        if (not word.startswith("/") or word.startswith(within)) and os.path.isfile(word):
            yield word


def _words(text: str) -> list[str]:
    words = [text, *_WORD.findall(text)]
    if "'" in text or '"' in text:
        with suppress(ValueError):
            words += shlex.split(text)
    return words


def companions(script: str) -> list[str]:
    """What it may import or source: the files of its language beside it, and the Python packages there."""
    path = Path(script)
    if path.suffix not in _LANGUAGES:
        return []
    found = list(path.parent.glob(f"*{path.suffix}"))
    if path.suffix == ".py":
        found += [file for marker in path.parent.glob("*/__init__.py") for file in marker.parent.rglob("*.py")]
    return sorted(str(file) for file in found if file.is_file())


def listed(patterns: str | None) -> Iterator[str]:
    """Separated by commas."""
    for pattern in filter(None, map(str.strip, (patterns or "").split(","))):
        if not (found := [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))):
            raise InvalidError(f"no file matches {pattern!r}, which idlegrid_inputs or --idlegrid-inputs names")
        yield from found


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        yield str(value)
    elif isinstance(value, dict | list | tuple | set | frozenset):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)
