"""What every kind of isolation provides."""

import math
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple, Protocol

from idlegrid_model.protocol import Attributes
from idlegrid_worker.runner.messages import Limits, Request

_TRIAL_TIMEOUT = 30.0
_RUNNERS_PACKAGES = (
    "idlegrid_worker",
    "idlegrid_model",
    "idlegrid_security",
    "cryptography",
    "_cffi_backend",
    "wasmtime",
)


class Kind(NamedTuple):
    """What a runner is set up for. A sandboxed one serves only jobs of its kind."""

    owner: str = ""
    network: bool = False
    in_container: bool = False
    gpus: tuple[str, ...] = ()
    movable: bool = False
    """Its process image is saved."""

    encrypted: bool = False
    has_ranks: bool = False
    has_mounts: bool = False
    wasm: bool = False


class Launcher(Protocol):
    def start_runner(self, scratch: str, kind: Kind) -> tuple[subprocess.Popen[bytes], socket.socket]:
        """Returns the agent's end of its socket too. Raises OSError."""

    def halt_job(self, process: subprocess.Popen[bytes]) -> None:
        """Stops as much of a runner's job as can be stopped without the runner, which must be told to suspend it."""

    def bury(self, process: subprocess.Popen[bytes]) -> None:
        """Blocks until a runner whose socket has closed is gone, and with it any job that it left behind."""


@dataclass(frozen=True, slots=True)
class Isolation:
    name: str
    summary: str
    """For the machine's owner."""

    attributes: Attributes
    """Sandbox and AllowsNetwork among them."""

    launcher: Callable[[Mapping[str, str]], Launcher]
    """It is given the runners' environment."""

    separates_kinds: bool = False
    """If not, any runner serves any job."""

    environment: Callable[[Mapping[str, str]], dict[str, str]] = dict
    """What the worker's variables are to be for a job."""

    shows: Callable[[str], bool] = lambda path: True
    """Whether a job can reach a path of the machine."""

    trial: Sequence[str] = (sys.executable, "-I", "-S", "-c", "")
    """A command that any job could run."""

    runner_lifetime: float = math.inf
    """An older runner gets no further job."""

    def has_bash(self, outside: Mapping[str, str]) -> bool:
        return shutil.which("bash", path=self.environment(outside).get("PATH")) is not None


def runner_command(
    scratch: str, *arguments: str, module: str = "idlegrid_worker.runner.main", preload: Sequence[str] = ()
) -> list[str]:
    first_root = 2 + len(arguments)
    code = f"import sys; sys.path += sys.argv[{first_root}:]; " + "".join(f"import {each}; " for each in preload)
    code += f"from {module} import main; main(*sys.argv[1:{first_root}])"
    return [sys.executable, "-I", "-S", "-X", "utf8", "-c", code, scratch, *arguments, *_import_roots()]


@cache
def _import_roots() -> list[str]:
    specs = filter(None, map(find_spec, _RUNNERS_PACKAGES))
    places = (next(iter(spec.submodule_search_locations or ()), spec.origin or "") for spec in specs)
    return list(dict.fromkeys(map(os.path.dirname, places)))


def trial_request(command: Sequence[str], environment: Mapping[str, str], spool: str) -> Request:
    return Request(
        command=list(command),
        environment=dict(environment),
        stdin=None,
        required=[],
        timeout=_TRIAL_TIMEOUT,
        layout=None,
        copy_inputs=False,
        outputs=[],
        spool=spool,
        limits=Limits(memory=0, disk=0, processes=0),
    )
