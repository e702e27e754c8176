"""Linux's sandbox."""

from collections.abc import Sequence
from pathlib import Path

from idlegrid_model.errors import InvalidError
from idlegrid_worker.isolation.bare import NO_ISOLATION
from idlegrid_worker.isolation.base import Isolation


def choose(sandbox: str, shares: Sequence[Path], folder: str, *, allows_network: bool) -> Isolation:
    if sandbox != "none":
        raise InvalidError("this system has no sandbox; give --sandbox none")
    return NO_ISOLATION
