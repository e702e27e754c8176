"""Files in the warehouse's own folder. Every call here blocks."""

import os
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

from idlegrid_model.limits import MIB
from idlegrid_warehouse.storage.base import HASH, Seen, Storage
from idlegrid_warehouse.storage.files import flush
from idlegrid_warehouse.storage.folder import Folder


class Disk(Storage):
    """files/AB/HASH in the warehouse's folder."""

    def __init__(self, folder: Folder) -> None:
        self.kind, self.place, self.settles_in, self.looks_at_once = "folder", str(folder.files), 0.0, None
        self._folder = folder

    def path(self, sha256: str) -> Path:
        return self._folder.files / sha256[:2] / sha256

    def look(self, hashes: list[str]) -> dict[str, Seen]:
        found = {}
        for sha256 in hashes:
            with suppress(FileNotFoundError):
                found[sha256] = _seen(os.stat(f"{self.place}/{sha256[:2]}/{sha256}"))
        return found

    def read(self, sha256: str, span: range | None = None) -> Generator[bytes, None, None]:
        with self.path(sha256).open("rb", buffering=0) as file:
            span = range(os.fstat(file.fileno()).st_size) if span is None else span
            file.seek(span.start)
            while block := file.read(min(MIB, span.stop - file.tell())):
                yield block

    def prepare(self, source: Path, sha256: str) -> None:
        return

    def commit(self, source: Path, sha256: str) -> Seen:
        path = self.path(sha256)
        if not path.parent.is_dir():
            self._folder.make()
        source.replace(path)
        flush(path.parent)
        return _seen(path.stat())

    def remove(self, hashes: list[str]) -> None:
        for sha256 in hashes:
            self.path(sha256).unlink(missing_ok=True)

    def listing(self) -> Generator[list[str], None, None]:
        for folder, _, names in os.walk(self._folder.files):
            if hashes := [name for name in names if HASH.fullmatch(name) and name[:2] == Path(folder).name]:
                yield hashes

    def read_label(self) -> str:
        try:
            return (self._folder.files / "label").read_text(errors="replace")
        except FileNotFoundError:
            return ""

    def write_label(self, label: str) -> None:
        self._folder.write(self._folder.files / "label", label.encode())


def _seen(status: os.stat_result) -> Seen:
    return Seen(status.st_size, f"{status.st_size}/{status.st_mtime_ns}/{status.st_ctime_ns}")
