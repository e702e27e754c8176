"""Reaches places in one folder, and none outside it. No link is ever followed."""

import errno
import os
import posixpath
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from idlegrid_model.paths import windows_fault

HOLDS_FOLDERS = os.open in os.supports_dir_fd
"""Windows cannot, so there a path is checked and then used, and nothing else may be done in between."""

_NEVER_FOLLOWING = sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_NOCTTY", "O_BINARY"))
_AS_FOLDER = getattr(os, "O_DIRECTORY", 0) | _NEVER_FOLLOWING
_LEADS_ELSEWHERE = 0x20000000
"""In a Windows reparse tag: it is a link or a junction, rather than a file that is kept in the cloud."""


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Place(NamedTuple):
    """For the functions of `os` that take a `dir_fd`."""

    name: str
    folder: int | None

    def status(self) -> os.stat_result:
        """Devices, pipes and sockets are not there."""
        status = os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode) or is_link(status)):
            raise failure(errno.ENOENT)
        return status

    def plain_status(self) -> os.stat_result:
        if is_link(status := self.status()):
            raise failure(errno.ELOOP)
        return status

    def exists(self) -> bool:
        with suppress(FileNotFoundError):
            return bool(self.status())
        return False

    @contextmanager
    def opened(self, flags: int, mode: int = 0) -> Iterator[int]:
        """Only a regular file."""
        if not flags & os.O_EXCL and stat.S_ISDIR(self.plain_status().st_mode):
            raise failure(errno.EISDIR)
        descriptor = os.open(self.name, flags | _NEVER_FOLLOWING, mode, dir_fd=self.folder)
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise failure(errno.ENOENT)
            yield descriptor
        finally:
            os.close(descriptor)


def is_link(status: os.stat_result) -> bool:
    return stat.S_ISLNK(status.st_mode) or bool(getattr(status, "st_reparse_tag", 0) & _LEADS_ELSEWHERE)


class Confinement:
    def __init__(self, root: str, private: Iterable[Path] = ()) -> None:
        """`root` is a real path. The `private` folders can be neither entered nor replaced from it. Raises OSError."""
        if os.path.realpath(root) != root or not os.path.isdir(root):
            raise OSError(errno.ENOTDIR, "it is no longer a folder")
        self.root = root
        self._top = os.open(root, os.O_RDONLY | _AS_FOLDER) if HOLDS_FOLDERS else None
        self._status = os.stat(root)
        private = [path for path in private if os.path.isdir(path)]
        self._private = [os.stat(path) for path in private]
        ways = {way for path in private for way in (path, path.resolve())}
        self._toward_private = [os.lstat(step) for way in ways for step in (way, *way.parents)]

    def close(self) -> None:
        if self._top is not None:
            os.close(self._top)

    @contextmanager
    def place(self, path: bytes) -> Iterator[Place]:
        *above, name = _names(path) or ["."]
        with ExitStack() as held:
            yield self._within(above, held)(name)

    @contextmanager
    def folder(self, path: bytes) -> Iterator["Folder"]:
        with ExitStack() as held:
            yield self._within(_names(path), held)

    def check_movable(self, place: Place) -> None:
        """Or a worker could put tokens and receipts of its own where the private ones were."""
        with suppress(FileNotFoundError):
            _refuse_among(place.status(), self._toward_private)

    def check_not_private(self, place: Place) -> None:
        _refuse_among(place.status(), self._private)

    def inward(self, path: bytes, target: str) -> str:
        """A link's target, such that it means the same on a worker. Raises EACCES if it leads out of the folder."""
        above = _names(path)[:-1]
        start = os.path.join(self.root, *above)
        end = Path(os.path.realpath(os.path.join(start, target)).removeprefix("\\\\?\\"))
        if not end.is_relative_to(self.root):
            raise failure(errno.EACCES)
        spelt = posixpath.normpath(posixpath.join(*above, target))
        if sys.platform != "win32" and spelt.partition("/")[0] not in ("", ".."):
            return target
        return Path(os.path.relpath(end, start)).as_posix()

    def _within(self, names: list[str], held: ExitStack) -> "Folder":
        if self._top is None and not os.path.samestat(os.stat(self.root), self._status):
            raise failure(errno.ESTALE)
        folder = Folder(self.root, self._top)
        for name in names:
            place = folder(name)
            if place.folder is None:
                folder, status = Folder(place.name, None), place.plain_status()
            else:
                inner = os.open(name, os.O_RDONLY | _AS_FOLDER, dir_fd=place.folder)
                held.close()
                held.callback(os.close, inner)
                folder, status = Folder("", inner), os.fstat(inner)
            _refuse_among(status, self._private)
        return folder


def _refuse_among(status: os.stat_result, forbidden: list[os.stat_result]) -> None:
    if any(os.path.samestat(status, each) for each in forbidden):
        raise failure(errno.EACCES)


class Folder(NamedTuple):
    path: str
    descriptor: int | None

    def __call__(self, name: str) -> Place:
        return Place(os.path.join(self.path, name) if self.descriptor is None else name, self.descriptor)

    def names(self) -> list[str]:
        if self.descriptor is None:
            return os.listdir(self.path)
        # Threads that listed one descriptor would share its position.
        own = os.open(".", os.O_RDONLY, dir_fd=self.descriptor)
        try:
            return os.listdir(own)
        finally:
            os.close(own)


def _names(path: bytes) -> list[str]:
    names = decoded(path).split("/") if path else []
    if any(name in ("", ".", "..") or (sys.platform == "win32" and windows_fault(name)) for name in names):
        raise failure(errno.EINVAL)
    return names


def decoded(text: bytes) -> str:
    if b"\0" in text:
        raise failure(errno.EINVAL)
    try:
        return os.fsdecode(text)
    except UnicodeDecodeError:
        raise failure(errno.EILSEQ) from None
