"""What the machine has, found before anything is changed."""

import ctypes
import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path

import click
import msgspec

import idlegrid_worker
from idlegrid_model.errors import FormatError, InvalidError
from idlegrid_worker.installer.installed import this_system
from idlegrid_worker.installer.layout import RECORD_FORMAT, Record, Target
from idlegrid_worker.portable import WARILY

_LONGEST_TOKEN = 4096


class _AnyRecord(msgspec.Struct):
    """As much of a record as every format has."""

    format: int = RECORD_FORMAT.oldest


def this_machine() -> Target:
    packages = str(Path(idlegrid_worker.__file__).parents[1])
    target = Target(this_system(), True, os.environ, sys.executable, sys.executable, packages)
    if sys.platform == "win32":
        is_admin = bool(ctypes.windll.shell32.IsUserAnAdmin())
        return target._replace(base_python=os.path.join(sys.base_prefix, "python.exe"), may_change=is_admin)
    import pwd

    accounts = {account.pw_name: account.pw_uid for account in pwd.getpwall()}
    return target._replace(machine_wide=os.geteuid() == 0, user_id=os.geteuid(), user_ids=accounts)


def read_record(target: Target) -> Record | None:
    try:
        content = Path(target.root + target.record_file).read_bytes()
        RECORD_FORMAT.check(msgspec.json.decode(content, type=_AnyRecord).format)
        return msgspec.json.decode(content, type=Record)
    except FormatError as error:
        raise InvalidError(f"cannot use {target.record_file}: {error}") from None
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise InvalidError(f"cannot read {target.record_file} ({error}); remove it, and run this again") from None


def read_token(path: str) -> str | None:
    """The worker's account may have put anything in its place."""
    try:
        with open(os.open(path, os.O_RDONLY | WARILY), "rb", buffering=0) as file:
            return (file.read(_LONGEST_TOKEN) or b"").decode(errors="replace").strip() or None
    except OSError:
        return None


def reach_fault(target: Target, account: str, paths: Iterable[str]) -> str | None:
    """The worker's own account must be able to read this Python and its packages, and to get to `paths`."""
    for software in (target.python, target.base_python, target.packages, os.__file__, click.__file__):
        if closed := _closed_place(target, software, stat.S_IROTH):
            place = "C:\\Program Files\\idlegrid" if target.system == "windows" else "/opt/idlegrid"
            return (
                f"the worker will run as {account}, which cannot read {closed}, where this Python or its packages are."
                f" Install idlegrid in {place}, from a Python that every account can read, and run this from there"
            )
    for path in paths:
        if closed := _closed_place(target, path, 0):
            return f"the worker will run as {account}, which cannot get to {path} through {closed}"
    return None


def _closed_place(target: Target, given: str, own_bits: int) -> str | None:
    path = Path(target.root + given)
    if target.system == "windows":
        profiles = Path(target.variables.get("PUBLIC", "C:\\Users\\Public")).parent
        return str(profiles) if path.resolve().is_relative_to(profiles) else None
    for spelling in (path.absolute(), path.resolve()):
        for place, bits in [*((parent, stat.S_IXOTH) for parent in reversed(spelling.parents)), (spelling, own_bits)]:
            if str(place).startswith(f"{target.root}/") and place.exists() and place.stat().st_mode & bits != bits:
                return str(place).removeprefix(target.root)
    return None
