"""Where `worker install` keeps its files, and so where the owner's commands find the worker that it set up."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path

NAME = "idlegrid-worker"
RECORD = "installed.json"
"""In the settings folder. Everyone may read it, and it holds no secret. Every format has its `folder`."""


def settings_folder(system: str, variables: Mapping[str, str], *, machine_wide: bool) -> str:
    """`system` is as in a platform's name."""
    if system == "windows":
        # In ProgramData, any user could write a record before an administrator does.
        return f"{variables.get('PROGRAMFILES', 'C:/Program Files')}/{NAME}".replace("/", "\\")
    home = "" if machine_wide else variables.get("HOME", "~")
    if system == "macos":
        return f"{home}/Library/Application Support/{NAME}"
    return f"/etc/{NAME}" if machine_wide else f"{variables.get('XDG_CONFIG_HOME') or f'{home}/.config'}/{NAME}"


def this_system() -> str:
    return {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")


def installed_folders() -> list[Path]:
    """The folder of the machine's installed worker and that of this user's, of those that there are."""
    folders = []
    for machine_wide in (True, False):
        record = Path(settings_folder(this_system(), os.environ, machine_wide=machine_wide), RECORD)
        try:
            folders.append(Path(json.loads(record.read_bytes())["folder"]))
        except (OSError, ValueError, LookupError, TypeError):
            continue
    return list(dict.fromkeys(folders))
