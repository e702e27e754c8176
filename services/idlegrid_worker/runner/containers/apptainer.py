"""Apptainer, which fetches, starts and removes a container in one command."""

import re

from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.runner.containers import plan
from idlegrid_worker.runner.containers.images import unavailable
from idlegrid_worker.runner.containers.plan import Answer, Container, Life, Step
from idlegrid_worker.runner.messages import ContainerEngine

_OWN_FAILURE = 255
_FATAL = re.compile(r"^FATAL: {3}(.+)", re.MULTILINE)
_EXEC_FAILED = re.compile(
    r"FATAL: {3}(.*executable file not found.*|stat .+|permission denied|is a directory|exec .+ failed.*)\n"
)
_SHELL_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)

_CONFINED = (
    "--containall",
    "--no-eval",
    "--no-privs",
    "--no-mount=home,cwd,tmp,hostfs,bind-paths",
)


def life(container: Container) -> Life:
    ran = yield exec_step(container)._replace(runs_job=True)
    if ran.status < 0:
        raise machine_fault(f"its container engine was ended by signal {-ran.status}")
    if ran.status != _OWN_FAILURE or not _FATAL.search(ran.stderr):
        return plan.job_status(ran.status)
    # A program may end in just that way too. The same container, without the program, tells which it was.
    if passed(container.engine, (yield exec_step(container._replace(command=[plan.ABSENT_PROGRAM])))):
        if failed := _EXEC_FAILED.search(ran.stderr):
            raise plan.program_not_found(container, failed[1])
        return ran.status
    if plan.is_disk_full(ran) or not passed(container.engine, (yield trial(container.engine))):
        raise machine_fault(f"its container engine failed: {ran.words}")
    raise unavailable(container.image, ran.words)


def exec_step(container: Container) -> Step:
    environment = dict(container.environment)
    home = environment.pop("HOME", plan.TEMPORARY)
    command = [
        *_exec(container.engine, container.network),
        *map(plan.mount_option, container.mounts),
        *(["--nv"] if container.gpus else []),
        f"--pwd={plan.JOB_FOLDER}",
        f"--home={container.work}:{home}",
        *(str(container.image), *container.command),
    ]
    return Step(command, {"APPTAINER_TMPDIR": container.work, **_passed_on(environment)})


def trial(engine: ContainerEngine) -> Step:
    return Step([*_exec(engine, network=False), "--pwd=/", f"{engine['folder']}/empty", plan.ABSENT_PROGRAM])


def passed(engine: ContainerEngine, answer: Answer) -> bool:
    return any(plan.ABSENT_PROGRAM in words for words in _EXEC_FAILED.findall(answer.stderr))


def _exec(engine: ContainerEngine, network: bool) -> list[str]:
    return [*engine["command"], "--silent", "exec", *_CONFINED, *([] if network else ["--net", "--network=none"])]


def _passed_on(environment: dict[str, str]) -> dict[str, str]:
    """Under these names they mean nothing to Apptainer's own process."""
    if around := plan.around_image_path(environment["PATH"]):
        del environment["PATH"]
        environment |= {name: part for name, part in zip(("PREPEND_PATH", "APPEND_PATH"), around, strict=True) if part}
    for name in environment:
        if not _SHELL_NAME.fullmatch(name):
            message = f"Apptainer cannot set the variable {name!r}; use only letters, digits and _ in its name"
            raise JobError(Reason.INPUT_INVALID, message)
    return {f"APPTAINERENV_{name}": value for name, value in environment.items()}
