"""A request's list of files as a disk. Nothing else exists on it: no home, no links, and nothing of this machine."""

import errno
import io
import logging
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath, PurePosixPath

from idlegrid_model.errors import TooLargeError
from idlegrid_model.files import File, check_paths, merge_files
from idlegrid_model.limits import MAX_DRAFT_CONTENT_BYTES, MIB
from idlegrid_model.paths import glob_matches, is_glob
from idlegrid_model.units import format_size
from idlegrid_workflows import archives
from idlegrid_workflows.disks import Source

log = logging.getLogger("idlegrid")

_TOP = "."
_LARGEST_ARCHIVE_OPENED = 4 * MIB


class UnreadError(Exception):
    """The reading cannot go on without this file's content."""

    def __init__(self, file: File) -> None:
        self.file = file


class ListedDisk:
    can_be_mounted = False

    def __init__(self, contents: Mapping[str, bytes], fetch: Callable[[File], bytes | None]) -> None:
        self.typed: dict[str, bytes] = {}
        """By path, what can be read but is no file to find or send."""

        self._contents = contents
        self._fetch = fetch
        self._read: dict[str, bytes] = {}
        self._room = MAX_DRAFT_CONTENT_BYTES
        self._files: dict[str, File] = {}
        self._folders: dict[str, set[str]] = {_TOP: set()}

    def add(self, files: Iterable[File], top: str = _TOP) -> None:
        """Under a `top` that is absolute, no relative path or glob finds them."""
        check_paths(merged := merge_files(files))
        for file in merged:
            self._files[path := _key(f"{top}/{file.path}")] = file
            while path != top:
                folder, _, name = path.rpartition("/")
                self._folders.setdefault(path := folder or _TOP, set()).add(name)

    def expand_home(self, text: str) -> str:
        return text

    def normal(self, local: PurePath) -> PurePath:
        return PurePosixPath(_key(local))

    resolved = normal

    def name_from(self, base: PurePath, local: PurePath) -> str:
        start, end = self.normal(base), self.normal(local)
        ups, common = next((ups, each) for ups, each in enumerate((start, *start.parents)) if end.is_relative_to(each))
        return "../" * ups + str(end.relative_to(common))

    def where(self, base: PurePath, text: str) -> str:
        if text.startswith(("/", "~/")) or _key(base / text).split("/")[0] == "..":
            return " among the given files, and nothing outside them can be read"
        return " among the given files" if _key(base) == _TOP else f" in {_key(base)}"

    def exists(self, local: PurePath) -> bool:
        return self.is_file(local) or self.is_folder(local)

    def is_file(self, local: PurePath) -> bool:
        return _key(local) in self._files

    def is_folder(self, local: PurePath) -> bool:
        return _key(local) in self._folders

    def is_same(self, one: PurePath, other: PurePath) -> bool:
        return _key(one) == _key(other)

    def names_in(self, folder: PurePath) -> list[str]:
        return sorted(self._folders.get(_key(folder), ()))

    def glob(self, base: PurePath, pattern: str) -> Iterable[str]:
        if pattern.startswith("/"):
            return []
        *folders, last = pattern.split("/")
        starts = {""}
        for part in filter(None, folders):
            found = (text for start in starts for text in self._matches(base, start, part))
            starts = {posixpath.join(text, "") for text in found if self.is_folder(base / text)}
        return {text for start in starts for text in self._matches(base, start, last) if text}

    def _matches(self, base: PurePath, start: str, part: str) -> Iterator[str]:
        """`start` is empty, or a folder with a slash at its end."""
        if part == "**":
            yield start
            for text in self._matches(base, start, "*"):
                yield text
                if self.is_folder(base / text):
                    yield from (each for each in self._matches(base, f"{text}/", part) if each != f"{text}/")
        elif is_glob(part):
            yield from (start + name for name in self.names_in(base / start) if glob_matches(part, name))
        elif self.exists(base / (start + part)):
            yield start + part

    def walk(self, local: PurePath, path: str) -> Iterator[Source]:
        if file := self._files.get(_key(local)):
            yield Source(local, path, file.size, file.executable)
        for name in self.names_in(local):
            yield from self.walk(local / name, posixpath.join(path, name))

    def read(self, local: PurePath) -> bytes:
        if _key(local) in self.typed:
            return self.typed[_key(local)]
        if (file := self._files.get(_key(local))) is None:
            cause = "it is a folder" if self.is_folder(local) else "it is not among the given files"
            raise OSError(errno.ENOENT, cause, str(local))
        if file.sha256 not in self._read:
            self._read[file.sha256] = content = self._content(file)
            self._room -= len(content)
        return self._read[file.sha256]

    def _content(self, file: File) -> bytes:
        if file.size > self._room:
            raise TooLargeError(
                f"{file.path} must be read, and the limit on the files that are read for a workflow is"
                f" {format_size(MAX_DRAFT_CONTENT_BYTES)} in all; submit it with `idlegrid submit`"
            )
        if file.sha256 in self._contents:
            return self._contents[file.sha256]
        if (content := self._fetch(file)) is None:
            raise UnreadError(file)
        return content

    def hashes(self, sources: Sequence[Source]) -> dict[PurePath, str]:
        return {source.local: self._files[_key(source.local)].sha256 for source in sources}

    def is_archive(self, local: PurePath) -> bool:
        """A large one is left for the worker to judge."""
        return self._is_large(local) or archives.is_archive(io.BytesIO(self.read(local)))

    def archive_holds(self, archive: PurePath, path: str, otherwise: PurePath) -> bool:
        if not self._is_large(archive):
            return archives.holds(io.BytesIO(self.read(archive)), str(archive), path)
        if is_given := self.is_file(otherwise):
            log.warning("%r is too large to look into here, so it is taken not to hold %r", str(archive), path)
        return not is_given

    def is_on_path(self, program: str) -> bool:
        return False

    def _is_large(self, local: PurePath) -> bool:
        return self._files[_key(local)].size > _LARGEST_ARCHIVE_OPENED


def _key(local: PurePath | str) -> str:
    return posixpath.normpath(local)
