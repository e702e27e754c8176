"""The files through which the owner pauses a worker and asks how it is. They need no network, and no worker.

Everyone may write in an installed worker's panel, so no file in it is ever opened for writing but a new one.
"""

import contextlib
import hashlib
import os
from pathlib import Path

from idlegrid_worker.folder import MARKER, OWNER, default_folder
from idlegrid_worker.portable import BINARY, is_present

_LARGEST_STATUS = 1 << 22
_WITHOUT_WAITING = os.O_RDONLY | BINARY | getattr(os, "O_NONBLOCK", 0)


class Panel:
    def __init__(self, worker_folder: str) -> None:
        self.worker_folder = worker_folder
        self.folder = f"{worker_folder}/{OWNER}"
        self._switch = f"{self.folder}/paused"
        self._question = f"{self.folder}/status.asked"
        self._status = f"{self.folder}/status.json"

    @property
    def is_a_workers(self) -> bool:
        return os.path.isdir(self.folder) or is_present(f"{self.worker_folder}/{MARKER}")

    @property
    def paused(self) -> bool:
        return is_present(self._switch)

    @property
    def asked(self) -> bool:
        return is_present(self._question)

    def pause(self) -> None:
        """An empty file, which even a full disk has room for."""
        with contextlib.suppress(FileExistsError), open(self._create(self._switch), "wb") as file:
            os.fsync(file.fileno())

    def resume(self) -> None:
        Path(self._switch).unlink(missing_ok=True)

    def ask(self) -> None:
        with contextlib.suppress(FileExistsError):
            os.close(self._create(self._question))

    def withdraw_question(self) -> None:
        Path(self._question).unlink(missing_ok=True)

    def write_status(self, status: bytes) -> None:
        draft = Path(f"{self._status}.{os.urandom(4).hex()}")
        try:
            with open(self._create(str(draft)), "wb") as file:
                if hasattr(os, "fchmod"):
                    os.fchmod(file.fileno(), 0o644)
                file.write(status)
            draft.replace(self._status)
        finally:
            draft.unlink(missing_ok=True)

    def read_status(self) -> bytes:
        with open(os.open(self._status, _WITHOUT_WAITING), "rb") as file:
            return file.read(_LARGEST_STATUS) or b""

    def _create(self, path: str) -> int:
        with contextlib.suppress(FileExistsError):
            os.mkdir(self.folder)
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | BINARY, 0o644)


def remember(worker_folder: str) -> None:
    """So that the owner's commands find it without --dir. An account with no home has no such need."""
    with contextlib.suppress(OSError):
        notes = _notes()
        notes.mkdir(parents=True, exist_ok=True)
        for note in notes.iterdir():
            if (folder := note.read_bytes()) and not os.path.isdir(folder):
                note.unlink(missing_ok=True)
        path = os.fsencode(worker_folder)
        (notes / hashlib.sha256(path).hexdigest()[:16]).write_bytes(path)


def known_panels() -> list[Panel]:
    """Of the workers that are installed, and of those that this user has started."""
    from idlegrid_worker.installer.installed import installed_folders
    from idlegrid_worker.portable import real_path

    folders = [*installed_folders(), *sorted(default_folder("any").parent.glob("*"))]
    for note in sorted(_notes().glob("*")):
        with contextlib.suppress(OSError):
            folders.append(Path(os.fsdecode(note.read_bytes() or os.devnull)))
    return [panel for panel in map(Panel, dict.fromkeys(map(real_path, folders))) if panel.is_a_workers]


def _notes() -> Path:
    return default_folder("any").parent.with_name("known-workers")
