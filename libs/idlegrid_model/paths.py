"""Paths inside a job's folder: always relative, with forward slashes, and never leading out of it."""

import fnmatch
import re
from collections.abc import Iterator, Sequence

from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import MAX_PATH_BYTES, MAX_PATH_DEPTH

RESULT_FILE = "result.json"

CHANGED_FILES = "."
"""As a checkpoint's path: all the new or changed files at the top of the job's folder."""

_GLOB_CHARACTER = re.compile(r"[*?[]")
_ESCAPED = re.compile(r"\[([*?[])\]")
_DRIVE = re.compile(r"[A-Za-z]:[/\\]")
_NOT_ON_WINDOWS = (
    r'(?i)[\x00-\x1f<>:"\\|?*]|[. ](?=/|$)|(?<![^/])(con|prn|aux|nul|(com|lpt)[0-9¹²³]|con(in|out)\$) *(?=[./]|$)'
)


def clean_path(path: str) -> str:
    """The path without `.` and empty parts. Raises if it could leave its folder on any platform."""
    if path.startswith(("/", "\\")) or _DRIVE.match(path):
        raise InvalidError(f"{path!r} is an absolute path; give one inside the job's folder")
    if ".." in re.split(r"[/\\]", path):
        raise InvalidError(f"{path!r} leads out of the job's folder; remove the '..'")
    if "\0" in path:
        raise InvalidError(f"{path!r} contains a NUL character")
    cleaned = "/".join(part for part in path.split("/") if part not in ("", "."))
    if not cleaned:
        raise InvalidError(f"{path!r} names no file")
    try:
        length = len(cleaned.encode())
    except UnicodeEncodeError:
        raise InvalidError(f"{path!r} is not valid UTF-8; rename the file") from None
    if length > MAX_PATH_BYTES:
        raise InvalidError(
            f"the path {path[:60]!r}... is too long: the limit on path length is {MAX_PATH_BYTES:,} bytes"
        )
    check_depth(cleaned)
    return cleaned


def check_depth(path: str) -> None:
    if path.count("/") >= MAX_PATH_DEPTH:
        raise InvalidError(f"the path {path[:60]!r}... is too deep: the limit on path depth is {MAX_PATH_DEPTH} names")


def windows_fault(path: str) -> str | None:
    """Why Windows would take the path for a device, a drive, a hidden stream or another file, if it would."""
    found = re.search(_NOT_ON_WINDOWS, path)
    return None if found is None else f"cannot be a file's name on Windows, because of the {found[0]!r} in it"


def parents(path: str) -> Iterator[str]:
    """`a/b/c` gives `a/b`, then `a`."""
    while path := path.rpartition("/")[0]:
        yield path


def is_glob(pattern: str) -> bool:
    return _GLOB_CHARACTER.search(pattern) is not None


def escape_glob(text: str) -> str:
    return _GLOB_CHARACTER.sub(r"[\g<0>]", text)


def glob_matches(pattern: str, path: str) -> bool:
    """As the shell would: `*` stays within one name, `**` spans folders, and neither matches a leading dot."""
    return _parts_match(pattern.split("/"), path.split("/"))


def could_name(pattern: str, path: str) -> bool:
    """As a pattern of outputs, in which a name that exists stands for itself, even with brackets in it."""
    names = path.split("/")
    parts = [(part, _ESCAPED.sub(r"\1", part)) for part in pattern.split("/")]
    literal = "/".join(escape_glob(plain) if plain in names else part for part, plain in parts)
    return glob_matches(pattern, path) or glob_matches(literal, path)


def _parts_match(patterns: Sequence[str], names: Sequence[str]) -> bool:
    # The positions in `names` that the patterns so far can reach; a set keeps many `**` from backtracking.
    reached = {0}
    for number, pattern in enumerate(patterns, start=1):
        if pattern == "**" and number < len(patterns):
            reached = _skip_visible(names, reached)
        elif pattern == "**":
            reached = _skip_visible(names, _advance("*", names, reached))
        else:
            reached = _advance(pattern, names, reached)
    return len(names) in reached


def _advance(pattern: str, names: Sequence[str], reached: set[int]) -> set[int]:
    return {at + 1 for at in reached if at < len(names) and _name_matches(pattern, names[at])}


def _skip_visible(names: Sequence[str], reached: set[int]) -> set[int]:
    skipped = set(reached)
    for at, name in enumerate(names):
        if at in skipped and not name.startswith("."):
            skipped.add(at + 1)
    return skipped


def _name_matches(pattern: str, name: str) -> bool:
    if name.startswith(".") and not pattern.startswith("."):
        return False
    return fnmatch.fnmatchcase(name, pattern)
