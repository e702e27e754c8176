"""An executor's keys, checked, as the workflow that each of its waves starts from."""

import re
import socket
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from idlegrid._executor.remote import FOLDER, INLINE_VARIABLE
from idlegrid._executor.runtime import PYTHON_VERSION, RUNTIME
from idlegrid._network.connection import Connection
from idlegrid._requirements import all_of
from idlegrid._submission import Submission, prepare_command
from idlegrid_model.errors import InvalidError
from idlegrid_model.modules import Module
from idlegrid_model.pythons import python_program, python_requirement
from idlegrid_model.spec import MAIN_STEP, Step
from idlegrid_model.words import suggestion

CALLS_PLACEHOLDER = "idlegrid_calls"

_KEYS = (
    *("cpus", "memory", "disk", "gpus", "timeout", "retries", "priority", "name", "max_workers"),
    *("requirements", "rank", "attr", "network", "inputs", "unpack", "env", "module", "image"),
    *("replicas", "quorum", "encrypt", "sign", "reservation", "flock"),
)
_OPTION = re.compile(rf"(?<= )--({'|'.join(_KEYS)})(?![\w-])")
_REFUSED = {
    **dict.fromkeys(("run", "shell", "stdin", "workflow"), "its jobs run the functions that are submitted"),
    **dict.fromkeys(("array", "param", "each_file", "each_line", "each_row", "each_job"), "use its map"),
    **dict.fromkeys(("needs", "after", "when", "until"), "wait for what comes first, and then submit"),
    **dict.fromkeys(
        ("checkpoint", "speculate", "cache"), "its jobs are batches of calls, which differ from run to run"
    ),
    **dict.fromkeys(("deadline", "budget", "reserve"), "it makes many applications, and these are for one"),
    "mpi": "each call runs in one process",
    "volunteers": "browsers run only WebAssembly modules",
    "mount": "it makes many applications, and a folder is served to one; send it with inputs",
    "outputs": "have the function return the content",
    "max_running": "give max_workers",
    "max_failures": "a call that fails never stops the others",
    "initializer": "each batch has a new process; have the function make what it needs at its first use",
}


class Options(NamedTuple):
    base: Submission
    name: str | None
    retries: int
    """Counted for each call, so the jobs themselves have none."""

    max_workers: int | None
    uses_workers_python: bool

    @property
    def step(self) -> Step:
        return self.base.workflow.steps[MAIN_STEP]

    @property
    def repeatable(self) -> bool:
        """Machines must write the same, so a job may neither go by the clock nor report it."""
        return self.step.quorum_size > 1

    @property
    def machine(self) -> str | None:
        """On which this process's own packages are worth looking for."""
        return socket.gethostname() if self.uses_workers_python else None


def read_options(connection: Connection, given: Mapping[str, object]) -> Options:
    keys = {key: value for key, value in given.items() if value is not None}
    for key in keys:
        _check_key(key)
    most = keys.pop("max_workers", None)
    max_workers = None if most is None else positive("max_workers", most)
    base = prepare_command({"run": [python_program(PYTHON_VERSION)], **keys}, progress=connection.progress)
    step = base.workflow.steps[MAIN_STEP]
    _check_files(step)
    module = None if step.module is None else connection.get("/signing/module", Module, module=step.module)
    program = _own_program(step, module)
    ours = replace(
        step,
        run=[program or python_program(PYTHON_VERSION), f"{FOLDER}/{RUNTIME}"],
        module=module and module.full_reference,
        requirements=all_of([None if program else python_requirement(PYTHON_VERSION), step.requirements]),
        env={"PYTHONHASHSEED": "0"} if step.quorum_size > 1 else {},
        retries=0,
    )
    ours.env |= {**step.env, INLINE_VARIABLE: f"{{{CALLS_PLACEHOLDER}}}"}
    name = base.workflow.name if "name" in keys else None
    base = base._replace(workflow=replace(base.workflow, steps={MAIN_STEP: ours}))
    return Options(base, name, step.retries, max_workers, program is None)


def positive(name: str, value: object) -> int:
    """With the errors that the standard executors raise."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if (number := int(value.__index__())) < 1:
        raise ValueError(f"{name} must be at least 1, not {number}")
    return number


def with_keywords(message: str) -> str:
    """The grid's advice names a command's options, where an executor has keywords."""
    return _OPTION.sub(r"\1=...", message)


def _check_key(key: str) -> None:
    if key in _REFUSED:
        raise InvalidError(f"an executor cannot have {key}: {_REFUSED[key]}")
    if key not in _KEYS:
        raise InvalidError(
            f"an executor has no key {key!r}{suggestion(key, _KEYS) or '; they are ' + ', '.join(_KEYS)}"
        )


def _check_files(step: Step) -> None:
    if step.job_inputs:
        raise InvalidError("an executor's inputs are the same for all calls, so they can have no placeholder")
    if taken := next((file.path for file in step.inputs if file.path.partition("/")[0] == FOLDER), None):
        raise InvalidError(f"{taken!r} cannot be an input, since an executor has its own files in {FOLDER}")


def _own_program(step: Step, module: Module | None) -> str | None:
    """If the jobs bring their Python with them."""
    if module is not None and any(build.environment for build in module.builds.values()):
        return "python"
    return None if step.image is None else "python3"
