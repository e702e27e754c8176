"""The worker's folder. It serves one worker at a time, and only a folder that a worker made its own is ever swept."""

import contextlib
import copy
import os
from collections.abc import Container, Iterator
from pathlib import Path
from urllib.parse import quote

import filelock
import msgspec

from idlegrid_model.errors import FormatError, InvalidError, UnauthorizedError
from idlegrid_model.formats import Format
from idlegrid_model.limits import MIB
from idlegrid_model.tokens import parse_token
from idlegrid_worker.portable import real_path
from idlegrid_worker.removal import remove_quietly
from idlegrid_worker.tasks import in_background

FORMAT = Format("the worker's folder", current=1, oldest=1)
MARKER = "idlegrid-worker.json"

# What `worker install` puts in a folder before its worker first starts.
OWNER = "owner"
TOKEN = "worker.token"
LOG = "service.log"

_IDENTITY = "identity.json"
_LOCK = "lock"
_LOCK_PATIENCE = 2.0


class _AnyMarker(msgspec.Struct):
    """As much of a marker as every format has."""

    format: int


class _Marker(_AnyMarker):
    url: str = ""
    token_digest: str = ""


class SavedIdentity(msgspec.Struct, frozen=True):
    seed: bytes
    name: str
    token: str
    join_digest: str
    is_enrolled: bool = False


def read_identities(folder: str | Path) -> list[SavedIdentity]:
    """One for each grid and name that it has run with, the latest first. Raises InvalidError."""
    path = Path(folder, _IDENTITY)
    try:
        saved = msgspec.json.decode(path.read_bytes(), type=list[SavedIdentity])
        for each in saved:
            parse_token(each.token)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (OSError, msgspec.DecodeError, UnauthorizedError) as error:
        raise InvalidError(f"cannot read {path}: {error}; without it, the machine has to enrol again") from None
    return saved


def write_identities(folder: str, identities: list[SavedIdentity]) -> None:
    """Raises InvalidError."""
    draft = f"{folder}/{_IDENTITY}.new"
    try:
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(msgspec.json.encode(identities))
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, f"{folder}/{_IDENTITY}")
    except OSError as error:
        raise InvalidError(f"cannot keep this machine's identity in {folder}: {error}") from None


def default_folder(name: str) -> Path:
    if home := os.environ.get("IDLEGRID_HOME"):
        base = Path(home).expanduser()
    else:
        import platformdirs

        base = platformdirs.user_data_path("idlegrid", appauthor=False)
    return base / "workers" / (quote(name, safe="") if name.strip(".") else name.replace(".", "%2E"))


def check_is_a_workers(path: str) -> None:
    """Or that it can become one. Raises InvalidError, or OSError."""
    names = set(os.listdir(path)) if os.path.lexists(path) else set()
    if MARKER not in names and names - {"lost+found", OWNER, TOKEN, LOG}:
        raise InvalidError(f"{path} is not empty, and is not a worker's folder; give --dir a new or empty one")


def is_in_use(path: str) -> bool:
    """By a worker. Raises OSError."""
    if os.path.isfile(lock := f"{path}/{_LOCK}"):
        try:
            filelock.FileLock(lock).acquire(blocking=False).lock.release()
        except filelock.Timeout:
            return True
    return False


class Folder:
    def __init__(self, path: Path, url: str, token_digest: str, *, chosen_by: str = "--dir") -> None:
        self.root = real_path(path)
        self.cache = f"{self.root}/cache"
        self.scratch = f"{self.root}/slots"
        self.spools = f"{self.root}/spool"
        self.journal = f"{self.root}/results.log"
        self.passes = f"{self.root}/passes.json"
        self.own_grid = f"{self.root}/master"
        self._chosen_by = chosen_by
        self._marker = _Marker(FORMAT.current, url, token_digest)
        self._marker_path = Path(self.root, MARKER)

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Raises InvalidError if the folder is someone else's, in use or unusable."""
        if os.pathsep in self.root:
            raise InvalidError(f"modules cannot go on PATH from {self.root}, which has a {os.pathsep!r}; change --dir")
        lock = filelock.FileLock(f"{self.root}/{_LOCK}")
        try:
            before = self._read_marker()
            lock.acquire(timeout=_LOCK_PATIENCE)
            self._take_over(before)
        except filelock.Timeout:
            raise InvalidError(
                f"another worker is using {self.root}; give this one another {self._chosen_by}"
            ) from None
        except OSError as error:
            raise InvalidError(
                f"cannot use {self.root} as the worker's folder: {error}; choose another --dir"
            ) from None
        try:
            yield
        finally:
            lock.release()

    def for_a_master(self) -> "Folder":
        """The same cache, with a journal and passes that begin empty: jobs of different grids have the same ids."""
        away = copy.copy(self)
        away.journal, away.passes = f"{self.root}/results-away.log", f"{self.root}/passes-away.json"
        remove_quietly(away.journal, away.passes)
        return away

    def sweep(self, keeping: Container[str]) -> None:
        """Removes, in the background, an earlier run's scratch folders and all but these spools."""
        leftovers = [f"{self.scratch}/{name}" for name in os.listdir(self.scratch)]
        leftovers += [f"{self.spools}/{name}" for name in os.listdir(self.spools) if name not in keeping]
        if leftovers:
            in_background(remove_quietly, *leftovers)

    def check(self) -> None:
        """Makes again whatever has been removed. Raises OSError unless files can be written everywhere."""
        self._lay_out()
        for folder in (self.cache, self.scratch, self.spools):
            probe = Path(folder, "probe")
            try:
                probe.write_bytes(bytes(MIB))
            finally:
                probe.unlink(missing_ok=True)

    def _read_marker(self) -> _Marker:
        os.makedirs(self.root, 0o700, exist_ok=True)
        check_is_a_workers(self.root)
        if not self._marker_path.exists():
            self._marker_path.touch()
        content = self._marker_path.read_bytes()
        try:
            # An empty one is new, or was cut off while it was being written.
            FORMAT.check(msgspec.json.decode(content, type=_AnyMarker).format if content else FORMAT.current)
            return msgspec.json.decode(content, type=_Marker) if content else _Marker(FORMAT.current)
        except msgspec.DecodeError:
            raise InvalidError(f"{self._marker_path} is damaged; remove its folder, or choose another --dir") from None
        except FormatError as error:
            raise FormatError(f"cannot use {self.root}: {error}, or choose another --dir") from None

    def _take_over(self, before: _Marker) -> None:
        # One grid may change its address or its tokens. With both changed it is another, whose jobs have the same ids.
        if before.url != self._marker.url and before.token_digest != self._marker.token_digest:
            Path(self.journal).unlink(missing_ok=True)
        if before != self._marker:
            self._marker_path.write_bytes(msgspec.json.encode(self._marker))
        self._lay_out()

    def _lay_out(self) -> None:
        for folder in (self.root, self.cache, self.scratch, self.spools):
            os.makedirs(folder, 0o700, exist_ok=True)
        if not self._marker_path.exists():
            self._marker_path.write_bytes(msgspec.json.encode(self._marker))
