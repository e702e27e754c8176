"""Turns a job into what its runner is asked to do."""

import math
import os
from collections.abc import Mapping

from idlegrid_model.errors import InvalidError
from idlegrid_model.ids import job_id
from idlegrid_model.paths import clean_path
from idlegrid_model.states import Reason
from idlegrid_model.sweeps import placeholder_values
from idlegrid_worker.errors import JobError
from idlegrid_worker.execution.allowance import Allowance
from idlegrid_worker.jobs import Job
from idlegrid_worker.machine.gpus import VISIBLE_DEVICES
from idlegrid_worker.runner.messages import IMAGE_PATH, Layout, Request, Saving

# What programs need to find their libraries, their user and their language. Any other variable, a proxy's address
# for one, may hold a secret of the machine's owner.
_INHERITED = {"PATH", "LD_LIBRARY_PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ"}
_FOR_CONTAINERS = {"IDLEGRID_WORKER", VISIBLE_DEVICES}


def inherited_environment(own: Mapping[str, str], *, guard_gpus: bool) -> dict[str, str]:
    kept = {name: value for name, value in own.items() if name in _INHERITED or name.startswith("LC_")}
    return {"PATH": os.defpath, **kept, **({VISIBLE_DEVICES: ""} if guard_gpus else {})}


def request_for(
    job: Job, base: Mapping[str, str], spool: str, layout: Layout | None, allowance: Allowance, disk: int
) -> Request:
    """`base` is the environment that all of this worker's jobs get. Raises JobError."""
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
    if template.image is not None:
        base = {"PATH": IMAGE_PATH} | {name: base[name] for name in base.keys() & _FOR_CONTAINERS}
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
    request: Request = {
        "command": command,
        "environment": environment,
        "stdin": stdin,
        "required": required,
        "timeout": template.timeout,
        "layout": layout,
        "copy_inputs": False,
        "outputs": outputs,
        "spool": spool,
        "limits": allowance.limits_for(template, disk),
    }
    if template.repetition:
        request["repetition"] = template.repetition
    is_spread = (gang := job.assignment.gang) is not None and len(gang.members) > 1
    if is_spread and not allowance.network:
        raise JobError(Reason.RANK_LOST, "its worker's policy does not let jobs use the network")
    if is_spread or (template.network and allowance.network):
        request["network"] = True
    if template.image is not None:
        request["image"] = template.image
    if (saving := template.saving) is not None:
        restored = [file.path for file in job.restored.files] if job.restored and saved else []
        request["saving"] = Saving(
            paths=saved,
            every=saving.every if "interval" in saving.occasions else math.inf,
            exit_code=saving.exit_code if "exit" in saving.occasions else None,
            at_eviction="eviction" in saving.occasions,
            grace=allowance.grace,
            most_bytes=request["limits"]["disk"],
            restored=restored,
            transcripts=[],
        )
    if template.success_code:
        request["success_code"] = template.success_code
    if template.key_id is not None:
        if job.assignment.key is None:
            raise JobError(
                Reason.INPUT_INVALID, "it is encrypted, and its worker was sent no key; upgrade the gateways"
            )
        request["key"] = job.assignment.key
    if template.transfer is not None:
        from idlegrid_worker.execution.shared_folder import add_transfer

        add_transfer(request, job, template.transfer, base)
    return request
