"""Where a local grid keeps its files, and how a client finds it. Every command imports this, so it stays light."""

import json
import os
from pathlib import Path
from typing import NamedTuple


class Access(NamedTuple):
    """What a client needs to use a grid."""

    url: str
    token: str
    ca_file: str | None = None
    plain_http: bool = False


def default_home() -> Path:
    if chosen := os.environ.get("IDLEGRID_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("idlegrid", appauthor=False)


def grid_folder(home: Path) -> Path:
    return home / "local"


def access_file(home: Path) -> Path:
    return grid_folder(home) / "access.json"


def read_access(home: Path) -> Access | None:
    """The way into this home's grid, whether it is up or not; None if it was never set up."""
    try:
        return Access(**json.loads(access_file(home).read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        # A damaged file counts as none, because `up` writes it afresh.
        return None
