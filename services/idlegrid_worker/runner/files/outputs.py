"""Finds a job's outputs in the current folder, and moves them to the spool."""

import os
import re
import stat
import sys
from collections.abc import Iterator, Mapping

from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import MAX_LISTING_BYTES, MAX_PATH_DEPTH, MAX_RESULT_BYTES
from idlegrid_model.paths import RESULT_FILE, clean_path, glob_matches, is_glob, parents
from idlegrid_model.states import Reason
from idlegrid_model.units import format_size
from idlegrid_worker.errors import JobError
from idlegrid_worker.portable import is_present, real_path
from idlegrid_worker.runner.files.scratch import Scratch
from idlegrid_worker.runner.messages import Output

_ESCAPED = re.compile(r"\[([*?[])\]")
_LISTING_BYTES_PER_OUTPUT = 130

MOST_OUTPUTS = MAX_LISTING_BYTES // _LISTING_BYTES_PER_OUTPUT

Found = tuple[str, str | None]
"""A path, and the real path of the file. An empty folder has none."""


class Walk:
    """Finds the files at and below a path, through links that stay within the job's folder."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch

    def at(self, path: str, source: str | None = None, above: tuple[str, ...] = ()) -> Iterator[Found]:
        """`source` is the real path, if that is known. Sockets and pipes hold nothing to keep, and are passed over."""
        source = source or _resolve(self._scratch, path)
        if stat.S_ISREG(mode := os.lstat(source).st_mode):
            yield path, source
        elif source in above:
            raise invalid(f"the output {path!r} is a link to a folder that holds it")
        elif stat.S_ISDIR(mode):
            yield from self._within(path, source, (*above, source))

    def _within(self, path: str, source: str, above: tuple[str, ...]) -> Iterator[Found]:
        is_empty = True
        for entry in sorted(_entries(source), key=lambda entry: entry.name):
            for found in self.at(f"{path}/{entry.name}", None if _is_link(entry) else f"{source}/{entry.name}", above):
                is_empty = False
                yield found
        if is_empty:
            yield path, None


def literal(glob: str) -> str | None:
    """The one path that a glob stands for, if it has no wildcard."""
    return None if is_glob(_ESCAPED.sub("", glob)) else _ESCAPED.sub(r"\1", glob)


def parent_folder(glob: str) -> str:
    """The deepest folder that all of a glob's matches are in."""
    folder = glob.rpartition("/")[0]
    while (path := literal(folder)) is None:
        folder = folder.rpartition("/")[0]
    return path


def fits(path: str, rules: list[tuple[str, str]]) -> bool:
    """Whether a rule would keep a file of this path, by itself or with its folder."""
    return any(glob_matches(glob, each) for each in (path, *parents(path)) for glob, _ in rules)


def read_result(scratch: Scratch) -> bytes | None:
    if not is_present(RESULT_FILE) or scratch.is_unchanged_input(RESULT_FILE):
        return None
    with scratch.as_job():
        source = _resolve(scratch, RESULT_FILE)
        if not (os.path.isfile(source) and os.access(source, os.R_OK)):
            raise invalid(f"{RESULT_FILE} is not a file that can be read")
        with open(source, "rb") as file:
            content = file.read(MAX_RESULT_BYTES + 1)
    if len(content) > MAX_RESULT_BYTES:
        raise invalid(
            f"{RESULT_FILE} is larger than the limit on result size, {format_size(MAX_RESULT_BYTES)};"
            " give large data another name"
        )
    return content


def collect(
    scratch: Scratch,
    rules: list[tuple[str, str]],
    spool: str,
    repetition: int = 0,
    unmatched: dict[str, str] | None = None,
) -> list[Output]:
    """With `unmatched`, a rule that keeps nothing is put there, and does not fail the job."""
    sources: dict[str, str] = {}
    for glob, prefix in rules:
        try:
            with scratch.as_job():
                kept = _kept(scratch, glob, repetition)
                sources.update((final_path(prefix + path), source) for path, source in kept)
        except JobError as error:
            if unmatched is None or error.reason is not Reason.OUTPUT_MISSING:
                raise
            unmatched[glob] = str(error)
        except RecursionError:
            raise invalid(
                f"the output {glob!r} is too deep: the limit on path depth is {MAX_PATH_DEPTH} names"
            ) from None
        except OSError as error:
            raise invalid(f"the output {error.filename!r} cannot be read: {error.strerror}") from None
    return spool_all(scratch, sources, spool)


def spool_all(scratch: Scratch, sources: Mapping[str, str | None], spool: str) -> list[Output]:
    """`sources` has each output's real path, or None for one that is to be an empty file."""
    if sum(len(path.encode()) + _LISTING_BYTES_PER_OUTPUT for path in sources) > MAX_LISTING_BYTES:
        raise invalid(
            f"{len(sources):,} outputs are too many for one job: the limit on a file listing is"
            f" {format_size(MAX_LISTING_BYTES)}; pack them in an archive"
        )
    os.makedirs(spool, exist_ok=True)
    return [(path, *_spool(scratch, sources[path], f"{spool}/{at}")) for at, path in enumerate(sorted(sources))]


def _kept(scratch: Scratch, glob: str, repetition: int) -> list[tuple[str, str]]:
    """The path of each file that a rule keeps, and where its content is."""
    walk = Walk(scratch)
    found = [(path, source) for match in matches(glob) for path, source in walk.at(match) if source]
    kept = [(path, source) for path, source in found if path != RESULT_FILE and not is_input(scratch, path, source)]
    if kept:
        return kept
    if not found:
        cause = "matches no file that the job wrote; check the name, and that the job writes into its own folder"
    elif found[0][0] == RESULT_FILE:
        cause = f"matches only {RESULT_FILE}, which is kept as the job's result and is not an output file"
    elif repetition > 1:
        # What an earlier iteration wrote stays the loop's output.
        return []
    else:
        cause = "matches only inputs that the job did not change"
        cause += "; a loop's first iteration must write each output, if only with touch" * repetition
    raise JobError(Reason.OUTPUT_MISSING, f"the output {literal(glob) or glob!r} {cause}")


def is_input(scratch: Scratch, path: str, source: str) -> bool:
    return scratch.is_unchanged_input(path) and scratch.is_unchanged_input(source[len(scratch.folder) + 1 :])


def matches(glob: str) -> list[str]:
    """Lists only the folders that the glob can lead into."""
    *folder_parts, last = glob.split("/")
    folders = {""}
    for part in folder_parts:
        if part == "**":
            folders = {below for folder in folders for below in _visible_folders(folder)}
        else:
            folders = {f"{path}/" for folder in folders for path in _named(folder, part) if os.path.isdir(path)}
    return sorted(path for folder in folders for path in _named(folder, last))


def _named(folder: str, part: str) -> list[str]:
    if (name := literal(part)) is not None:
        return [folder + name] if os.path.lexists(folder + name) else []
    # A name that exists is itself, even with brackets in it. One that the glob matches anyway hides no other match.
    name = _ESCAPED.sub(r"\1", part)
    if os.path.lexists(folder + name) and not glob_matches(part, name):
        return [folder + name]
    return [folder + name for name in os.listdir(folder or ".") if glob_matches(part, name)]


def _visible_folders(folder: str) -> Iterator[str]:
    yield folder
    for entry in _entries(folder or "."):
        if entry.is_dir(follow_symlinks=False) and not entry.name.startswith("."):
            yield from _visible_folders(f"{folder}{entry.name}/")


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as scan:
        return list(scan)


def _is_link(entry: os.DirEntry[str]) -> bool:
    """Windows does not call a junction one."""
    return entry.is_symlink() or (sys.platform == "win32" and entry.stat(follow_symlinks=False).st_reparse_tag != 0)


def _resolve(scratch: Scratch, path: str) -> str:
    source = real_path(path)
    if not scratch.contains(source):
        raise invalid(f"the output {path!r} leads out of the job's folder through a link; copy the file instead")
    if not os.path.exists(source):
        raise invalid(f"the output {path!r} is a link that leads nowhere")
    return source


def final_path(path: str) -> str:
    try:
        return clean_path(path)
    except InvalidError as error:
        raise invalid(f"the output {error}") from None


def _spool(scratch: Scratch, source: str | None, destination: str) -> tuple[int, bool]:
    if source is None:
        with open(destination, "xb"):
            return 0, False
    status = os.lstat(source)
    if not status.st_mode & stat.S_IRUSR:
        with scratch.as_job():
            os.chmod(source, status.st_mode | stat.S_IRUSR)
    # A file with another name may be the cache's, which some other job could yet change.
    if status.st_nlink > 1 or not scratch.copier.is_plain or not scratch.link_out(source, destination):
        scratch.copy_out(source, destination)
    return scratch.copier.size_outside(status.st_size), bool(status.st_mode & stat.S_IXUSR)


def invalid(message: str) -> JobError:
    return JobError(Reason.OUTPUT_INVALID, message)
