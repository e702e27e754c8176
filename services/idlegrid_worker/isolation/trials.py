"""Runs one job on a runner of its own, before the agent has started."""

import contextlib
import marshal
import os
import socket
import subprocess
from collections.abc import Callable

from idlegrid_worker.isolation.base import Kind
from idlegrid_worker.removal import remove_quietly
from idlegrid_worker.runner.messages import HEADER_BYTES, Reply, Request, pack

_PATIENCE = 60.0

Command = Callable[[str, Kind], list[str]]
"""A runner's, given its scratch folder."""


class TrialError(Exception):
    """What went wrong."""


def trial_folder(worker_folder: str) -> str:
    return f"{worker_folder}/slots/trial-{os.urandom(4).hex()}"


def run_trial(command: Command, kind: Kind, worker_folder: str, request: Request) -> Reply:
    """The reply has a status. Raises TrialError."""
    scratch = trial_folder(worker_folder)
    ours, theirs = socket.socketpair()
    try:
        with ours:
            with theirs:
                process = subprocess.Popen(
                    command(scratch, kind),
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    errors="replace",
                )
            reply = _ask(ours, request)
        complaint = process.communicate(timeout=_PATIENCE)[1].strip().rpartition("\n")[2]
    except subprocess.TimeoutExpired:
        process.kill()
        raise TrialError("a trial job did not end") from None
    except OSError as error:
        raise TrialError(error) from None
    finally:
        remove_quietly(scratch)
    if "failure" in reply:
        raise TrialError(reply["failure"][1])
    if "status" not in reply:
        raise TrialError(complaint or f"its runner ended with status {process.returncode}")
    return reply


def _ask(runner: socket.socket, request: Request) -> Reply:
    """The reply is empty if none came."""
    runner.settimeout(_PATIENCE)
    with contextlib.suppress(OSError, EOFError), runner.makefile("rb") as replies:
        runner.sendall(pack(request))
        while True:
            reply: Reply = marshal.loads(replies.read(int.from_bytes(replies.read(HEADER_BYTES))))
            if "update" not in reply:
                return reply
    return {}
