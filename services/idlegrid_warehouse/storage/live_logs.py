"""The output of running jobs, as APPLICATION/NAME. Every call here blocks."""

import heapq
import os
import shutil
from contextlib import suppress
from pathlib import Path

from idlegrid_model.limits import MAX_LIVE_LOG_BYTES
from idlegrid_warehouse.storage.files import creating, length_of


class LiveLogs:
    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, name: str) -> Path:
        return self.root / name.partition("-")[0] / name

    def length(self, name: str) -> int:
        return length_of(self.path(name))

    def append(self, name: str, offset: int, data: bytes) -> int:
        """Returns the log's length. Nothing is written if there would be a gap."""
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "r+b", opener=creating) as log:
            length = log.seek(0, os.SEEK_END)
            if offset <= length:
                length += log.write(data[length - offset : max(0, MAX_LIVE_LOG_BYTES - offset)])
            return length

    def applications(self, after: int, limit: int) -> dict[int, float]:
        """The next ones that have logs, each with the time at which its latest was begun."""
        names = os.listdir(self.root) if self.root.is_dir() else []
        found = {}
        for id in heapq.nsmallest(limit, (int(name) for name in names if name.isdecimal() and int(name) > after)):
            with suppress(FileNotFoundError):
                found[id] = (self.root / str(id)).stat().st_mtime
        return found

    def remove(self, application: int, jobs: tuple[int, int] | None = None) -> None:
        folder = self.root / str(application)
        if jobs is None:
            shutil.rmtree(folder, ignore_errors=True)
            return
        for path in folder.glob(f"{application}-*-*"):
            if int(path.name.split("-")[1]) in range(*jobs):
                path.unlink(missing_ok=True)
