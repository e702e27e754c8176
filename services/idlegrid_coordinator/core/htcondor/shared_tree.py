"""An application's shared folder, which the reactor changes while another thread reads nodes from it."""

import threading
from collections.abc import Iterable

from msgspec import Struct

from idlegrid_model.files import File
from idlegrid_model.routing import Source, placed_files
from idlegrid_model.transfers import is_mark
from idlegrid_model.trees import Tree

_LISTS_KEPT = 16


class SharedTree(Tree):
    """Other threads may call only `settled_file` and `entries`."""

    def __init__(self, files: Iterable[File] = ()) -> None:
        self._changing = threading.RLock()
        self._gathered: dict[Source, list[File]] = {}
        super().__init__(files)

    def gathered(self, source: Source) -> list[File]:
        """Many steps may take the same large folder, so they share one list until anything changes."""
        if not self.is_folder(source.path):
            return placed_files([source], self)
        if source not in self._gathered:
            if len(self._gathered) == _LISTS_KEPT:
                del self._gathered[next(iter(self._gathered))]
            self._gathered[source] = placed_files([source], self)
        return self._gathered[source]

    def put(self, file: File) -> None:
        with self._changing:
            self._gathered.clear()
            super().put(file)

    def remove(self, path: str) -> None:
        with self._changing:
            self._gathered.clear()
            super().remove(path)

    def settled_file(self, path: str) -> File | None:
        with self._changing:
            return None if is_mark(path) else self.file(path)

    def entries(self, folder: str) -> dict[str, bool] | None:
        with self._changing:
            if not self.is_folder(folder):
                return None
            paths = (path for path in self.children(folder) if not is_mark(path))
            return {path.rpartition("/")[2]: self.is_folder(path) for path in paths}


class Delivery(Struct, omit_defaults=True):
    """What one attempt changed in the shared folder; or with a job of -1, a retry."""

    order: int
    job: int
    attempt: int
    files: list[File]
    removed: list[str] = []
