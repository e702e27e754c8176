"""One mounted folder, as the kernel asks about it. mfusepy calls these methods in many threads."""

import errno
import itertools
import os
import posixpath
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import mfusepy  # type: ignore[import-untyped]

from idlegrid_model import mount_calls as calls
from idlegrid_model.mount_calls import MAX_WRITE, Page, Space, Status
from idlegrid_worker.mounts.backlog import Backlog
from idlegrid_worker.mounts.read_ahead import ReadAhead
from idlegrid_worker.mounts.remote import Remote, failure

T = TypeVar("T")

FRESH_FOR = 1.0
"""What is known of a name is believed for so long, here and then in the kernel."""

_MOST_REMEMBERED = 20_000
_BLOCK = 4096
_IO_SIZE = 128 * 1024
_LONGEST_NAME = 255
_IDLE_THREADS = 10

# What mfusepy makes of UTIME_NOW and UTIME_OMIT.
_NOW, _AS_IT_IS = (1 << 30) - 1, (1 << 30) - 2


@dataclass(frozen=True, slots=True)
class _Handle:
    reader: ReadAhead
    writes: bool
    appends: bool


class FileSystem:
    use_ns = True

    def __init__(self, remote: Remote, name: str, user: int, group: int, on_ready: Callable[[], object]) -> None:
        """Its files are shown as that user's and group's."""
        self._remote = remote
        self._name = name
        self._owner = {"st_uid": user, "st_gid": group}
        self._on_ready = on_ready
        self._backlog = Backlog(remote.do)
        self._handles: dict[int, _Handle] = {}
        self._numbers = itertools.count(1)
        self._listed: dict[bytes, tuple[float, Status]] = {}
        """It saves a call for each name after a listing."""

        self._opened_as: dict[bytes, Status] = {}

    def last_fault(self) -> str:
        """Once it is unmounted. Empty if all that the job wrote has arrived."""
        self._backlog.drain()
        if self._backlog.first_failure is None:
            return ""
        path, error = self._backlog.first_failure
        return f"what it wrote to {posixpath.join(self._name, os.fsdecode(path))!r} was not stored: {error.strerror}"

    def init_with_config(self, connection: Any, config: Any) -> None:
        connection.max_write = MAX_WRITE
        config.use_ino = True
        config.entry_timeout = config.attr_timeout = FRESH_FOR
        self._on_ready()

    def getattr(self, path: str, handle: object = None) -> dict[str, int]:
        listed_at, status = self._listed.pop(_name(path), (0.0, None))
        if status is None or time.monotonic() > listed_at + FRESH_FOR:
            status = self._ask(calls.Stat(_name(path)), Status)
        return {
            "st_mode": status.mode,
            "st_size": status.size,
            "st_ino": status.inode,
            "st_nlink": status.links,
            "st_blocks": status.blocks,
            "st_blksize": _IO_SIZE,
            "st_atime": status.modified,
            "st_mtime": status.modified,
            "st_ctime": status.changed,
            **self._owner,
        }

    def readdir(self, path: str, handle: int) -> Iterator[tuple[str, dict[str, int], int]]:
        # Programs pass over an entry whose inode is 0.
        yield from ((name, {"st_mode": stat.S_IFDIR, "st_ino": 1}, 0) for name in (".", ".."))
        after: bytes | None = b""
        while after is not None:
            if len(self._listed) > _MOST_REMEMBERED:
                self._listed = {}
            # A change meanwhile replaces this.
            listed = self._listed
            page = self._ask(calls.List(_name(path), after), Page)
            for name, status in page.entries:
                listed[posixpath.join(_name(path), name)] = (time.monotonic(), status)
                yield os.fsdecode(name), {"st_mode": status.mode, "st_ino": status.inode or 1}, 0
            after = page.last

    def readlink(self, path: str) -> str:
        return os.fsdecode(self._ask(calls.ReadLink(_name(path)), bytes))

    def statfs(self, path: str) -> dict[str, int]:
        space = self._ask(calls.Measure(b""), Space)
        sizes = {"f_blocks": space.total // _BLOCK, "f_bfree": space.free // _BLOCK, "f_bavail": space.free // _BLOCK}
        return {"f_bsize": _BLOCK, "f_frsize": _BLOCK, "f_namemax": _LONGEST_NAME, **sizes}

    def open(self, path: str, file: Any) -> None:
        status = self._ask(calls.Open(_name(path), _writes(file.flags)), Status)
        if file.flags & os.O_TRUNC:
            self._cut(path, 0, status.inode)
        self._hand_out(path, file, status)

    def create(self, path: str, mode: int, file: Any) -> None:
        status = self._change(calls.Create(_name(path), mode, bool(file.flags & os.O_EXCL)), Status)
        if file.flags & os.O_TRUNC and status.size:
            self._cut(path, 0, status.inode)
        self._hand_out(path, file, status)

    def read(self, path: str, size: int, offset: int, file: Any) -> bytes:
        self._backlog.drain()
        return self._handles[file.fh].reader.read(_name(path), offset, size)

    def write(self, path: str, data: bytes, offset: int, file: Any) -> int:
        handle = self._handles[file.fh]
        self._backlog.add(calls.Write(_name(path), handle.reader.inode, None if handle.appends else offset, data))
        self._forget_contents(handle.reader.inode)
        return len(data)

    def flush(self, path: str, file: Any) -> None:
        if (handle := self._handles[file.fh]).writes:
            self._backlog.drain(handle.reader.inode)

    def fsync(self, path: str, only_data: int, file: Any) -> None:
        self.flush(path, file)
        if self._handles[file.fh].writes:
            self._do(calls.Sync(_name(path)))

    def release(self, path: str | None, file: Any) -> None:
        del self._handles[file.fh]

    def truncate(self, path: str, length: int, file: Any = None) -> None:
        self._cut(path, length, None if file is None else self._handles[file.fh].reader.inode)

    def mkdir(self, path: str, mode: int) -> None:
        self._do(calls.MakeFolder(_name(path), mode))

    def unlink(self, path: str) -> None:
        self._do(calls.Remove(_name(path), is_folder=False))

    def rmdir(self, path: str) -> None:
        self._do(calls.Remove(_name(path), is_folder=True))

    def rename(self, old: str, new: str) -> None:
        self._do(calls.Rename(_name(old), _name(new)))

    def link(self, new: str, old: str) -> None:
        self._do(calls.HardLink(_name(old), _name(new)))

    def symlink(self, path: str, target: str) -> None:
        self._do(calls.SymbolicLink(_name(path), os.fsencode(target)))

    def mknod(self, path: str, mode: int, device: int) -> None:
        raise failure(errno.EPERM)

    def chmod(self, path: str, mode: int) -> None:
        self._do(calls.SetMode(_name(path), mode))

    def chown(self, path: str, user: int, group: int) -> None:
        """This machine's accounts mean nothing on the client's, where every file is its user's."""

    def utimens(self, path: str, times: tuple[int, int] | None = None) -> None:
        meanings = {_NOW: time.time_ns(), _AS_IT_IS: None}
        self._do(calls.SetTimes(_name(path), *(meanings.get(each, each) for each in times or (_NOW, _NOW))))

    def _cut(self, path: str, length: int, inode: int | None) -> None:
        self._do(calls.Truncate(_name(path), length, inode))
        self._forget_contents(inode)

    def _hand_out(self, path: str, file: Any, status: Status) -> None:
        # Other jobs may append too, so only the client knows where the end is.
        appends = bool(file.flags & os.O_APPEND)
        file.fh = next(self._numbers)
        file.direct_io = appends
        file.keep_cache = self._opened_as.get(_name(path)) == status and not file.flags & os.O_TRUNC
        if len(self._opened_as) > _MOST_REMEMBERED:
            self._opened_as = {}
        self._opened_as[_name(path)] = status
        self._handles[file.fh] = _Handle(
            ReadAhead(self._remote, status.inode, status.size), _writes(file.flags), appends
        )

    def _forget_contents(self, inode: int | None) -> None:
        self._listed, self._opened_as = {}, {}
        for handle in list(self._handles.values()):
            if inode in (None, handle.reader.inode):
                handle.reader.forget()

    def _ask(self, call: calls.Call, answer: type[T]) -> T:
        self._backlog.drain()
        return self._remote.ask(call, answer)

    def _change(self, call: calls.Edit, answer: type[T]) -> T:
        try:
            return self._ask(call, answer)
        finally:
            self._listed = {}

    def _do(self, call: calls.Edit) -> None:
        self._change(call, type(None))


class _Fuse(mfusepy.FUSE):  # type: ignore[misc]
    def rename_fuse_3(self, old: bytes, new: bytes, flags: int) -> int:
        """mfusepy drops the flags, which would turn an exchange of two files into the loss of one."""
        return -errno.EINVAL if flags else super().rename_fuse_3(old, new, flags)

    def truncate_fuse_3(self, path: bytes, length: int, file: Any) -> Any:
        """It drops the open file too, whose name another may have taken."""
        return self.ftruncate(path, length, file)


def serve(file_system: FileSystem, device: int) -> None:
    """Until it is unmounted. `device` is the descriptor that it was mounted with."""
    _Fuse(file_system, f"/dev/fd/{device}", raw_fi=True, foreground=True, max_idle_threads=_IDLE_THREADS)


def _name(path: str) -> bytes:
    return os.fsencode(path.removeprefix("/"))


def _writes(flags: int) -> bool:
    return flags & os.O_ACCMODE != os.O_RDONLY
