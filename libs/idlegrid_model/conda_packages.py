"""Reads a conda package, `.conda` or `.tar.bz2`, from a file that the caller has opened."""

import shlex
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Literal, TypeVar

import msgspec
import zstandard
from msgspec import Struct, field

from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import MIB

T = TypeVar("T")
Item = tuple[tarfile.TarInfo, IO[bytes] | None]
"""A member, and its content if it is a regular file. That can be read only until the next is asked for."""

INDEX, PATHS, LINK = "info/index.json", "info/paths.json", "info/link.json"
DEFAULT_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"

_OLD_PATHS = "info/has_prefix"
_LARGEST_DESCRIPTION = 64 * MIB


class PathEntry(Struct, omit_defaults=True):
    path: str = field(name="_path")
    path_type: str | None = None
    prefix_placeholder: str | None = None
    """Text in the file that stands for the environment's root."""

    file_mode: Literal["text", "binary"] | None = None


class _Index(Struct):
    noarch: str | bool | None = None


class _Paths(Struct):
    paths: list[PathEntry]


class _Noarch(Struct):
    entry_points: list[str] | None = None


class _Link(Struct):
    noarch: _Noarch | None = None


class Package:
    def __init__(self, file: IO[bytes], name: str, count: Callable[[int, int], None] = lambda *_: None) -> None:
        """`count` is told of entries and bytes before they are decompressed, and may raise."""
        self._file = file
        self._name = name
        self._count = count
        self._descriptions: dict[str, bytes] = {}
        for info, content in self._items("info"):
            if content is not None and info.name in (INDEX, PATHS, LINK, _OLD_PATHS):
                if info.size > _LARGEST_DESCRIPTION:
                    raise InvalidError(f"its {info.name} is too large")
                self._descriptions[info.name] = content.read()
        if INDEX not in self._descriptions:
            raise InvalidError(f"it has no {INDEX}, so it is not a conda package")

    @property
    def index(self) -> bytes:
        return self._descriptions[INDEX]

    @property
    def is_for_any_python(self) -> bool:
        return self._read(INDEX, _Index).noarch == "python"

    @property
    def paths(self) -> list[PathEntry]:
        """An old package lists only the files that have a placeholder."""
        if PATHS in self._descriptions:
            return self._read(PATHS, _Paths).paths
        return [_old_entry(line) for line in self._descriptions.get(_OLD_PATHS, b"").decode().splitlines() if line]

    @property
    def entry_points(self) -> list[str]:
        """Each is `COMMAND = MODULE:FUNCTION`."""
        noarch = self._read(LINK, _Link).noarch if LINK in self._descriptions else None
        return (noarch and noarch.entry_points) or []

    def payload(self) -> Iterator[Item]:
        return (item for item in self._items("pkg") if item[0].name.partition("/")[0] != "info")

    def _read(self, name: str, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(self._descriptions[name], type=kind)
        except msgspec.DecodeError as error:
            raise InvalidError(f"its {name} is damaged: {error}") from None

    def _items(self, section: str) -> Iterator[Item]:
        self._file.seek(0)
        if self._name.endswith(".tar.bz2"):
            with tarfile.open(fileobj=self._file, mode="r:bz2", encoding="utf-8") as tar:
                yield from self._walk(tar)
            return
        with zipfile.ZipFile(self._file) as outer:
            inner = [name for name in outer.namelist() if name.startswith(f"{section}-") and name.endswith(".tar.zst")]
            if len(inner) != 1:
                raise InvalidError(f"it must hold one {section}-*.tar.zst")
            with (
                zstandard.ZstdDecompressor().stream_reader(outer.open(inner[0]), read_across_frames=True) as stream,
                tarfile.open(fileobj=stream, mode="r:", encoding="utf-8") as tar,
            ):
                yield from self._walk(tar)

    def _walk(self, tar: tarfile.TarFile) -> Iterator[Item]:
        for info in tar:
            self._count(1, info.size + info.offset_data - info.offset)
            info.name = info.name.removeprefix("./")
            yield info, tar.extractfile(info) if info.isreg() else None


def _old_entry(line: str) -> PathEntry:
    match [word.strip("\"'") for word in shlex.split(line, posix=False)]:
        case [placeholder, mode, path]:
            return PathEntry(path, None, placeholder, "binary" if mode == "binary" else "text")
        case [path]:
            return PathEntry(path, None, DEFAULT_PLACEHOLDER, "text")
    raise InvalidError(f"its {_OLD_PATHS} is damaged, at {line[:100]!r}")
