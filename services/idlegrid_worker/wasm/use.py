"""Turns the request for a job into one for the process that runs its WebAssembly program."""

import json
import os
import sys
import zlib
from functools import cache
from typing import TYPE_CHECKING

import idlegrid_model
import idlegrid_worker
from idlegrid_model.limits import MIB
from idlegrid_model.modules import Build
from idlegrid_model.states import Reason
from idlegrid_model.template import Template
from idlegrid_model.units import format_size
from idlegrid_model.volunteers import JOB_DISK, JOB_MEMORY
from idlegrid_model.wasi import MOST_MEMORY
from idlegrid_model.wasm import SUFFIX, program_names
from idlegrid_model.words import listing
from idlegrid_worker import system
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.runner.messages import Request
from idlegrid_worker.runner.wasm import OWN_ARGUMENTS, PLAN_VARIABLE
from idlegrid_worker.wasm import COMPILED, FILES, wasmtime_folder

if TYPE_CHECKING:
    from idlegrid_worker.runner.wasm.host import Plan

MODULE_FOLDER = "/module"
"""Where a program sees the files of the archive that it came in."""

HOST_MEMORY = 64 * MIB
"""Python's and wasmtime's own, which is no part of the job's limit."""

_GRID_VARIABLES = ("IDLEGRID_JOB", "IDLEGRID_INDEX", "IDLEGRID_ATTEMPT", "IDLEGRID_WORKER")
_START = (
    f"import sys; sys.path += sys.argv[1 : sys.argv.index({OWN_ARGUMENTS!r})];"
    " from idlegrid_worker.runner.wasm.host import main; main(sys.argv)"
)


def use_wasm(request: Request, build: Build, root: str, template: Template) -> None:
    """Raises JobError. The job's variables are only the program's: none, such as LD_PRELOAD, acts on its host."""
    limits, given = request["limits"], request["environment"]
    memory = min(limits["memory"] or MOST_MEMORY, MOST_MEMORY)
    if template.volunteers:
        memory, limits["disk"] = template.memory or min(memory, JOB_MEMORY), min(limits["disk"] or JOB_DISK, JOB_DISK)
    variables = {name: given[name] for name in (*template.env, *_GRID_VARIABLES) if name in given}
    plan: Plan = {
        "compiled": _compiled(root, request["command"][0]),
        "variables": variables | ({"IDLEGRID_MODULE": MODULE_FOLDER} if build.archive else {}),
        "shown": {MODULE_FOLDER: f"{root}/{FILES}"} if build.archive else {},
        "memory": memory,
        # Growth past the limit is let through, so that it is seen for what it is. A browser must stop it somewhere.
        "ceiling": min(2 * memory, MOST_MEMORY) if template.volunteers else MOST_MEMORY,
    }
    if any("\0" in text for text in (*request["command"], *variables.values())):
        raise JobError(Reason.INPUT_INVALID, "no program can be given this command or environment: it has a NUL")
    python, roots = _python(), _import_roots()
    limits["memory"] = memory + HOST_MEMORY
    request["module"], request["wasm"] = root, [sys.base_prefix, *roots]
    request["command"] = [python, "-I", "-S", "-X", "utf8", "-c", _START, *roots, OWN_ARGUMENTS, *request["command"]]
    request["environment"] = {"PATH": os.path.dirname(python), PLAN_VARIABLE: json.dumps(plan)}


def memory_advice(template: Template) -> str:
    """In place of the runner's figures, which include the host's own memory."""
    if limit := template.memory or (JOB_MEMORY if template.volunteers else 0):
        return f"it took more memory than its limit of {format_size(limit)}; ask for more with --memory"
    return "it took more memory than its worker offers; say how much it needs with --memory"


@cache
def compiler_mark() -> int:
    """Native code is good only for the wasmtime, and the processor, that it was compiled with."""
    folder = wasmtime_folder()
    libraries = [(each.stat().st_size, each.stat().st_mtime_ns) for each in os.scandir(folder)] if folder else []
    return zlib.crc32(repr((idlegrid_model.VERSION, libraries, sorted(system.processor_flags()))).encode())


def _compiled(root: str, command: str) -> str:
    try:
        programs = os.listdir(f"{root}/{COMPILED}")
    except OSError as error:
        raise machine_fault(error) from None
    if name := next((each for each in program_names(command) if each in programs), None):
        return f"{root}/{COMPILED}/{name}"
    held = listing(sorted(repr(each.removesuffix(SUFFIX)) for each in programs))
    raise JobError(
        Reason.PROGRAM_NOT_FOUND, f"the module's WebAssembly build has no program {command!r}; it has {held}"
    )


def _python() -> str:
    """Not a virtual environment's, which on Windows only starts the real one."""
    if sys.platform == "win32":
        return os.path.join(sys.base_prefix, "python.exe")
    return os.path.realpath(sys.executable)


@cache
def _import_roots() -> list[str]:
    if (library := wasmtime_folder()) is None:
        raise machine_fault("it has no wasmtime")
    packages = (os.path.dirname(library), *idlegrid_model.__path__, *idlegrid_worker.__path__)
    return list(dict.fromkeys(map(os.path.dirname, packages)))
