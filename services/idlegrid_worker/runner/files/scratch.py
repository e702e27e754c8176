"""A slot's scratch space: the job's folder and its TMPDIR, filled before each job and emptied after it."""

import errno
import os
import stat
import sys
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from io import BufferedWriter, FileIO

from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import MIB
from idlegrid_model.paths import parents
from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError
from idlegrid_worker.portable import LINKS_INPUTS, make_link, real_path
from idlegrid_worker.removal import remove
from idlegrid_worker.runner.files import disk
from idlegrid_worker.runner.files.listings import Listings
from idlegrid_worker.runner.messages import Cached, Layout, Request

# A copy can be changed freely; a link costs nothing however large the file.
COPIED_UP_TO = MIB
_COPIED_PER_JOB = 64 * MIB
_CLONED_AT_ONCE = 1024 * MIB

_PRIVATE_FOLDER = stat.S_IFDIR | 0o700
_PATH_FAULTS = (errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG, errno.EINVAL)
_CLASH = "a file and a folder share a path, or two names differ only in case"
_AS_IT_IS = nullcontext()

_Identity = tuple[int, int, int]


class Copier:
    """Takes files from the cache into a job's folder, and from there to the spool."""

    is_plain = True
    """Whether a file is the same outside the folder, so that a link can stand for a copy."""

    def bring_in(self, source: str, path: str, mode: int, *, large: bool = False) -> None:
        copy_file(source, path, mode, large=large)

    def take_out(self, source: str, destination: str) -> None:
        copy_file(source, destination, 0o600)

    def size_outside(self, size: int) -> int:
        return size

    def unpack(self, layout: Layout, scratch: "Scratch") -> None:
        """Puts the files of the layout's archives in the folder, and adds their folders and links to the layout."""


PLAIN = Copier()


class Scratch:
    fuse_device = "/dev/fuse"

    def __init__(self, root: str) -> None:
        self.root = root
        self.folder = f"{root}/job"
        self.temporary = f"{root}/tmp"
        self.linked: list[Cached] = []
        """The cached files that the job could change."""

        self.copier = PLAIN
        self._made: dict[str, int] = {}
        self._listings = Listings()
        self._inputs: dict[str, _Identity] = {}
        self._given: dict[int, int] = {}
        self._measured_root = root
        self._untouched: bool | None = None
        self._in_memory: bool | None = None

    def reach(self, path: str) -> str:
        """The runner's way to a path in the worker's folder."""
        return path

    def as_job(self) -> AbstractContextManager[None]:
        """For following paths that a job has chosen: in it, the runner can do no more than the job."""
        return _AS_IT_IS

    def enter(self, request: Request) -> None:
        """Makes the job's folder, and makes it the current one."""
        for path in (self.folder, self.temporary):
            if not os.access(path, os.F_OK):
                os.makedirs(path, 0o700)
                self._made[path] = os.lstat(path).st_ctime_ns
        os.chdir(self.folder)

    def fill(self, layout: Layout, copied: Container[str]) -> None:
        """Links come last, so that nothing is ever written through one."""
        self.copier.unpack(layout, self)
        make_folders(layout["folders"])
        large = {path: cached for path, cached in _too_large_to_copy(layout["files"]) if path not in copied}
        shared = self._share(large) if large and LINKS_INPUTS and self.copier.is_plain else ()
        for path, (source, size, modified, mode) in layout["files"].items():
            with placing(path):
                if path not in shared:
                    writable = stat.S_IMODE(mode) | stat.S_IWUSR
                    self.copier.bring_in(self.reach(source), path, writable, large=size > COPIED_UP_TO)
                    # A time in the past, so that even an immediate write changes it.
                    os.utime(path, ns=(modified, modified))
                self._inputs[path] = self._give(path)
        for path, target in layout["links"].items():
            with placing(path):
                make_link(target, path)
                self._inputs[path] = self._give(path)
        for path in layout["links"]:
            if not self.contains(real_path(path)):
                raise JobError(Reason.INPUT_INVALID, f"the link {path!r} in an archive leads out of the job's folder")
        for path in {above for folder in layout["folders"] for above in (folder, *parents(folder))}:
            self._give(path)

    def move_in(self, source: str, path: str) -> None:
        """Makes a file below the root an input. Nothing moves between mounts, so it goes where the folder really is."""
        make_folders(filter(None, [os.path.dirname(path)]))
        with placing(path):
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
            os.replace(source, f"{self.root}/job/{path}")
            self._inputs[path] = self._give(path)

    def count_as_written(self, paths: Iterable[str]) -> None:
        """What an earlier attempt wrote can be an output without being written again, and counts as its disk."""
        for path in paths:
            if identity := self._inputs.pop(path, None):
                self._given.pop(identity[0], None)

    def contains(self, real_path: str) -> bool:
        return f"{real_path}/".startswith(f"{self.folder}/")

    def is_unchanged_input(self, path: str) -> bool:
        return path in self._inputs and self._inputs[path] == _identity(os.lstat(path))

    def changed_among(self, files: Iterable[Cached]) -> list[str]:
        return [cached[0] for cached in files if not is_intact((self.reach(cached[0]), *cached[1:]))]

    def link_out(self, path: str, destination: str) -> bool:
        """Gives a file, named by its real path, a second name in the spool. False if it has to be copied."""
        return try_link(path, destination)

    def copy_out(self, path: str, destination: str) -> None:
        """To the spool. A job that is still running may have put a link in its place, so what is open is checked."""
        if sys.platform != "linux":
            self.copier.take_out(path, destination)
            return
        with self.as_job():
            original = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            opened = f"/proc/self/fd/{original}"
            if not (stat.S_ISREG(os.fstat(original).st_mode) and self.contains(os.readlink(opened))):
                raise OSError(errno.EINVAL, "it is no longer a file in the job's folder", path)
            self.copier.take_out(opened, destination)
        finally:
            os.close(original)

    def written_folders(self) -> list[str]:
        return [f"{self._measured_root}/job", f"{self._measured_root}/tmp"]

    def enters_user_namespace(self) -> bool:
        """Whether the runner must do so before it can mount anything."""
        return sys.platform == "linux" and os.getuid() != 0

    def measured_from_here(self) -> AbstractContextManager[None]:
        """Within it, the job's files are seen through this mount namespace, whichever the runner moves to."""
        return self._through_descriptor()

    def sizes(self, *, unlock: bool) -> Iterator[int]:
        """They add up to the disk that the job has taken, beyond its inputs."""
        return disk.sizes(self.written_folders(), self._charge, unlock=unlock)

    def shared_memory(self) -> int:
        """What is known to be the job's, whether or not a process has it mapped."""
        return 0

    def is_in_memory(self) -> bool:
        if self._in_memory is None:
            self._in_memory = disk.is_in_memory(self.root)
        return self._in_memory

    def is_untouched(self) -> bool:
        """Asked only once the job has ended."""
        if self._untouched is None:
            self._untouched = self._looks_untouched()
        return self._untouched

    def clear(self) -> None:
        """Making and removing a folder is a large part of what a tiny job costs, so one that was not touched stays."""
        try:
            os.chdir("/")
            for name in () if self.is_untouched() else os.listdir(self.root):
                if not self._is_as_new(path := f"{self.root}/{name}"):
                    remove(path)
        finally:
            self._forget()

    def remove(self) -> None:
        os.chdir("/")
        remove(self.root)

    @contextmanager
    def _through_descriptor(self) -> Iterator[None]:
        descriptor = os.open(self.root, os.O_RDONLY)
        self._measured_root = f"/proc/self/fd/{descriptor}"
        try:
            yield
        finally:
            self._measured_root = self.root
            os.close(descriptor)

    def _forget(self) -> None:
        self.linked, self._inputs, self._given, self._untouched = [], {}, {}, None

    def _looks_untouched(self) -> bool:
        try:
            names = self._listings.of(self.root, os.lstat(self.root))
            return sys.platform == "linux" and all(self._is_as_new(f"{self.root}/{name}") for name in names)
        except OSError:
            return False

    def _is_as_new(self, path: str) -> bool:
        """Only Linux tells us that no process of the job lives on in it."""
        status = os.lstat(path)
        untouched = (status.st_ctime_ns, status.st_mode) == (self._made.get(path), _PRIVATE_FOLDER)
        return sys.platform == "linux" and untouched and not self._listings.of(path, status)

    def _share(self, files: Mapping[str, Cached]) -> set[str]:
        """Puts them in the folder with no copy, and returns those for which that worked."""
        linked = {path: cached for path, cached in files.items() if try_link(cached[0], path)}
        self.linked += linked.values()
        return set(linked)

    def _give(self, path: str) -> _Identity:
        status = os.lstat(path)
        self._given[status.st_ino] = max(status.st_size, disk.footprint(status))
        return _identity(status)

    def _charge(self, status: os.stat_result) -> int:
        return max(0, disk.footprint(status) - self._given.get(status.st_ino, 0))


def _too_large_to_copy(files: Mapping[str, Cached]) -> Iterator[tuple[str, Cached]]:
    allowance = _COPIED_PER_JOB
    for path, cached in files.items():
        if cached[1] <= min(COPIED_UP_TO, allowance):
            allowance -= cached[1]
        else:
            yield path, cached


def is_intact(cached: Cached) -> bool:
    try:
        status = os.lstat(cached[0])
    except OSError:
        return False
    return (status.st_size, status.st_mtime_ns, status.st_mode) == cached[1:]


def make_folders(paths: Iterable[str]) -> None:
    for path in paths:
        with placing(path):
            os.makedirs(path, exist_ok=True)


def try_link(source: str, path: str) -> bool:
    """False where the file system has no hard links, or no more for this file."""
    try:
        os.link(source, path)
    except OSError:
        return False
    return True


def copy_file(source: str, path: str, mode: int, *, large: bool = False) -> None:
    with open(source, "rb", buffering=0) as original, open(path, "xb") as copy:
        if large:
            _copy_in_kernel(original.fileno(), copy.fileno())
        copy_rest(original, copy)
    os.chmod(path, mode)


def copy_rest(original: FileIO, copy: BufferedWriter) -> None:
    while chunk := original.read(COPIED_UP_TO // 8):
        copy.write(chunk)


def _copy_in_kernel(original: int, copy: int) -> None:
    """As far as it can. Btrfs and XFS copy nothing: the two files share their blocks until one is written to."""
    if sys.platform == "linux" and hasattr(os, "copy_file_range"):
        with suppress(OSError):
            while os.copy_file_range(original, copy, _CLONED_AT_ONCE):
                pass


def _identity(status: os.stat_result) -> _Identity:
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def placing(path: str) -> Iterator[None]:
    """Tells a path that cannot exist, which is the job's fault, from a disk that does not work."""
    try:
        yield
    except InvalidError as error:
        raise JobError(Reason.INPUT_INVALID, str(error)) from None
    except OSError as error:
        if error.errno not in _PATH_FAULTS:
            raise
        cause = "its name is too long" if error.errno == errno.ENAMETOOLONG else _CLASH
        raise JobError(Reason.INPUT_INVALID, f"{path!r} cannot be made in the job's folder: {cause}") from None
