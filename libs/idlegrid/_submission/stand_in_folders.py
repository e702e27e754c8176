"""The submit folder as it is not, for reading a DAG's nodes ahead of their time."""

import posixpath
import re
from collections.abc import Collection, Mapping

from idlegrid._places import ANY_ITEM
from idlegrid_condor.folders import Folder

_QUEUE_FROM_FILES = re.compile(r"(?im)^([ \t]*queue\b[^=(\n]*?)\b(?:matching|from)\b[^(\n]*(?:\$\w*\([^\n]*)?$")


class _View:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    @property
    def root(self) -> str:
        return self._folder.root

    def read(self, path: str) -> bytes | None:
        return self._folder.read(path)

    def entries(self, path: str) -> Mapping[str, bool] | None:
        return self._folder.entries(path)

    def variable(self, name: str) -> str | None:
        return self._folder.variable(name)

    def variable_names(self) -> list[str]:
        return self._folder.variable_names()


class Watched(_View):
    """As it is, noting the folders that are listed."""

    def __init__(self, folder: Folder) -> None:
        super().__init__(folder)
        self.listed: dict[str, Mapping[str, bool]] = {}

    def entries(self, path: str) -> Mapping[str, bool] | None:
        if (entries := super().entries(path)) is not None:
            self.listed[path] = entries
        return entries


class AsSent(_View):
    """As the grid will have it."""

    def __init__(self, folder: Folder, paths: Collection[str]) -> None:
        super().__init__(folder)
        self._paths = paths
        self._entries: dict[str, Mapping[str, bool]] = {}

    def entries(self, path: str) -> Mapping[str, bool] | None:
        if path not in self._entries:
            if (entries := super().entries(path)) is None or (path and path not in self._paths):
                return None
            self._entries[path] = {
                name: kind for name, kind in entries.items() if posixpath.join(path, name) in self._paths
            }
        return self._entries[path]


class WithItems(_View):
    """As if each `queue` that looks for files had found one item, and every folder had been made."""

    def read(self, path: str) -> bytes | None:
        data = super().read(path)
        return None if data is None else with_one_item(data.decode("latin-1")).encode("latin-1")

    def entries(self, path: str) -> Mapping[str, bool] | None:
        return super().entries(path) or {}


def with_one_item(description: str) -> str:
    return _QUEUE_FROM_FILES.sub(rf"\1 in ({ANY_ITEM})", description)
