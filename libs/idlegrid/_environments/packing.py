"""Writes conda packages and the environment's archive without times or owners, so that they keep their hashes."""

import io
import os
import stat
import tarfile
import zipfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import msgspec
import zstandard

from idlegrid_model.conda_packages import DEFAULT_PLACEHOLDER, INDEX, LINK, PATHS, PathEntry
from idlegrid_model.environments import MANIFEST, Manifest

Files = dict[str, Path]

_COMPRESSION_LEVEL = 6


def files_in(folder: Path) -> Files:
    found = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return dict(sorted((path.relative_to(folder).as_posix(), path) for path in found))


def write_package(
    folder: Path, name: str, files: Files, scripts: Collection[str] = (), entry_points: Sequence[str] = ()
) -> Path:
    """`scripts` are the files that hold the default placeholder."""
    stem = f"{name}-0-0"
    paths = [PathEntry(path, "hardlink", *((DEFAULT_PLACEHOLDER, "text") if path in scripts else ())) for path in files]
    info = {
        INDEX: {"name": name, "version": "0", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"},
        PATHS: {"paths": paths, "paths_version": 1},
        LINK: {"noarch": {"type": "python", "entry_points": entry_points}, "package_metadata_version": 1},
    }
    with zipfile.ZipFile(package := folder / f"{stem}.conda", "w") as outer:
        outer.writestr(_zip_member("metadata.json"), b'{"conda_pkg_format_version": 2}')
        _add_section(outer, f"pkg-{stem}", files)
        _add_section(outer, f"info-{stem}", {path: msgspec.json.encode(content) for path, content in info.items()})
    return package


def write_archive(path: Path, manifest: Manifest, packages: Files) -> None:
    with tarfile.open(path, "w") as tar:
        _add_files(tar, {MANIFEST: msgspec.json.format(msgspec.json.encode(manifest)), **packages})


def _add_section(outer: zipfile.ZipFile, name: str, files: Mapping[str, Path | bytes]) -> None:
    compressor = zstandard.ZstdCompressor(_COMPRESSION_LEVEL, threads=-1)
    with (
        outer.open(_zip_member(f"{name}.tar.zst"), "w", force_zip64=True) as member,
        compressor.stream_writer(member) as stream,
        tarfile.open(fileobj=stream, mode="w|") as tar,
    ):
        _add_files(tar, files)


def _zip_member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)
    member.create_system = 3
    return member


def _add_files(tar: tarfile.TarFile, files: Mapping[str, Path | bytes]) -> None:
    for path, source in files.items():
        member = tarfile.TarInfo(path)
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            if isinstance(source, Path) and _is_program(source, file.read(4)):
                member.mode = 0o755
            member.size = file.seek(0, os.SEEK_END)
            file.seek(0)
            tar.addfile(member, file)


def _is_program(path: Path, head: bytes) -> bool:
    """Windows keeps no run bit, so there a file is judged by how it starts."""
    if os.name == "nt":
        return head.startswith((b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"))
    return bool(path.stat().st_mode & stat.S_IXUSR)
