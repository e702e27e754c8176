"""Unpacks a ZIP or tar archive so that nothing in it can lead outside its folder."""

import errno
import lzma
import os
import posixpath
import shutil
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.limits import (
    ARCHIVE_BYTES_AT_ANY_RATIO,
    MAX_ARCHIVE_BYTES,
    MAX_ARCHIVE_ENTRIES,
    MAX_ARCHIVE_RATIO,
    MAX_PATH_BYTES,
    MIB,
)
from idlegrid_model.paths import parents
from idlegrid_model.states import Reason
from idlegrid_model.units import format_size
from idlegrid_worker.errors import JobError
from idlegrid_worker.portable import local_path, make_link, real_path

# zipfile raises RuntimeError for a password, and NotImplementedError, which is one too, for an unknown compression.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)
# A ZIP's codes for FAT, NTFS and VFAT, which have no run bits.
_WINDOWS_SYSTEMS = (0, 10, 11, 14)
# A script, ELF, and Mach-O for one processor and for several.
_PROGRAM_STARTS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_PATH_CLASHES = (errno.EEXIST, errno.ENOTDIR, errno.EISDIR)
_OTHER_FAULTS_OF_THE_ARCHIVE = (None, errno.ENAMETOOLONG, errno.EINVAL, errno.ENOENT)


class Packed(NamedTuple):
    """A file, a link, or with neither, a folder."""

    name: str
    content: IO[bytes] | None = None
    target: str | None = None
    mode: int = 0
    modified: float = 0.0


class Expansion:
    """Counts what an archive says that it holds, before that is written. Neither format gives out more than it says."""

    def __init__(self, packed_bytes: int) -> None:
        self._bytes_at_ratio = max(ARCHIVE_BYTES_AT_ANY_RATIO, MAX_ARCHIVE_RATIO * packed_bytes)
        self._entries = 0
        self._bytes = 0

    def add(self, entries: int, size: int) -> None:
        self._entries += entries
        self._bytes += max(0, size)
        if self._entries > MAX_ARCHIVE_ENTRIES:
            raise TooLargeError(f"it passes the limit on archive entries, {MAX_ARCHIVE_ENTRIES:,}; split it")
        if self._bytes > MAX_ARCHIVE_BYTES:
            raise TooLargeError(f"it passes the limit on archive size, {format_size(MAX_ARCHIVE_BYTES)}; split it")
        if self._bytes > self._bytes_at_ratio:
            raise TooLargeError(
                f"it passes the limit on archive expansion, {MAX_ARCHIVE_RATIO} times its own size;"
                " if that is meant, make it an input and unpack it in the command"
            )


class Unpacker:
    """Fills a new folder. Links are made last, when all folders exist, so that nothing is ever written through one."""

    def __init__(self, root: str) -> None:
        os.mkdir(root)
        self.root = root
        self._links: dict[str, str] = {}

    def add(self, member: Packed) -> None:
        if member.name.strip("/") in (".", "") and member.content is None:
            return
        path = local_path(member.name)
        is_folder = member.content is None and member.target is None
        os.makedirs(f"{self.root}/{path if is_folder else posixpath.dirname(path)}", exist_ok=True)
        if member.content is not None:
            _write(f"{self.root}/{path}", member.content, member)
        elif member.target is not None:
            self._links[path] = member.target

    def replace(self, member: Packed) -> None:
        """Adds it in the place of any file or link that has its path."""
        path = local_path(member.name)
        self._links.pop(path, None)
        if member.target is not None and os.path.isfile(f"{self.root}/{path}"):
            os.unlink(f"{self.root}/{path}")
        self.add(member)

    def finish(self) -> None:
        for path, target in self._links.items():
            make_link(target, f"{self.root}/{path}")
        for path, target in self._links.items():
            if _leads_out(self.root, path, target):
                raise InvalidError(f"its link {path!r} leads outside, to {target!r}")


def unpack(archive: str, root: str, name: str) -> None:
    """Raises JobError for a bad archive, and OSError for a bad disk. `name` is what its owner calls it."""
    unpacker = Unpacker(root)
    with open(archive, "rb") as file, blaming(Reason.INPUT_INVALID, f"the archive {name!r} cannot be unpacked"):
        for member in _members(file):
            unpacker.add(member)
        unpacker.finish()


@contextmanager
def blaming(reason: Reason, summary: str, *more_damage: type[Exception]) -> Iterator[None]:
    """Turns what is an archive's fault into a JobError, and lets the machine's faults through."""
    damage: tuple[type[Exception], ...] = (InvalidError, *_DAMAGE, *more_damage)
    try:
        yield
        return
    except OSError as error:
        if error.errno not in (*_PATH_CLASHES, *_OTHER_FAULTS_OF_THE_ARCHIVE):
            raise
        clash = error.errno in _PATH_CLASHES
        cause = "one path in it is both a folder and a file or link" if clash else error.strerror or str(error)
    except damage as error:
        cause = str(error)
    raise JobError(reason, f"{summary}: {cause}")


def _leads_out(root: str, path: str, target: str) -> bool:
    as_written = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
    real = real_path(f"{root}/{path}")
    return as_written.split("/")[0] in ("", "..") or root not in (real, *parents(real))


def _write(path: str, content: IO[bytes], member: Packed) -> None:
    with content, open(path, "wb") as file:
        shutil.copyfileobj(content, file, MIB)
    os.chmod(path, 0o755 if member.mode & stat.S_IXUSR else 0o644)
    # Build tools compare these times. One in the past also makes any later write show.
    modified = min(max(0.0, member.modified), time.time() - 2)
    os.utime(path, (modified, modified))


def _members(file: IO[bytes]) -> Iterator[Packed]:
    # Tar first: one whose last member is a ZIP would pass for a ZIP.
    is_tar = tarfile.is_tarfile(file)
    if not is_tar and not zipfile.is_zipfile(file):
        raise InvalidError("it is not a whole ZIP or tar file (plain, gzip, bzip2 or xz)")
    expansion = Expansion(file.seek(0, os.SEEK_END))
    file.seek(0)
    return _tar_members(file, expansion) if is_tar else _zip_members(file, expansion)


def _tar_members(file: IO[bytes], expansion: Expansion) -> Iterator[Packed]:
    with tarfile.open(fileobj=file, encoding="utf-8") as archive:
        for info in archive:
            if info.isdir() or info.issym():
                expansion.add(1, 0)
                yield Packed(info.name, target=info.linkname if info.issym() else None)
            else:
                content = _tar_content(archive, info)
                # A hard link has no size of its own, but becomes a copy.
                expansion.add(1, _length(content) if info.islnk() else info.size)
                yield Packed(info.name, content, mode=info.mode, modified=info.mtime)
        # A compressed archive's checksum comes after its last member.
        while rest := archive.fileobj.read(MIB):
            expansion.add(0, len(rest))


def _length(content: IO[bytes]) -> int:
    length = content.seek(0, os.SEEK_END)
    content.seek(0)
    return length


def _tar_content(archive: tarfile.TarFile, info: tarfile.TarInfo) -> IO[bytes]:
    try:
        content = archive.extractfile(info)
    except KeyError:
        raise InvalidError(f"its link {info.name!r} leads outside, to {info.linkname!r}") from None
    if content is None:
        raise InvalidError(f"its member {info.name!r} is not a file, a folder or a link")
    return content


def _zip_members(file: IO[bytes], expansion: Expansion) -> Iterator[Packed]:
    with zipfile.ZipFile(file) as archive:
        expansion.add(len(archive.infolist()), sum(info.file_size for info in archive.infolist()))
        for info in archive.infolist():
            name, mode = _zip_name(info), info.external_attr >> 16
            if name.endswith("/"):
                yield Packed(name)
            elif info.flag_bits & 1:
                raise InvalidError("it is protected by a password")
            elif stat.S_ISLNK(mode):
                yield Packed(name, target=archive.open(info).read(MAX_PATH_BYTES).decode())
            else:
                if (not mode or info.create_system in _WINDOWS_SYSTEMS) and _is_program(archive.open(info)):
                    mode |= stat.S_IXUSR
                yield Packed(name, archive.open(info), mode=mode, modified=time.mktime((*info.date_time, 0, 0, -1)))


def _is_program(content: IO[bytes]) -> bool:
    with content:
        return content.read(4).startswith(_PROGRAM_STARTS)


def _zip_name(info: zipfile.ZipInfo) -> str:
    """Some tools on Windows write backslashes, and some elsewhere write UTF-8 without saying so."""
    name = info.filename.replace("\\", "/")
    try:
        return name if info.flag_bits & 0x800 else name.encode("cp437").decode()
    except UnicodeError:
        return name
