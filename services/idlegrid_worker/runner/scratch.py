"""A slot's scratch space: the job's folder and its TMPDIR, filled before each job and emptied after it."""

import errno
import os
import stat
import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager

from idlegrid_model.limits import MIB
from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError
from idlegrid_worker.removal import remove
from idlegrid_worker.runner.messages import Cached, Layout

# A copy can be changed freely; a link costs nothing however large the file.
COPIED_UP_TO = MIB
_COPIED_PER_JOB = 64 * MIB

_PRIVATE_FOLDER = stat.S_IFDIR | 0o700
_PATH_FAULTS = (errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG)


class Scratch:
    def __init__(self, root: str) -> None:
        self.root = root
        self.folder = f"{root}/job"
        self.temporary = f"{root}/tmp"
        self._made: dict[str, int] = {}
        self.linked: list[Cached] = []
        self._inputs: dict[str, tuple[int, int, int]] = {}

    def enter(self) -> None:
        """Makes the job's folder, and makes it the current one."""
        for path in (self.folder, self.temporary):
            if not os.access(path, os.F_OK):
                os.makedirs(path, 0o700)
                self._made[path] = os.lstat(path).st_ctime_ns
        os.chdir(self.folder)

    def fill(self, layout: Layout, copied: Container[str]) -> None:
        """Links come last, so that nothing is ever written through one."""
        make_folders(layout["folders"])
        allowance = _COPIED_PER_JOB
        for path, cached in layout["files"].items():
            small = cached[1] <= min(COPIED_UP_TO, allowance)
            allowance -= cached[1] * small
            with _placing(path):
                self._place(path, cached, copy=small or path in copied)
                self._inputs[path] = _identity(path)
        for path, target in layout["links"].items():
            with _placing(path):
                os.symlink(target, path)
                self._inputs[path] = _identity(path)
        for path in layout["links"]:
            if not self.contains(os.path.realpath(path)):
                raise JobError(Reason.INPUT_INVALID, f"the link {path!r} in an archive leads out of the job's folder")

    def count_as_written(self, paths: Iterable[str]) -> None:
        """What an earlier attempt wrote can be an output without being written again."""
        for path in paths:
            self._inputs.pop(path, None)

    def contains(self, real_path: str) -> bool:
        return f"{real_path}/".startswith(f"{self.folder}/")

    def is_unchanged_input(self, path: str) -> bool:
        return path in self._inputs and self._inputs[path] == _identity(path)

    def clear(self) -> None:
        self.linked = []
        self._inputs = {}
        os.chdir("/")
        for name in os.listdir(self.root):
            if not self._is_as_new(path := f"{self.root}/{name}"):
                remove(path)

    def _is_as_new(self, path: str) -> bool:
        """Making and removing a folder is a large part of what a tiny job costs, so one that was not touched stays.

        Only Linux tells us that no process of the job lives on in it.
        """
        status = os.lstat(path)
        untouched = (status.st_ctime_ns, status.st_mode) == (self._made.get(path), _PRIVATE_FOLDER)
        return sys.platform == "linux" and untouched and not os.listdir(path)

    def _place(self, path: str, cached: Cached, copy: bool) -> None:
        source, _, modified, mode = cached
        if not copy and try_link(source, path):
            self.linked.append(cached)
        else:
            copy_file(source, path, stat.S_IMODE(mode) | stat.S_IWUSR)
            # A time in the past, so that even an immediate write changes it.
            os.utime(path, ns=(modified, modified))


def changed_among(files: Iterable[Cached]) -> list[str]:
    return [cached[0] for cached in files if not is_intact(cached)]


def is_intact(cached: Cached) -> bool:
    try:
        status = os.lstat(cached[0])
    except OSError:
        return False
    return (status.st_size, status.st_mtime_ns, status.st_mode) == cached[1:]


def make_folders(paths: Iterable[str]) -> None:
    for path in paths:
        with _placing(path):
            os.makedirs(path, exist_ok=True)


def try_link(source: str, path: str) -> bool:
    """False where the file system has no hard links, or no more for this file."""
    try:
        os.link(source, path)
    except OSError:
        return False
    return True


def copy_file(source: str, path: str, mode: int) -> None:
    with open(source, "rb", buffering=0) as original, open(path, "xb") as copy:
        while chunk := original.read(COPIED_UP_TO // 8):
            copy.write(chunk)
    os.chmod(path, mode)


def _identity(path: str) -> tuple[int, int, int]:
    status = os.lstat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def _placing(path: str) -> Iterator[None]:
    """Tells a path that cannot exist, which is the job's fault, from a disk that does not work."""
    try:
        yield
    except OSError as error:
        if error.errno not in _PATH_FAULTS:
            raise
        cause = "its name is too long" if error.errno == errno.ENAMETOOLONG else "a file and a folder share a path"
        raise JobError(Reason.INPUT_INVALID, f"{path!r} cannot be made in the job's folder: {cause}") from None
