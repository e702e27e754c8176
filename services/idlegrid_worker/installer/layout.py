"""What an installation is made of on every system."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from idlegrid_worker.folder import LOG, OWNER, TOKEN
from idlegrid_worker.installed import RECORD, settings_folder
from idlegrid_worker.installer.steps import MakeFolder, Remove, Step, Write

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

    def join(self, folder: str, name: str) -> str:
        return folder + ("\\" if self.system == "windows" else "/") + name


class Record(NamedTuple):
    """What the next install or uninstall needs to know."""

    folder: str
    options: Sequence[str]
    """Those of `worker start`, but for the token, the folder and the policy."""

    policy: str
    """A name, or the path of the copy."""


@dataclass(frozen=True, slots=True)
class Layout:
    target: Target
    record: Record
    token: str = ""
    policy_text: str | None = None
    """Of the file that is to be copied."""

    earlier: Record | None = None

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

    def command(self, *, log_level: str | None = None) -> list[str]:
        """`log_level` holds unless the options name one."""
        places = ("--dir", self.folder, "--join-file", self.token_file, "--policy", self.record.policy)
        quiet = ("--log-level", log_level) if log_level else ()
        return [self.target.python, "-P", "-m", "idlegrid_worker", "start", *places, *quiet, *self.record.options]

    def reporter(self, python: str) -> list[str]:
        return [python, "-P", "-m", "idlegrid_worker.input_reports", self.owner_folder]

    def folders(self) -> list[Step]:
        """Everyone at the machine may pause its worker, and nobody may read its token or its jobs' files."""
        outer, inner = (0o711, 0o777) if self.target.machine_wide else (0o700, 0o700)
        folders = {self.target.settings: 0o755, self.folder: outer, self.owner_folder: inner}
        return [MakeFolder(path, mode) for path, mode in folders.items()]

    def files(self) -> list[Step]:
        record = json.dumps(self.record._asdict(), indent=2) + "\n"
        policy = [] if self.policy_text is None else [Write(self.record.policy, self.policy_text)]
        moved = self.earlier and self.earlier.folder != self.folder
        return [
            Write(self.token_file, f"{self.token}\n", 0o600, secret=True),
            *policy,
            Write(self.target.join(self.target.settings, RECORD), record),
            *([Remove(self.target.join(self.earlier.folder, TOKEN))] if self.earlier and moved else []),
        ]

    def removals(self, *, purge: bool) -> list[Step]:
        """The record goes last, so that an uninstall that fails can be run again."""
        own = [self.folder] if purge else [self.token_file, self.owner_folder]
        return [Remove(path) for path in (*own, self.target.settings)]


class Manager(Protocol):
    """A module for one system's way of starting things at boot."""

    ACCOUNT: str

    def default_folder(self, target: Target) -> str: ...
    def install(self, layout: Layout) -> list[Step]: ...
    def uninstall(self, layout: Layout, *, purge: bool) -> list[Step]: ...
    def where_is_the_log(self, layout: Layout) -> str: ...
