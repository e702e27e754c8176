"""What stands between a job and the rest of the machine."""

import sys
from collections.abc import Sequence
from pathlib import Path

from idlegrid_worker.isolation.base import Isolation

__all__ = ["SANDBOXES", "Isolation", "choose_isolation"]

SANDBOXES = ("auto", "strict", "none")


def choose_isolation(
    sandbox: str, shares: Sequence[Path], folder: str, *, allows_network: bool, secrets: Sequence[Path] = ()
) -> Isolation:
    """`folder` is the worker's, and `secrets` are its files elsewhere.

    Raises InvalidError, saying why and what to do, if the sandbox cannot be had.
    """
    if sys.platform == "win32":
        from idlegrid_worker.isolation.windows import choose
    elif sys.platform == "darwin":
        from idlegrid_worker.isolation.macos import choose
    else:
        from idlegrid_worker.isolation.linux import choose
    return choose(sandbox, shares, folder, allows_network=allows_network, secrets=secrets)
