"""The process that runs one WebAssembly program. The program sees its arguments, its variables and its folders."""

import json
import os
import signal
from typing import NoReturn, TypedDict

import wasmtime

from idlegrid_model.states import Reason
from idlegrid_model.wasi import INTERFACE, PAGE
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.runner.wasm import FAULT_FILE, OWN_ARGUMENTS, PLAN_VARIABLE
from idlegrid_worker.runner.wasm.engine import new_engine

_MOST_TABLE_ELEMENTS = 10_000_000
_TRAPS = {
    "UNREACHABLE": "it aborted, as on a failed assertion, a panic or memory that it could not get",
    "MEMORY_OUT_OF_BOUNDS": "it used memory outside its own, as after its stack has overflowed",
    "STACK_OVERFLOW": "its calls were nested too deeply",
    "INTEGER_DIVISION_BY_ZERO": "it divided by zero",
    "INTEGER_OVERFLOW": "a whole number overflowed in a division or a conversion",
    "BAD_CONVERSION_TO_INTEGER": "it made a whole number of NaN",
    **dict.fromkeys(
        ("INDIRECT_CALL_TO_NULL", "BAD_SIGNATURE", "TABLE_OUT_OF_BOUNDS"), "it called a bad function pointer"
    ),
}


class Plan(TypedDict):
    compiled: str
    variables: dict[str, str]
    shown: dict[str, str]
    """Folders that it may read besides its own, by the paths at which it sees them."""

    memory: int
    """It fails if it has taken more."""

    ceiling: int
    """It cannot take more."""


class _Exit(Exception):  # noqa: N818 - it is no error
    def __init__(self, status: int) -> None:
        self.status = status


def main(command: list[str]) -> NoReturn:
    """Never returns, not even by an exception: this may be a fork of the runner."""
    status = 1
    try:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        status = _run(json.loads(os.environ[PLAN_VARIABLE]), command[command.index(OWN_ARGUMENTS) + 1 :])
    except Exception as error:
        fault = error if isinstance(error, JobError) else machine_fault(f"wasmtime: {_first_cause(error)}")
        with open(f"{os.environ['TMPDIR']}/{FAULT_FILE}", "wb") as file:
            file.write(f"{fault.reason.value} {fault}".encode(errors="backslashreplace"))
    finally:
        os._exit(status)


def _run(plan: Plan, arguments: list[str]) -> int:
    engine = new_engine()
    module, store = _load(engine, plan["compiled"]), wasmtime.Store(engine)
    _check_memory(max(_first_sizes(module)), plan)
    store.set_limits(memory_size=plan["ceiling"], table_elements=_MOST_TABLE_ELEMENTS)
    store.set_wasi(_world(plan, arguments))
    memory = None
    try:
        exports = _linker(engine).instantiate(store, module).exports(store)
        memory, start = exports["memory"], exports["_start"]
        assert isinstance(start, wasmtime.Func)
        start(store)
    except _Exit as ending:
        return ending.status
    except (wasmtime.Trap, wasmtime.WasmtimeError) as error:
        if memory is None and not isinstance(error, wasmtime.Trap):
            raise
        raise _trap_fault(error) from None
    finally:
        # However it ended, since a program that is short of memory may end in any way.
        if isinstance(memory, wasmtime.Memory):
            _check_memory(memory.data_len(store), plan)
    return 0


def _load(engine: wasmtime.Engine, path: str) -> wasmtime.Module:
    try:
        return wasmtime.Module.deserialize_file(engine, path)
    except wasmtime.WasmtimeError:
        # The file system may not let its files be mapped as code.
        with open(path, "rb") as file:
            return wasmtime.Module.deserialize(engine, file.read())


def _first_sizes(module: wasmtime.Module) -> list[int]:
    return [each.type.limits.min * PAGE for each in module.exports if isinstance(each.type, wasmtime.MemoryType)]


def _world(plan: Plan, arguments: list[str]) -> wasmtime.WasiConfig:
    wasi = wasmtime.WasiConfig()
    wasi.argv = arguments
    wasi.env = sorted(plan["variables"].items())
    wasi.inherit_stdin()
    wasi.inherit_stdout()
    wasi.inherit_stderr()
    wasi.preopen_dir(".", "/")
    for place, folder in plan["shown"].items():
        wasi.preopen_dir(folder, place, fs_mutable=False)
    return wasi


def _linker(engine: wasmtime.Engine) -> wasmtime.Linker:
    def leave(status: int) -> None:
        raise _Exit(status & 0xFF)

    linker = wasmtime.Linker(engine)
    linker.define_wasi()
    # wasmtime's own takes a status above 125 for an error.
    linker.allow_shadowing = True
    linker.define_func(INTERFACE, "proc_exit", wasmtime.FuncType([wasmtime.ValType.i32()], []), leave)
    return linker


def _check_memory(taken: int, plan: Plan) -> None:
    if taken > plan["memory"]:
        raise JobError(Reason.OUT_OF_MEMORY, "it took more memory than its limit")


def _trap_fault(error: wasmtime.Trap | wasmtime.WasmtimeError) -> JobError:
    # Its note advises a variable that a job cannot set.
    lines = [line for line in str(error).splitlines() if line and not line.startswith("note: ")]
    os.write(2, "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))
    code = error.trap_code if isinstance(error, wasmtime.Trap) else None
    cause = _TRAPS.get(code.name if code else "") or _first_cause(error)
    return JobError(Reason.SIGNAL, f"WebAssembly trapped: {cause}; its stderr says where")


def _first_cause(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1].strip()
