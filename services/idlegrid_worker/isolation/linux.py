"""Linux's sandbox: runners under bubblewrap. What they do inside it is in `runner.sandbox`."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from idlegrid_model.errors import InvalidError, UnavailableError
from idlegrid_model.protocol import Attributes
from idlegrid_worker.isolation.bare import NO_ISOLATION, BareLauncher
from idlegrid_worker.isolation.base import Isolation, Kind, runner_command, trial_request
from idlegrid_worker.isolation.fuse_trial import can_mount
from idlegrid_worker.isolation.trials import Command, TrialError, run_trial, trial_folder
from idlegrid_worker.isolation.view import View
from idlegrid_worker.runner.sandbox import GATE

assert sys.platform == "linux"

_ENTRY = "idlegrid_worker.runner.sandbox.entry"
_MOVABLE_ENTRY = "idlegrid_worker.runner.criu.entry"
_ENCRYPTION = "idlegrid_worker.runner.files.encryption"
_RANKS = "idlegrid_worker.runner.ranks.tree"
_MOUNTS = "idlegrid_worker.runner.mounts"
_WASM = "idlegrid_worker.runner.wasm.tree"
_TRIAL = ("/bin/sh", "-c", f"echo > file && test ! -x {GATE}")

# A runner keeps the files of /etc that it started with, though resolv.conf and ld.so.cache get replaced.
_RUNNER_LIFETIME = 60.0


@dataclass(frozen=True, slots=True)
class _Sandbox:
    program: str
    view: View
    folder: str
    criu: tuple[str, ...] = ()
    """Its program, and the machine's CheckpointPlatform."""

    def command(self, scratch: str, kind: Kind) -> list[str]:
        """Makes the scratch folder too. Root's runner makes its own user namespace, once it has used root's powers."""
        os.mkdir(scratch, 0o700)
        namespaces = ["pid", "ipc", "uts", "cgroup-try"] + ["net"] * (not kind.network) + ["user"] * (os.getuid() != 0)
        entry, arguments = (_MOVABLE_ENTRY, self.criu) if kind.movable else (_ENTRY, ())
        preload = [_ENCRYPTION] * kind.encrypted + [_RANKS] * kind.has_ranks + [_MOUNTS] * kind.has_mounts
        preload += [_WASM] * kind.wasm
        return [
            *(self.program, *(f"--unshare-{name}" for name in namespaces), "--as-pid-1", "--new-session"),
            *("--cap-add", "ALL", "--ro-bind", "/", "/", "--proc", "/proc", *self.view.arguments(scratch, kind), "--"),
            *runner_command(scratch, self.folder, *arguments, module=entry, preload=preload),
        ]


class SandboxLauncher(BareLauncher):
    def __init__(self, sandboxed: Command, environment: Mapping[str, str]) -> None:
        super().__init__(environment)
        self._sandboxed = sandboxed

    def command(self, scratch: str, kind: Kind) -> list[str]:
        """A container engine needs the machine, and is a sandbox itself."""
        return super().command(scratch, kind) if kind.in_container else self._sandboxed(scratch, kind)


def choose(
    sandbox: str, shares: Sequence[Path], folder: str, *, allows_network: bool, secrets: Sequence[Path] = ()
) -> Isolation:
    mounting: Attributes = {"HasFuse": can_mount(folder)}
    if sandbox == "none":
        return replace(NO_ISOLATION, attributes=NO_ISOLATION.attributes | mounting)
    box = _Sandbox(_bubblewrap(), view := View(folder, shares, secrets), folder)
    _try(box)
    seen = ", ".join(["their own folder", "the system's software", *map(str, shares)])
    summary = f"jobs see only {seen}; {'those that ask have the' if allows_network else 'they have no'} network"
    attributes: Attributes = {"Sandbox": "strict", "AllowsNetwork": allows_network, "HasCriu": False, **mounting}
    if criu := shutil.which("criu", path=f"{os.environ.get('PATH', '')}:/usr/local/sbin:/usr/sbin"):
        try:
            box = _with_criu(box, os.path.realpath(criu))
            attributes |= {"HasCriu": True, "CheckpointPlatform": box.criu[1]}
            summary += "; CRIU can move them"
        except TrialError as error:
            summary += f"; CRIU is not used: {error}"
    else:
        summary += "; CRIU is not used: there is no criu on PATH or in /usr/sbin"
    return Isolation(
        "strict",
        summary,
        attributes,
        partial(SandboxLauncher, box.command),
        separates_kinds=True,
        environment=view.environment,
        shows=view.shows,
        trial=_TRIAL,
        runner_lifetime=_RUNNER_LIFETIME,
    )


def _bubblewrap() -> str:
    if found := shutil.which("bwrap"):
        return os.path.abspath(found)
    from idlegrid_local import conda

    try:
        return str(conda.provide("bubblewrap") / "bin" / "bwrap")
    except (UnavailableError, OSError) as error:
        raise _refusal(f"there is no bwrap on PATH, and {error}", "Install your system's bubblewrap package") from None


def _try(box: _Sandbox) -> None:
    request = trial_request(_TRIAL, {"PATH": os.defpath}, trial_folder(box.folder))
    try:
        if status := run_trial(box.command, Kind(), box.folder, request)["status"]:
            raise TrialError(f"a trial job ended with status {status}")
    except TrialError as error:
        from idlegrid_worker.isolation.advice import advice

        raise _refusal(str(error), advice()) from None


def _with_criu(box: _Sandbox, criu: str) -> _Sandbox:
    """Raises TrialError."""
    if os.getuid():
        raise TrialError("it needs a worker that runs as root")
    if not box.view.shows(criu):
        raise TrialError(f"the sandbox does not show {criu}; install it under /usr or /opt, or --share its folder")
    from idlegrid_worker.isolation.criu import checkpoint_platform, try_moving

    box = replace(box, criu=(criu, checkpoint_platform(criu)))
    try_moving(box.command, box.folder)
    return box


def _refusal(cause: str, remedy: str) -> InvalidError:
    return InvalidError(
        f"jobs cannot be sandboxed on this machine: {cause}\n{remedy}. Or give --sandbox none, which lets jobs read and"
        " change all that your account can."
    )
