"""Installs the packages of an environment's archive in a new root."""

import io
import os
import re
import sys
import tarfile
from contextlib import AbstractContextManager
from typing import IO

import msgspec
import zstandard
from installer.scripts import InvalidScript, Script
from installer.utils import get_launcher_kind

from idlegrid_model.conda_packages import Item, Package
from idlegrid_model.environments import FORMAT, MANIFEST, Layout, Manifest
from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import MIB
from idlegrid_model.platforms import this_platform
from idlegrid_model.states import Reason
from idlegrid_worker.environments import activation
from idlegrid_worker.environments.relocation import relocate
from idlegrid_worker.inputs.archives import Expansion, Packed, Unpacker, blaming
from idlegrid_worker.inputs.contents import root_of
from idlegrid_worker.portable import local_path

CANNOT = "the module's environment cannot be set up"

_LARGEST_MANIFEST = MIB
_ENTRY_POINT = re.compile(r"\s*([^=/]+?)\s*=\s*([\w.]+)\s*:\s*([\w.]+)\s*(?:\[.*\]\s*)?")


def install(archive: str, entry: str) -> None:
    """Raises JobError for a bad archive, and OSError for a bad disk."""
    os.mkdir(entry)
    unpacker = Unpacker(root_of(entry))
    expansion = Expansion(os.path.getsize(archive))
    with open(archive, "rb") as file, _blaming(CANNOT), _open_tar(file) as tar:
        members = {member.name.removeprefix("./"): member for member in tar}
        manifest = _read_manifest(_content(tar, members, MANIFEST))
        for name in manifest.packages:
            content = _content(tar, members, name)
            with _blaming(f"{CANNOT}, because of its package {name!r}"):
                package = Package(content, name, expansion.add)
                _Installation(package, manifest.python, unpacker, expansion).run(name)
        # While there are no links yet, so that only the environment's own files can be read.
        activation.prepare(unpacker.root, manifest.variables)
        unpacker.finish()


class _Installation:
    """Of one package."""

    def __init__(self, package: Package, python: Layout | None, unpacker: Unpacker, expansion: Expansion) -> None:
        self._package = package
        self._python = python
        self._moves = package.is_for_any_python
        self._unpacker = unpacker
        self._expansion = expansion
        self._files: dict[str, str] = {}
        """Where each of its regular files now is, by its path in the package."""

    def run(self, name: str) -> None:
        for item in self._package.payload():
            self._add(item)
        for entry in {entry.path: entry for entry in self._package.paths}.values():
            if entry.prefix_placeholder and (path := self._files.get(entry.path)):
                relocate(path, entry, self._unpacker.root, self._expansion)
        for entry_point in self._package.entry_points:
            self._add_command(entry_point)
        # Programs tell a conda environment by this folder.
        stem = name.rpartition("/")[2].removesuffix(".conda").removesuffix(".tar.bz2")
        self._add_file(f"conda-meta/{stem}.json", self._package.index, 0o644)

    def _add(self, item: Item) -> None:
        info, content = item
        path = self._layout().place(info.name) if self._moves else info.name
        if info.isdir():
            self._unpacker.add(Packed(path))
        elif info.issym():
            self._unpacker.replace(Packed(path, target=info.linkname))
        else:
            self._unpacker.replace(Packed(path, content or self._original(info), None, info.mode, info.mtime))
            self._files[info.name] = f"{self._unpacker.root}/{local_path(path)}"

    def _original(self, link: tarfile.TarInfo) -> IO[bytes]:
        """A hard link becomes a copy."""
        if not link.islnk():
            raise InvalidError(f"its member {link.name!r} is not a file, a folder or a link")
        if (path := self._files.get(link.linkname.removeprefix("./"))) is None:
            raise InvalidError(f"its link {link.name!r} leads outside, to {link.linkname!r}")
        self._expansion.add(0, os.path.getsize(path))
        return open(path, "rb")

    def _add_command(self, entry_point: str) -> None:
        if (match := _ENTRY_POINT.fullmatch(entry_point)) is None:
            raise InvalidError(f"its entry point {entry_point[:200]!r} is not COMMAND = MODULE:FUNCTION")
        python = f"{self._unpacker.root}/{'python.exe' if sys.platform == 'win32' else 'bin/python'}"
        name, content = Script(match[1], match[2], match[3], "console").generate(python, get_launcher_kind())
        self._add_file(f"{self._layout().scripts}/{name}", content, 0o755)

    def _add_file(self, path: str, content: bytes, mode: int) -> None:
        self._expansion.add(1, len(content))
        self._unpacker.replace(Packed(path, io.BytesIO(content), mode=mode))

    def _layout(self) -> Layout:
        if self._python is None:
            raise InvalidError("it needs Python, and the manifest has no `python`")
        return self._python


def _blaming(summary: str) -> AbstractContextManager[None]:
    return blaming(Reason.MODULE_INVALID, summary, zstandard.ZstdError, InvalidScript, OverflowError)


def _open_tar(file: IO[bytes]) -> tarfile.TarFile:
    try:
        return tarfile.open(fileobj=file, mode="r:", encoding="utf-8")
    except tarfile.ReadError:
        raise InvalidError("it is not a plain tar file; make it with `idlegrid module add --from`") from None


def _content(tar: tarfile.TarFile, members: dict[str, tarfile.TarInfo], name: str) -> IO[bytes]:
    member = members.get(name)
    content = tar.extractfile(member) if member and member.isreg() and not member.issparse() else None
    if content is None:
        raise InvalidError(f"its archive has no file {name!r}")
    return content


def _read_manifest(file: IO[bytes]) -> Manifest:
    try:
        fields = msgspec.json.decode(file.read(_LARGEST_MANIFEST), type=dict[str, object])
        FORMAT.check(msgspec.convert(fields.get("format", FORMAT.current), int))
        manifest = msgspec.convert(fields, Manifest)
    except msgspec.DecodeError as error:
        raise InvalidError(f"its {MANIFEST} is damaged: {error}") from None
    if manifest.platform != this_platform():
        raise InvalidError(f"it was made for {manifest.platform}, but was added as the build for {this_platform()}")
    return manifest
