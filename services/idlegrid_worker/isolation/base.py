"""What every kind of isolation provides."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import idlegrid_model
import idlegrid_worker
from idlegrid_model.protocol import Attributes

_RUNNER = "import sys; sys.path += sys.argv[2:]; from idlegrid_worker.runner.main import main; main(sys.argv[1])"


class Kind(NamedTuple):
    """What a runner is set up for. A sandboxed one serves only jobs of its kind."""

    owner: str = ""
    network: bool = False
    in_container: bool = False


class Launcher(Protocol):
    def start_runner(self, scratch: str, kind: Kind) -> tuple[subprocess.Popen[bytes], socket.socket]:
        """Returns the agent's end of its socket too. Raises OSError."""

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


def runner_command(scratch: str) -> list[str]:
    roots = {os.path.dirname(os.path.dirname(each.__file__ or "")) for each in (idlegrid_worker, idlegrid_model)}
    return [sys.executable, "-I", "-S", "-X", "utf8", "-c", _RUNNER, scratch, *roots]
