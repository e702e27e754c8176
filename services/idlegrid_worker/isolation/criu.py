"""Whether this machine can move unchanged programs, and to which others. The work is done in `runner.criu`."""

import hashlib
import os
import platform
import subprocess
import sys

from idlegrid_model.checkpoints import DEFAULT_EVERY
from idlegrid_worker import system
from idlegrid_worker.isolation.base import Kind, trial_request
from idlegrid_worker.isolation.trials import Command, TrialError, run_trial, trial_folder
from idlegrid_worker.removal import remove_quietly
from idlegrid_worker.runner.messages import Cached, Saving, saved_folder

assert sys.platform == "linux"

_IMAGE_FORMAT = 1
_PATIENCE = 30.0


def checkpoint_platform(criu: str) -> str:
    """Equal on machines that can restore each other's images. Raises TrialError."""
    try:
        version = subprocess.run([criu, "--version"], capture_output=True, check=True, timeout=_PATIENCE).stdout
    except (OSError, subprocess.SubprocessError) as error:
        raise TrialError(error) from None
    kernel = os.uname()
    parts = (_IMAGE_FORMAT, version, kernel.release, sorted(system.processor_flags()), system.release())
    digest = hashlib.sha256(repr((*parts, platform.libc_ver())).encode()).hexdigest()
    return f"linux-{kernel.machine}-{digest[:12]}"


def try_moving(command: Command, worker_folder: str) -> None:
    """A job is saved at its timeout, restored by another runner, and saved again. Raises TrialError."""
    spools = trial_folder(worker_folder)
    try:
        image = _save(command, worker_folder, f"{spools}/first", None)
        _save(command, worker_folder, f"{spools}/second", image)
    finally:
        remove_quietly(spools)


def _save(command: Command, worker_folder: str, spool: str, image: dict[str, Cached] | None) -> dict[str, Cached]:
    request = trial_request(("sleep", "600"), {"PATH": os.defpath}, spool)
    request["timeout"] = 0.01
    request["saving"] = Saving(
        paths=[],
        every=DEFAULT_EVERY,
        exit_code=None,
        at_eviction=True,
        grace=0.0,
        most_bytes=0,
        restored=[],
        transcripts=[],
    )
    if image is not None:
        request["saving"]["image"] = image
    reply = run_trial(command, Kind(movable=True), worker_folder, request)
    if "notes" in reply or "saved" not in reply:
        raise TrialError(f"of a trial job, {reply.get('notes', ['no image was taken'])[0]}")
    folder = saved_folder(spool, reply["saved"]["number"])
    return {name: _as_cached(f"{folder}/{at}") for at, (name, _, _) in enumerate(reply["saved"]["files"])}


def _as_cached(path: str) -> Cached:
    os.chmod(path, 0o444)
    status = os.stat(path)
    return path, status.st_size, status.st_mtime_ns, status.st_mode
