"""The warehouse's folder. Every call here blocks, and several processes may share one folder.

format.json      the version of this layout
files/           see `disk`; empty if the files are in a bucket
locks/           see `locks`
incoming/        see `uploads`
logs/            see `live_logs`
"""

import secrets
import shutil
from pathlib import Path

import msgspec

from idlegrid_model.errors import InvalidError
from idlegrid_model.formats import Format
from idlegrid_runtime.migrations import Stamp
from idlegrid_warehouse.storage.files import flush
from idlegrid_warehouse.storage.live_logs import LiveLogs
from idlegrid_warehouse.storage.uploads import Uploads
from idlegrid_warehouse.threads import in_thread

FOLDER_FORMAT = Format("the warehouse's folder", current=1, oldest=1)


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = root / "files"
        self.locks = root / "locks"
        self.logs = LiveLogs(root / "logs")
        self._incoming = root / "incoming"
        self.uploads = Uploads(self._incoming, self.make)
        self._format = root / "format.json"
        if stamp := self._read_stamp():
            FOLDER_FORMAT.check(stamp.readable_by)
        self.make()

    def make(self) -> None:
        """Also after the folder has been emptied beneath a running warehouse."""
        for folder in (
            self._incoming,
            self.logs.root,
            self.locks,
            *(self.files / f"{byte:02x}" for byte in range(256)),
        ):
            folder.mkdir(parents=True, exist_ok=True)
        for folder in (self.root, self.files):
            flush(folder)

    async def read_stamp(self) -> Stamp | None:
        return await in_thread(self._read_stamp)

    async def write_stamp(self, stamp: Stamp) -> None:
        if (found := await self.read_stamp()) is None or found.format < stamp.format:
            await in_thread(self.write, self._format, msgspec.json.encode(stamp))

    def write(self, path: Path, data: bytes) -> None:
        """All of it or nothing."""
        self.make()
        draft = self._incoming / secrets.token_hex(16)
        try:
            draft.write_bytes(data)
            flush(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        flush(path.parent)

    def free_bytes(self) -> int:
        return shutil.disk_usage(next(each for each in (self.root, *self.root.parents) if each.exists())).free

    def _read_stamp(self) -> Stamp | None:
        try:
            return msgspec.json.decode(self._format.read_bytes(), type=Stamp)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise InvalidError(f"{self._format} does not say which format the folder has: {error}") from None
