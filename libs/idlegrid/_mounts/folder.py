"""Does in one folder what a worker's calls ask. Everything here blocks, and fails with OSError."""

import errno
import os
import shutil
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress

from idlegrid._mounts.confinement import HOLDS_FOLDERS, Confinement, Place, decoded, failure, is_link
from idlegrid._mounts.listings import Listings
from idlegrid_model import mount_calls as calls
from idlegrid_model.mount_calls import NAMES_PER_PAGE, Page, Space, Status

_PERMISSIONS = 0o777
_SET_IDS = stat.S_ISUID | stat.S_ISGID
_INODE_BITS = 2**63 - 1
_BLOCK = 512

# One for all mounts, which may lie in each other.
_changing = threading.RLock()


class ServedFolder:
    def __init__(self, confinement: Confinement, writable: bool) -> None:
        self._confinement = confinement
        self._writable = writable
        self._listings = Listings()
        self._device = os.stat(confinement.root).st_dev

    def answer(self, call: calls.Question) -> object:
        with nullcontext() if HOLDS_FOLDERS else _changing, self._confinement.place(call.path) as place:
            match call:
                case calls.Stat():
                    return self._described(place.status())
                case calls.List():
                    return self._page(call, place.status())
                case calls.ReadLink():
                    target = os.readlink(place.name, dir_fd=place.folder)
                    return os.fsencode(self._confinement.inward(call.path, target))
                case calls.Open():
                    return self._try_opening(place, call.writes)
                case calls.Read():
                    return self._read(place, call)
                case calls.Measure():
                    usage = shutil.disk_usage(self._confinement.root)
                    return Space(usage.total, usage.free)

    def change(self, call: calls.Edit, *, may_be_done: bool = False) -> object:
        """`may_be_done` if another client was sent the call, and went away without an answer."""
        if not self._writable:
            raise failure(errno.EROFS)
        with _changing, self._confinement.place(call.path) as place:
            if may_be_done and self._looks_done(place, call):
                return self._described(place.status()) if isinstance(call, calls.Create) else None
            return self._create(place, call) if isinstance(call, calls.Create) else self._edit(place, call)

    def _edit(self, place: Place, call: calls.Edit) -> object:
        match call:
            case calls.Write():
                self._write(place, call)
            case calls.Truncate():
                with self._for_changing(place, call.inode) as descriptor:
                    os.ftruncate(descriptor, call.size)
            case calls.Sync():
                with _for_writing(place) as descriptor:
                    os.fsync(descriptor)
            case calls.MakeFolder():
                os.mkdir(place.name, call.mode & _PERMISSIONS, dir_fd=place.folder)
            case calls.Remove():
                place.status()
                self._confinement.check_movable(place)
                (os.rmdir if call.is_folder else os.unlink)(place.name, dir_fd=place.folder)
            case calls.Rename() | calls.HardLink():
                self._give_name(place, call)
            case calls.SymbolicLink():
                self._make_link(place, call)
            case calls.SetMode():
                self._confinement.check_not_private(place)
                _set_mode(place, call.mode & _PERMISSIONS)
            case calls.SetTimes():
                _set_times(place, call)
        return None

    def _looks_done(self, place: Place, call: calls.Edit) -> bool:
        """Only for the changes that would not come to the same if they were made again."""
        match call:
            case calls.Create():
                return place.exists() and stat.S_ISREG(place.status().st_mode) and not place.status().st_size
            case calls.MakeFolder():
                return place.exists() and stat.S_ISDIR(place.status().st_mode)
            case calls.SymbolicLink():
                return place.exists() and is_link(place.status())
            case calls.Remove():
                return not place.exists()
            case calls.Rename():
                with self._confinement.place(call.to) as to:
                    return to.exists() and not place.exists()
            case calls.HardLink():
                with self._confinement.place(call.to) as to:
                    return to.exists() and os.path.samestat(to.status(), place.status())
            case calls.Write(offset=None):
                start = place.status().st_size - len(call.data)
                with place.opened(os.O_RDONLY) as descriptor:
                    return start >= 0 and _read_at(descriptor, start, len(call.data)) == call.data
        return False

    def _described(self, status: os.stat_result) -> Status:
        kind = stat.S_IFLNK if is_link(status) else stat.S_IFMT(status.st_mode)
        return Status(
            mode=kind | status.st_mode & _PERMISSIONS,
            size=status.st_size,
            inode=self._inode(status),
            links=status.st_nlink,
            blocks=getattr(status, "st_blocks", -(-status.st_size // _BLOCK)),
            modified=status.st_mtime_ns,
            changed=status.st_ctime_ns,
        )

    def _inode(self, status: os.stat_result) -> int:
        """Another disk may be mounted within the folder, with numbers of its own."""
        return (status.st_ino ^ (status.st_dev ^ self._device) << 40) & _INODE_BITS

    def _page(self, call: calls.List, status: os.stat_result) -> Page:
        entries = []
        with self._confinement.folder(call.path) as folder:
            chosen = self._listings.page(folder, status, call.after, NAMES_PER_PAGE)
            for name in chosen:
                with suppress(OSError):
                    entries.append((name, self._described(folder(os.fsdecode(name)).status())))
        return Page(entries, chosen[-1] if len(chosen) == NAMES_PER_PAGE else None)

    def _try_opening(self, place: Place, writes: bool) -> Status:
        if writes and not self._writable:
            raise failure(errno.EROFS)
        with place.opened(os.O_WRONLY if writes else os.O_RDONLY) as descriptor:
            return self._described(os.fstat(descriptor))

    def _read(self, place: Place, call: calls.Read) -> bytes:
        with place.opened(os.O_RDONLY) as descriptor:
            self._check_is(descriptor, call.inode)
            return _read_at(descriptor, call.offset, call.size)

    def _create(self, place: Place, call: calls.Create) -> Status:
        if not call.exclusive and place.exists():
            return self._try_opening(place, writes=True)
        with place.opened(os.O_WRONLY | os.O_CREAT | os.O_EXCL, call.mode & _PERMISSIONS) as descriptor:
            return self._described(os.fstat(descriptor))

    def _write(self, place: Place, call: calls.Write) -> None:
        with self._for_changing(place, call.inode, os.O_APPEND if call.offset is None else 0) as descriptor:
            os.lseek(descriptor, call.offset or 0, os.SEEK_SET)
            rest = memoryview(call.data)
            while rest:
                rest = rest[os.write(descriptor, rest) :]

    @contextmanager
    def _for_changing(self, place: Place, inode: int | None, flags: int = 0) -> Iterator[int]:
        with _for_writing(place, flags) as descriptor:
            if inode is not None:
                self._check_is(descriptor, inode)
            # The system takes these bits off by itself, but not for root.
            if sys.platform != "win32" and (mode := os.fstat(descriptor).st_mode) & _SET_IDS:
                with suppress(PermissionError):
                    os.fchmod(descriptor, mode & _PERMISSIONS)
            yield descriptor

    def _check_is(self, descriptor: int, inode: int) -> None:
        """Or the job would go on in another file that has taken this one's name."""
        if self._inode(os.fstat(descriptor)) != inode:
            raise failure(errno.ESTALE)

    def _give_name(self, place: Place, call: calls.Rename | calls.HardLink) -> None:
        with self._confinement.place(call.to) as to:
            if isinstance(call, calls.Rename):
                place.status()
                self._confinement.check_movable(place)
                self._confinement.check_movable(to)
                os.replace(place.name, to.name, src_dir_fd=place.folder, dst_dir_fd=to.folder)
            else:
                place.plain_status()
                follows = os.link not in os.supports_follow_symlinks
                os.link(place.name, to.name, src_dir_fd=place.folder, dst_dir_fd=to.folder, follow_symlinks=follows)

    def _make_link(self, place: Place, call: calls.SymbolicLink) -> None:
        """None that leads out, since the folder's owner might follow it later."""
        target = decoded(call.target)
        if sys.platform == "win32" or self._confinement.inward(call.path, target) != target:
            raise failure(errno.EACCES)
        os.symlink(target, place.name, dir_fd=place.folder)


def _read_at(descriptor: int, offset: int, size: int) -> bytes:
    os.lseek(descriptor, offset, os.SEEK_SET)
    data = b""
    while len(data) < size and (more := os.read(descriptor, size - len(data))):
        data += more
    return data


@contextmanager
def _for_writing(place: Place, flags: int = 0) -> Iterator[int]:
    """A program may write to a read-only file that it has just made, or that it opened before it was so."""
    with ExitStack() as held:
        try:
            descriptor = held.enter_context(place.opened(os.O_WRONLY | flags))
        except PermissionError:
            mode = stat.S_IMODE(place.plain_status().st_mode)
            _set_mode(place, mode | stat.S_IWUSR)
            try:
                descriptor = held.enter_context(place.opened(os.O_WRONLY | flags))
            finally:
                _set_mode(place, mode)
        yield descriptor


def _set_mode(place: Place, mode: int) -> None:
    place.plain_status()
    try:
        os.chmod(place.name, mode, dir_fd=place.folder, follow_symlinks=False)
    except (NotImplementedError, ValueError):
        # This system has no such call. It was no link just now, and no worker's change can come in between.
        place.plain_status()
        os.chmod(place.name, mode, dir_fd=place.folder)


def _set_times(place: Place, call: calls.SetTimes) -> None:
    follows = os.utime not in os.supports_follow_symlinks
    before = place.plain_status() if follows else place.status()
    accessed = before.st_atime_ns if call.accessed is None else call.accessed
    modified = before.st_mtime_ns if call.modified is None else call.modified
    os.utime(place.name, ns=(accessed, modified), dir_fd=place.folder, follow_symlinks=follows)
