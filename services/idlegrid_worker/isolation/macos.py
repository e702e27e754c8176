"""macOS's isolation: each job is started through sandbox-exec, if a trial shows that it holds."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import psutil

from idlegrid_model.errors import InvalidError
from idlegrid_worker.installer.installed import settings_folder
from idlegrid_worker.isolation.bare import NO_ISOLATION, BareLauncher
from idlegrid_worker.isolation.base import Isolation
from idlegrid_worker.runner.posix import seatbelt
from idlegrid_worker.runner.posix.seatbelt import Seatbelt

_PATIENCE = 30.0
_TRIAL = 'echo own > "$1/file" && cat "$1/file" && { cat "$2"; echo changed > "$2"; } 2> /dev/null'

_NO_STRICT = (
    "--sandbox strict needs Linux: macOS's sandbox can neither hide other processes nor be sure of ending all of a"
    " job's. Leave the option out to use it all the same"
)


class MacLauncher(BareLauncher):
    def bury(self, process: subprocess.Popen[bytes]) -> None:
        """No process can adopt a killed runner's job here, but that is still in the runner's session."""
        super().bury(process)
        if process.returncode != 0:
            end_session(process.pid)


def end_session(session: int) -> None:
    """By groups, which a quick succession of forks cannot outrun."""
    for pid in filter(None, psutil.pids()):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == session:
                os.killpg(os.getpgid(pid), signal.SIGKILL)


def choose(
    sandbox: str, shares: Sequence[Path], folder: str, *, allows_network: bool, secrets: Sequence[Path] = ()
) -> Isolation:
    if sandbox == "none":
        return replace(NO_ISOLATION, launcher=MacLauncher)
    if sandbox == "strict":
        raise InvalidError(_NO_STRICT)
    settings = [settings_folder("macos", os.environ, machine_wide=wide) for wide in (True, False)]
    hidden = [folder, *map(os.path.realpath, secrets), *filter(os.path.isabs, settings)]
    belt = Seatbelt([os.path.realpath(share) for share in shares], hidden)
    if fault := _trial_fault(belt, folder, allows_network):
        raise InvalidError(
            f"macOS's sandbox does not work here: {fault}. With --sandbox none, jobs can do all that your account can"
        )
    return Isolation(
        "seatbelt",
        "jobs can read only their own folder, system software and what --share adds",
        {"Sandbox": "seatbelt", "AllowsNetwork": allows_network},
        lambda environment: MacLauncher({**environment, seatbelt.VARIABLE: json.dumps(belt)}),
        shows=belt.shows,
    )


def _trial_fault(belt: Seatbelt, folder: str, network: bool) -> str | None:
    with tempfile.TemporaryDirectory(dir=folder) as place:
        own, other = Path(place, "own"), Path(place, "other")
        own.mkdir()
        other.write_bytes(b"secret\n")
        command = [*belt.command(str(own), None, network=network), "/bin/sh", "-c", _TRIAL, "sh", str(own), str(other)]
        try:
            done = subprocess.run(command, cwd=own, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE)
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"{seatbelt.PROGRAM} cannot be run ({getattr(error, 'strerror', 'it does not answer')})"
        if b"secret" in done.stdout or other.read_bytes() != b"secret\n":
            return "a trial job could use a file outside its folder"
        if done.stdout != b"own\n":
            return f"a trial job could not run ({done.stderr.decode(errors='replace').strip()[:300]})"
    return None
