"""What one entry of the cache holds on disk, and whether it still does. Everything here blocks."""

import hashlib
import os
import shutil
import stat
import time

import msgspec

from idlegrid_model.files import File
from idlegrid_worker.portable import change_stamp, local_path
from idlegrid_worker.runner.files.scratch import is_intact
from idlegrid_worker.runner.messages import Cached

BLOCK = 4096
"""What any file or folder is taken to cost beyond its size."""

_ROOT = "root"
_MANIFEST = "manifest.json"


class Member(msgspec.Struct, array_like=True, gc=False):
    size: int
    modified: int
    mode: int
    sha256: str

    def at(self, path: str) -> Cached:
        return path, self.size, self.modified, self.mode


class Tree(msgspec.Struct):
    """An unpacked archive or a module, by relative path."""

    folders: list[str] = []
    files: dict[str, Member] = {}
    links: dict[str, str] = {}


Content = Member | Tree


def hash_file(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def root_of(entry: str) -> str:
    return f"{entry}/{_ROOT}"


def disk_size(content: Content) -> int:
    if isinstance(content, Member):
        return content.size + BLOCK
    return sum(map(disk_size, content.files.values())) + BLOCK * (1 + len(content.folders) + len(content.links))


def seal_file(path: str, sha256: str, executable: bool) -> Member:
    # A time in the past, so that even an immediate write changes it.
    os.utime(path, (time.time(), time.time() - 2))
    return _read_only(path, sha256, executable)


def place_program(source: str, root: str, file: File) -> None:
    """Makes the root of a module that is one program."""
    path = f"{root}/{local_path(file.path)}"
    os.makedirs(os.path.dirname(path))
    shutil.copyfile(source, path)
    seal_file(path, file.sha256, executable=True)


def seal_tree(entry: str) -> Tree:
    """Makes everything under the entry's root read-only, and notes what it is."""
    root, tree = root_of(entry), Tree()
    pending = [""]
    while pending:
        folder = pending.pop()
        for name in os.listdir(f"{root}/{folder}"):
            path = folder + name
            mode = os.lstat(full := f"{root}/{path}").st_mode
            if stat.S_ISLNK(mode):
                tree.links[path] = _target_of(full)
            elif stat.S_ISDIR(mode):
                tree.folders.append(path)
                pending.append(f"{path}/")
            else:
                tree.files[path] = _read_only(full, hash_file(full), bool(mode & stat.S_IXUSR))
        os.chmod(f"{root}/{folder}", 0o555)
    with open(f"{entry}/{_MANIFEST}", "wb") as manifest:
        manifest.write(msgspec.json.encode(tree))
    return tree


def inspect_file(path: str, sha256: str, executable: bool, settled_at: int | None) -> Member | None:
    """None if it has changed. It is read through unless nothing has touched it since `settled_at`."""
    try:
        if change_stamp(os.lstat(path)) != settled_at and hash_file(path) != sha256:
            return None
        return _read_only(path, sha256, executable)
    except OSError:
        return None


def inspect_tree(entry: str, thorough: bool) -> Tree | None:
    root = root_of(entry)
    try:
        with open(f"{entry}/{_MANIFEST}", "rb") as manifest:
            tree = msgspec.json.decode(manifest.read(), type=Tree)
        for path, member in tree.files.items():
            if not is_intact(member.at(full := f"{root}/{path}")) or (thorough and hash_file(full) != member.sha256):
                return None
        return tree if all(_target_of(f"{root}/{path}") == target for path, target in tree.links.items()) else None
    except (OSError, msgspec.DecodeError):
        return None


def note_use(path: str) -> int | None:
    """Keeps the order of use across restarts, in the access time. Returns the time of this last change."""
    try:
        os.utime(path, ns=(time.time_ns(), os.lstat(path).st_mtime_ns))
        return change_stamp(os.lstat(path))
    except OSError:
        return None


def _target_of(link: str) -> str:
    return os.readlink(link).replace(os.sep, "/")


def _read_only(path: str, sha256: str, executable: bool) -> Member:
    os.chmod(path, 0o555 if executable else 0o444)
    status = os.lstat(path)
    return Member(status.st_size, status.st_mtime_ns, status.st_mode, sha256)
