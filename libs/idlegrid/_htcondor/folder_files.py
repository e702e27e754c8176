"""The local files and folders that are chosen for a shared folder."""

import os
import posixpath
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from idlegrid._htcondor.files import DiskFolder
from idlegrid._submission.local_files import walk
from idlegrid_local.home import default_home
from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.limits import GIB
from idlegrid_model.paths import clean_path
from idlegrid_model.transfers import FOLDER_MARK, OUTSIDE
from idlegrid_model.units import format_size
from idlegrid_model.words import count, listing
from idlegrid_workflows.disks import Source

MOST_UNNAMED_FILES = 10_000
MOST_UNNAMED_BYTES = GIB

_Identity = tuple[int, int]


class FolderFiles:
    """Paths are folder paths. Links are followed."""

    def __init__(self, disk: DiskFolder, known: Collection[str] = ()) -> None:
        """`known` files are in the grid already, and do not count towards the limits."""
        self.sources: dict[str, Source] = {}
        self.marked: set[str] = set()
        self.has_everything = False
        self._disk = disk
        self._known = known
        self._found: dict[str, bool] = {}
        self._unnamed_files = self._unnamed_bytes = 0

    def add(self, path: str) -> bool:
        """A file, or a folder with all that is in it. False if it is not there."""
        if path not in self._found:
            self._found[path] = os.path.exists(self._disk.local(path))
            if self._found[path]:
                self.sources.update((source.path, source) for source in self._walk(path, (), is_named=True))
        return self._found[path]

    def add_mark(self, path: str) -> bool:
        """A folder without what is in it. False if it is not there."""
        if path and path not in self.marked:
            if not os.path.isdir(self._disk.local(path)):
                return False
            self.marked.add(path)
        return True

    def has_file(self, path: str) -> bool:
        return path in self.sources

    def add_everything(self, reason: str, *, but: Collection[str]) -> str:
        """Of the root, but for what is hidden or cannot be sent. Returns what the user is to be told of that."""
        sources = self._add_unnamed(
            (each for each in self._walk("", (), is_named=False) if each.path not in but), reason
        )
        self.has_everything = True
        size = format_size(sum(source.size for source in self.sources.values()))
        linked = [each.path for each in sources if not Path(each.local).resolve().is_relative_to(self._disk.base)]
        return (
            f"{reason}, so all of {self._disk.base} goes with it, but for what is hidden:"
            f" {count(len(self.sources), 'file')}, {size}"
        ) + f". Links bring in these from outside it: {listing(linked)}" * bool(linked)

    def add_found(self, found: Mapping[str, bool], reason: str) -> None:
        """Files, and only the names of folders."""
        for path, is_folder in found.items():
            if is_folder:
                self.add_mark(path)
            elif not self.has_file(path):
                self._add_unnamed(self._walk(path, (), is_named=False), reason)

    def _add_unnamed(self, sources: Iterable[Source], reason: str) -> list[Source]:
        """All of them, or none. Returns those that were not there yet."""
        added, files, size = [], self._unnamed_files, self._unnamed_bytes
        for source in (each for each in sources if each.path not in self.sources):
            if source.path not in self._known:
                files, size = files + 1, size + source.size
            if files > MOST_UNNAMED_FILES or size > MOST_UNNAMED_BYTES:
                raise TooLargeError(
                    f"{reason}, so files in {self._disk.base} that no job names would have to be sent too, and the"
                    f" limit on those is {MOST_UNNAMED_FILES:,} files and {format_size(MOST_UNNAMED_BYTES)}"
                    f" (passed at {source.path!r}). Submit from a folder that has only what is needed, move the rest"
                    " into a hidden folder, or name large inputs in transfer_input_files"
                )
            added.append(source._replace(may_grow=True))
        self._unnamed_files, self._unnamed_bytes = files, size
        self.sources.update((source.path, source) for source in added)
        return added

    def _walk(self, path: str, above: tuple[_Identity, ...], *, is_named: bool) -> Iterator[Source]:
        """What nobody has named is no reason to refuse."""
        with suppress(*() if is_named else (OSError, InvalidError)):
            local = self._disk.local(path)
            status = local.stat() if os.path.exists(local) else None
            if status is None or not stat.S_ISDIR(status.st_mode) or (status.st_dev, status.st_ino) in above:
                if is_named or os.access(local, os.R_OK):
                    yield from walk(local, path, above)
            elif is_named or not _is_home(status):
                names = [name for name in sorted(os.listdir(local)) if _is_sent(path, name, is_named)]
                if path and not names:
                    self.marked.add(clean_path(path))
                for name in names:
                    inner = posixpath.join(path, name)
                    yield from self._walk(inner, (*above, (status.st_dev, status.st_ino)), is_named=is_named)


def _is_sent(folder: str, name: str, is_named: bool) -> bool:
    if not is_named:
        return not name.startswith(".")
    return name != FOLDER_MARK and (name != OUTSIDE or folder != "")


def _is_home(status: os.stat_result) -> bool:
    """It has the user's tokens, and perhaps a grid's data."""
    home = default_home()
    return home.is_dir() and os.path.samestat(status, home.stat())
