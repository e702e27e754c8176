"""Programs from conda-forge, installed once for all of a user's homes."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs

from idlegrid_model.errors import UnavailableError

EXIT_NO_BUILD = 10
"""How `fetch` says that conda-forge has nothing that runs on this machine."""

COMPLETE = ".complete"
"""Written into a prefix last, so that an interrupted install is never used."""


class NoBuildError(UnavailableError):
    """conda-forge has no build of a package for this machine."""


def cache_folder() -> Path:
    return platformdirs.user_cache_path("idlegrid", appauthor=False) / "programs"


def provide(spec: str) -> Path:
    """The prefix that holds a package, such as `mongodb=8.0`, and all that it needs. Fetches it the first time."""
    prefix = cache_folder() / re.sub(r"[^\w.]+", "-", spec)
    if not (prefix / COMPLETE).exists():
        _fetch(spec, prefix)
    return prefix


def provide_or_find(spec: str, program: str, option: str) -> Path:
    """A server's program from conda-forge, or else from PATH. `option` is the way to use an existing server."""
    try:
        return provide(spec) / "bin" / program
    except UnavailableError as error:
        found = shutil.which(program) if isinstance(error, NoBuildError) else None
        if found is None:
            install = f"put {program} on PATH" if isinstance(error, NoBuildError) else "try again"
            raise UnavailableError(
                f"{error}\nYou can {install}, name an existing server with `idlegrid up {option} URL`, "
                "or run the grid with Docker Compose (docker-compose.yml in idlegrid's repository)."
            ) from None
        return Path(found).absolute()


def _fetch(spec: str, prefix: Path) -> None:
    # In a process of its own: the caller may have an event loop running, and should not keep the solver's memory.
    command = [sys.executable, "-P", "-m", "idlegrid_local.fetch", spec, str(prefix)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace")
    reason = done.stdout.strip() or f"exit status {done.returncode}"
    if done.returncode == EXIT_NO_BUILD:
        raise NoBuildError(f"conda-forge has no {spec} for this machine: {reason}")
    if done.returncode != 0:
        raise UnavailableError(f"could not fetch {spec} from conda-forge into {prefix}: {reason}")
