"""Apptainer, which fetches, starts and removes a container in one command."""

import re
import signal

from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.runner.containers import filtered, plan
from idlegrid_worker.runner.containers.images import unavailable
from idlegrid_worker.runner.containers.plan import Answer, Container, Life, Mount, Step
from idlegrid_worker.runner.messages import ContainerEngine

_OWN_FAILURE = 255
# Its init passes signals on. One that comes just after the job has ended takes the place of the job's status.
_CONTINUED_TOO_LATE = 128 + signal.SIGCONT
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

_SETTINGS = """
# It would read the image's /etc/passwd and /etc/group from outside, where a link may lead to the owner's files.
config passwd = no
config group = no
# It would use every CPU to convert an image.
mksquashfs procs = 1
"""
_USER = "job"


def own_files(engine: ContainerEngine) -> dict[str, str]:
    """By path. They are to be there before any command runs."""
    user, _, group = engine["user"].partition(":")
    files = {
        "apptainer.conf": _SETTINGS,
        "passwd": f"{_USER}:x:{user}:{group}::{plan.TEMPORARY}:/bin/sh\n",
        "group": f"{_USER}:x:{group}:\n",
    }
    return {f"{engine['folder']}/{name}": text for name, text in files.items()}


def life(container: Container) -> Life:
    ran = yield exec_step(container)._replace(runs_job=True, can_be_stopped=True)
    if ran.status < 0:
        raise machine_fault(f"its container engine was ended by signal {-ran.status}")
    if ran.status == _CONTINUED_TOO_LATE and ran.seen_status is not None:
        return plan.job_status(ran.seen_status)
    if ran.status == _CONTINUED_TOO_LATE and ran.was_stopped:
        raise machine_fault("its container engine lost the job's exit status")
    if ran.status != _OWN_FAILURE or not _FATAL.search(ran.stderr):
        return plan.job_status(ran.status)
    # A program may end in just that way too. The same container, without the program, tells which it was.
    if passed((yield exec_step(container._replace(command=[plan.ABSENT_PROGRAM])))):
        if failed := _EXEC_FAILED.search(ran.stderr):
            raise plan.program_not_found(container, ran.quote(failed[1]))
        return ran.status
    if plan.is_disk_full(ran) or not passed((yield trial(container.engine))):
        raise machine_fault(f"its container engine failed: {ran.words}")
    raise unavailable(container.image, ran.words)


def exec_step(container: Container) -> Step:
    environment = dict(container.environment)
    home = environment.pop("HOME", plan.TEMPORARY)
    accounts = [Mount(f"{container.engine['folder']}/{name}", f"/etc/{name}") for name in ("passwd", "group")]
    command = [
        *_exec(container.engine, container.network),
        *map(plan.mount_option, (*accounts, *container.mounts)),
        *(["--nv"] if container.gpus else []),
        f"--pwd={plan.JOB_FOLDER}",
        f"--home={container.work}:{home}",
        *(str(container.image), *container.command),
    ]
    return Step(command, {"APPTAINER_TMPDIR": container.work, **_passed_on(environment)})


def trial(engine: ContainerEngine) -> Step:
    return Step([*_exec(engine, network=False), "--pwd=/", f"{engine['folder']}/empty", plan.ABSENT_PROGRAM])


def passed(answer: Answer) -> bool:
    return any(plan.ABSENT_PROGRAM in words for words in _EXEC_FAILED.findall(answer.stderr))


def _exec(engine: ContainerEngine, network: bool) -> list[str]:
    return [
        *(*filtered.prefix(), *engine["command"], "--silent", f"--config={engine['folder']}/apptainer.conf"),
        *("exec", *_CONFINED, *([] if network else ["--net", "--network=none"])),
    ]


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
