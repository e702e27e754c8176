"""Turns a job into what its runner is asked to do."""

import os
from collections.abc import Callable, Mapping

from idlegrid_model.errors import InvalidError
from idlegrid_model.ids import job_id
from idlegrid_model.paths import clean_path
from idlegrid_model.protocol import Assignment
from idlegrid_model.pythons import python_program
from idlegrid_model.states import Reason
from idlegrid_model.sweeps import placeholder_values
from idlegrid_worker.errors import JobError
from idlegrid_worker.execution.modules import use_module
from idlegrid_worker.execution.saving import add_saving
from idlegrid_worker.inputs.fetching import Fetched
from idlegrid_worker.isolation.base import Kind
from idlegrid_worker.jobs import Job
from idlegrid_worker.machine.gpus import VISIBLE_DEVICES
from idlegrid_worker.machine.pythons import pythons_for_jobs
from idlegrid_worker.runner.messages import IMAGE_PATH, Request
from idlegrid_worker.settings import Settings

# What programs need to find their libraries, their user and their language. Any other variable, a proxy's address
# for one, may hold a secret of the machine's owner.
_INHERITED = {"PATH", "LD_LIBRARY_PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ"}
_FOR_CONTAINERS = {"IDLEGRID_WORKER", VISIBLE_DEVICES}


def inherited_environment(own: Mapping[str, str], *, guard_gpus: bool) -> dict[str, str]:
    kept = {name: value for name, value in own.items() if name in _INHERITED or name.startswith("LC_")}
    return {"PATH": os.defpath, **kept, **({VISIBLE_DEVICES: ""} if guard_gpus else {})}


class Requests:
    def __init__(self, settings: Settings, inherited: Mapping[str, str], disk: Callable[[], int]) -> None:
        """`disk` gives all that the worker may use."""
        self._settings = settings
        self._disk = disk
        self._base = settings.isolation.environment({**inherited, "IDLEGRID_WORKER": settings.ad.name})
        self._base_in_image = {"PATH": IMAGE_PATH} | {
            name: self._base[name] for name in self._base.keys() & _FOR_CONTAINERS
        }
        self._pythons = {python_program(each): path for each, path in pythons_for_jobs(settings.isolation).items()}

    def build(self, fetched: Fetched, spool: str, job: Job) -> Request:
        """Raises JobError."""
        task, template = job.task, job.assignment.template
        values = placeholder_values(task.index, task.params)
        try:
            command = template.command(values)
            outputs = [(glob, prefix) for glob, prefix in template.output_rules(task.index, values)]
            required = [clean_path(path) for path in task.missing]
            saved = template.checkpoint_paths(values)
            stdin = None if task.stdin is None else clean_path(task.stdin)
        except InvalidError as error:
            raise JobError(Reason.INPUT_INVALID, f"this job's values cannot be used: {error}") from None
        if not command or not command[0] or "\0" in command[0]:
            raise JobError(Reason.PROGRAM_NOT_FOUND, "with this job's values, the command names no program")
        base = self._base if template.image is None else self._base_in_image
        request: Request = {
            "command": command,
            "environment": _environment(job, base, values),
            "stdin": stdin,
            "required": required,
            "timeout": template.timeout,
            "layout": fetched.layout,
            "copy_inputs": fetched.must_copy or template.image is not None or template.transfer is not None,
            "outputs": outputs,
            "spool": spool,
            "limits": self._settings.allowance.limits_for(template, self._disk()),
        }
        _add_options(request, job, self._settings.allowance.network)
        if template.saving is not None:
            add_saving(request, job, saved, fetched, self._settings)
        if template.transfer is not None:
            from idlegrid_worker.execution.shared_folder import add_transfer

            add_transfer(request, job, template.transfer, base)
        self._find_program(request, job.assignment, fetched.module_root)
        return request

    def _find_program(self, request: Request, assignment: Assignment, module_root: str | None) -> None:
        module, command = assignment.module, request["command"]
        if module and module_root and module.wasm:
            from idlegrid_worker.wasm.use import use_wasm

            use_wasm(request, module, module_root, assignment.template)
            return
        if "image" not in request:
            command[0] = self._pythons.get(command[0], command[0])
        if module and module_root:
            use_module(request, module, module_root, assignment.template.env)
        if "image" in request:
            self._settings.engine.use(request)


def kind_of_runner(job: Job, request: Request) -> Kind:
    return Kind(
        owner=job.assignment.tenant,
        network="network" in request,
        in_container="image" in request,
        gpus=job.devices,
        movable="saving" in request and job.saves_process_image,
        encrypted="key" in request,
        has_ranks="ranks" in request,
        has_mounts="mounts" in request,
        wasm="wasm" in request,
    )


def _environment(job: Job, base: Mapping[str, str], values: Mapping[str, str]) -> dict[str, str]:
    task, template = job.task, job.assignment.template
    number, attempt = task.origin or (task.job, task.attempt)
    environment = {
        **base,
        # What Python has buffered dies with it at an eviction, and the next attempt would not print it again.
        **({"PYTHONUNBUFFERED": "1"} if template.saving is not None else {}),
        **template.environment(values),
        "IDLEGRID_JOB": job_id((job.assignment.origin or job.assignment).application, number),
        "IDLEGRID_INDEX": str(task.index),
        "IDLEGRID_ATTEMPT": str(attempt),
    }
    if VISIBLE_DEVICES in base:
        environment[VISIBLE_DEVICES] = ",".join(job.devices)
    return environment


def _add_options(request: Request, job: Job, allows_network: bool) -> None:
    """Those that the runner is only told of."""
    assignment, template = job.assignment, job.assignment.template
    is_spread = assignment.gang is not None and len(assignment.gang.members) > 1
    if is_spread and not allows_network:
        raise JobError(Reason.RANK_LOST, "its worker's policy does not let jobs use the network")
    if is_spread or (template.network and allows_network):
        request["network"] = True
    if template.repetition:
        request["repetition"] = template.repetition
    if template.image is not None:
        request["image"] = template.image
    if template.success_code:
        request["success_code"] = template.success_code
    if template.key_id is not None:
        if assignment.key is None:
            raise JobError(
                Reason.INPUT_INVALID, "it is encrypted, and its worker was sent no key; upgrade the gateways"
            )
        request["key"] = assignment.key
