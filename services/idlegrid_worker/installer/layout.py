"""What an installation is made of on every system."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import msgspec

from idlegrid_model.formats import Format
from idlegrid_worker.folder import LOG, OWNER, TOKEN
from idlegrid_worker.installer.installed import RECORD, settings_folder
from idlegrid_worker.installer.steps import AwaitStop, Copy, MakeFolder, Remove, Step, Write
from idlegrid_worker.owner.policy import SIGNERS_COPY

RECORD_FORMAT = Format("the record of the installation", current=1, oldest=1)

STOP_SECONDS = 120
"""A stopping worker may take 90 s to save and upload checkpoints."""


class Target(NamedTuple):
    """The machine, and for whom the worker is installed on it."""

    system: str
    machine_wide: bool
    variables: Mapping[str, str]
    python: str
    base_python: str
    """The one that a virtual environment was made from."""

    packages: str
    """The folder that holds this package."""

    may_change: bool = True
    user_id: int = 0
    user_ids: Mapping[str, int] = {}
    """Of the machine's accounts."""

    root: str = ""
    """What goes before every path that is read or written."""

    @property
    def home(self) -> str:
        return self.variables.get("HOME", "~")

    @property
    def settings(self) -> str:
        return settings_folder(self.system, self.variables, machine_wide=self.machine_wide)

    @property
    def record_file(self) -> str:
        return self.join(self.settings, RECORD)

    @property
    def policy_file(self) -> str:
        return self.join(self.settings, "policy.yaml")

    def join(self, folder: str, name: str) -> str:
        return folder + ("\\" if self.system == "windows" else "/") + name


class Record(msgspec.Struct, frozen=True):
    """What the next install or uninstall needs to know."""

    folder: str
    policy: str = "desktop"
    """A preset's name, or the path of the copy."""

    options: tuple[str, ...] = ()
    """The others of `worker start`, but for the token."""

    format: int = RECORD_FORMAT.current


@dataclass(frozen=True, slots=True)
class Layout:
    target: Target
    record: Record
    token: str = ""
    policy_source: str | None = None
    signers: str | None = None
    is_upgrade: bool = False
    has_token: bool = False
    """Whether the folder holds one already."""

    @property
    def folder(self) -> str:
        return self.record.folder

    @property
    def token_file(self) -> str:
        """In the worker's folder, which sandboxed jobs cannot see although they run under its account."""
        return self.target.join(self.folder, TOKEN)

    @property
    def owner_folder(self) -> str:
        return self.target.join(self.folder, OWNER)

    @property
    def log_file(self) -> str:
        return self.target.join(self.folder, LOG)

    def command(self, *, logs_to_file: bool = False) -> list[str]:
        places = ("--dir", self.folder, "--join-file", self.token_file, "--policy", self.record.policy)
        # Nothing trims that file, and at `info` it would grow with every job. A level among the options wins.
        quiet = ("--log-level", "warning") if logs_to_file else ()
        return [self.target.python, "-P", "-m", "idlegrid_worker", "start", *places, *quiet, *self.record.options]

    def reporter(self, python: str) -> list[str]:
        return [python, "-P", "-m", "idlegrid_worker.input_reports", self.owner_folder]

    def beginning(self) -> Step:
        """By it, `uninstall` knows even of an installation that failed."""
        return MakeFolder(self.target.settings, 0o755)

    def folders(self) -> list[Step]:
        """Everyone at the machine may pause its worker, and nobody may read its token or its jobs' files."""
        outer, inner = (0o711, 0o777) if self.target.machine_wide else (0o700, 0o700)
        return [MakeFolder(self.folder, outer), MakeFolder(self.owner_folder, inner)]

    def files(self) -> list[Step]:
        record = msgspec.json.format(msgspec.json.encode(self.record)).decode()
        return [
            Write(self.token_file, f"{self.token}\n", 0o600, secret=True),
            *([Copy(self.policy_source, self.record.policy)] if self.policy_source else []),
            *([Write(self.record.policy + SIGNERS_COPY, self.signers)] if self.signers else []),
            Write(self.target.record_file, f"{record}\n"),
        ]

    def change_owner(self, owner: str) -> list[str]:
        """A folder that a worker used before is handed over whole. Later, desktop sessions have files in it."""
        if self.is_upgrade:
            return ["chown", "-h", owner, self.folder, self.owner_folder, self.token_file]
        return ["chown", "-R", "-P", "-h", owner, self.folder]

    def await_stop(self) -> Step:
        return AwaitStop(self.folder, STOP_SECONDS)

    def removals(self) -> list[Step]:
        """The record goes last, so that an uninstall that fails can be run again."""
        return [Remove(self.folder), Remove(self.target.settings)]


class Manager(Protocol):
    """A module for one system's way of starting things at boot."""

    ACCOUNT: str

    def default_folder(self, target: Target) -> str: ...
    def install(self, layout: Layout) -> list[Step]: ...
    def uninstall(self, layout: Layout) -> list[Step]: ...
    def where_is_the_log(self, layout: Layout) -> str: ...
