"""Jobs whose program is WebAssembly. Such a job is one process, the *host*, which runs the program under wasmtime.

So it is sandboxed, suspended, timed and measured as any other. Its command is Python, and then the program's own.
"""

import contextlib

from idlegrid_model.states import Reason
from idlegrid_worker.runner.messages import Reply

PLAN_VARIABLE = "IDLEGRID_WASM"
"""In the host's environment: a `host.Plan`, as JSON."""

OWN_ARGUMENTS = "--"
"""In the host's command, the program's own follows this."""

FAULT_FILE = "wasm-fault"
"""In the host's TMPDIR, which the program cannot reach: a reason and a message, if it did not simply exit."""

TRAP_SIGNAL = 6
"""SIGABRT. A browser cannot tell traps apart, so all are one, on any system."""

_LONGEST_FAULT = 2000


def add_fault(temporary: str, reply: Reply) -> None:
    """Every exit status may be the program's own, so none can stand for a fault."""
    with contextlib.suppress(OSError), open(f"{temporary}/{FAULT_FILE}", "rb") as file:
        reason, _, message = file.read(_LONGEST_FAULT).decode(errors="replace").partition(" ")
        if reason in tuple(Reason):
            reply["failure"], reply["status"] = (reason, message), -TRAP_SIGNAL
