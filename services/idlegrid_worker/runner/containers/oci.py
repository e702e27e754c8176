"""Podman and Docker, whose command lines are nearly the same."""

import json
import re
from collections.abc import Generator, Mapping, Sequence

from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.runner.containers import plan
from idlegrid_worker.runner.containers.images import unavailable
from idlegrid_worker.runner.containers.plan import Answer, Container, Life, Step
from idlegrid_worker.runner.messages import ContainerEngine

_LABEL = "idlegrid.worker"
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# The runner holds the job to its limits, and says why. The kernel stops only forks that outrun the runner. It does not
# limit memory: it would kill just one process, unseen, and the others might carry on or wait for ever.
_PROCESS_MARGIN = 4
_TRIAL_PROCESSES = 64

_LONGEST_LINE = 16_000
_PLAIN_NAME = re.compile(r"\w+", re.ASCII)
_EXEC_FAILED = re.compile(
    r"ERROR \(catatonit:\d+\): failed to exec pid1: (.+)\n|\[FATAL tini \(\d+\)\] exec .+: (.+)\n"
)

_CONFINED = (
    # As process 1, the job would ignore every signal that it does not handle.
    "--init",
    "--read-only",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    # SELinux would let it see its folders only after relabelling them, the owner's shares too.
    "--security-opt=label=disable",
    "--ipc=private",
    "--userns=host",
    "--log-driver=none",
    "--oom-score-adj=1000",
)
_PODMAN_ONLY = (
    "--pid=private",
    "--env-host=false",
    "--http-proxy=false",
    "--image-volume=ignore",
    "--systemd=false",
    "--sdnotify=ignore",
    "--tmpfs=/run:size=16m",
)


def life(container: Container) -> Life:
    engine = container.engine["command"]
    image, defaults = yield from _fetch(container)
    created = yield from _insist(container, create_step(container, image, defaults))
    ran = yield Step(
        [*engine, "start", "--attach", "--interactive", container.name],
        runs_job=True,
        container_id=created.strip() if container.engine["kind"] == "docker" else None,
    )
    if ran.status == 0:
        return 0
    if failed := _EXEC_FAILED.fullmatch(ran.stderr):
        raise plan.program_not_found(container, ran.quote(failed[1] or failed[2]))
    inspected = yield Step([*engine, "container", "inspect", container.name])
    if inspected.status or (state := json.loads(inspected.stdout)[0]["State"])["Running"]:
        raise machine_fault(f"its container engine lost the job: {(inspected if inspected.status else ran).words}")
    if state["StartedAt"].startswith("0001-"):
        raise (yield from _blame(container, ran))
    return plan.job_status(state["ExitCode"])


def create_step(container: Container, image: str, defaults: Mapping[str, str]) -> Step:
    """`defaults` is the image's environment. The job's goes by a file, since any user can read a command line."""
    variables = [f"{name}={value}" for name, value in _environment(container, defaults).items()]
    listing = f"{container.work}/environment"
    command = [
        *container.engine["command"],
        "create",
        f"--name={container.name}",
        *_confinement(container.engine, container.most_processes, container.network),
        *map(plan.mount_option, container.mounts),
        *_gpu_options(container.engine, container.gpus),
        f"--workdir={plan.JOB_FOLDER}",
        f"--env-file={listing}",
        *(f"--env={variable}" for variable in variables if not _fits_in_file(variable)),
        *("--interactive", "--entrypoint=", "--no-healthcheck", "--pull=never"),
        *("--", image, *container.command),
    ]
    return Step(command, files={listing: "".join(f"{each}\n" for each in variables if _fits_in_file(each))})


def trial(engine: ContainerEngine, *, network: bool = False) -> Step:
    if engine["kind"] == "docker":
        return Step([*engine["command"], "info", "--format={{json .}}"])
    options = _confinement(engine, _TRIAL_PROCESSES, network)
    root = f"{engine['folder']}/empty:O"
    return Step([*engine["command"], "run", "--rm", *options, "--rootfs", root, plan.ABSENT_PROGRAM])


def passed(engine: ContainerEngine, answer: Answer) -> bool:
    return answer.status == 0 if engine["kind"] == "docker" else _EXEC_FAILED.search(answer.stderr) is not None


def leftovers(engine: ContainerEngine) -> Step:
    return Step([*engine["command"], "ps", "--all", "--quiet", f"--filter=label={_label(engine)}"])


def removal(engine: ContainerEngine, names: Sequence[str]) -> Step:
    at_once = ["--time=0"] if engine["kind"] == "podman" else []
    return Step([*engine["command"], "rm", "--force", "--volumes", *at_once, *names])


def _fetch(container: Container) -> Generator[Step, Answer, tuple[str, dict[str, str]]]:
    """The image's id and its environment."""
    engine, image = container.engine["command"], container.image
    inspect = [*engine, "image", "inspect", "--"]
    if (found := (yield Step([*inspect, image.target]))).status:
        source = str(image) if container.engine["kind"] == "podman" else image.target
        yield from _insist(container, Step([*engine, "pull", "--quiet", "--", source]))
        found = Answer(0, (yield from _insist(container, Step([*inspect, image.target]))))
    facts = json.loads(found.stdout)[0]
    return facts["Id"], dict(variable.partition("=")[::2] for variable in facts["Config"].get("Env") or ())


def _insist(container: Container, step: Step) -> Generator[Step, Answer, str]:
    if (answer := (yield step)).status:
        raise (yield from _blame(container, answer))
    return answer.stdout


def _blame(container: Container, failure: Answer) -> Generator[Step, Answer, JobError]:
    engine = container.engine
    if plan.is_disk_full(failure) or not passed(engine, (yield trial(engine, network=container.network))):
        return machine_fault(f"its container engine failed: {failure.words}")
    return unavailable(container.image, failure.words)


def _confinement(engine: ContainerEngine, most_processes: int, network: bool) -> list[str]:
    options = [*_CONFINED, *(_PODMAN_ONLY if engine["kind"] == "podman" else ())]
    options += [f"--user={engine['user']}", f"--label={_label(engine)}", *([] if network else ["--network=none"])]
    if "pids" in engine["controllers"]:
        options.append(f"--pids-limit={most_processes * _PROCESS_MARGIN or -1}")
    if "cpu" in engine["controllers"]:
        # In a cgroup of its own, its niceness no longer counts against the owner's programs.
        options.append("--cpu-shares=2")
    return options


def _label(engine: ContainerEngine) -> str:
    return f"{_LABEL}={engine['folder'].encode(errors='surrogateescape').hex()}"


def _environment(container: Container, defaults: Mapping[str, str]) -> dict[str, str]:
    environment = {"HOME": defaults.get("HOME", plan.TEMPORARY), **container.environment}
    if around := plan.around_image_path(environment["PATH"]):
        environment["PATH"] = ":".join(filter(None, (around[0], defaults.get("PATH", _USUAL_PATH), around[1])))
    # NVIDIA's runtime hands out whichever devices this names, be it the image's choice or the job's.
    environment["NVIDIA_VISIBLE_DEVICES"] = ",".join(container.gpus) or "void"
    return environment


def _fits_in_file(variable: str) -> bool:
    name, _, value = variable.partition("=")
    return bool(_PLAIN_NAME.fullmatch(name)) and value.isprintable() and len(variable) < _LONGEST_LINE


def _gpu_options(engine: ContainerEngine, gpus: Sequence[str]) -> list[str]:
    if engine["kind"] == "podman":
        return [f"--device=nvidia.com/gpu={gpu}" for gpu in gpus]
    return [f"--gpus={plan.csv_field('device=' + ','.join(gpus))}"] if gpus else []
