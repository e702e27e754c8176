"""Finds out whether an installed container engine works for this account, and what it can do."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from idlegrid_worker.runner.containers import apptainer, oci
from idlegrid_worker.runner.containers.images import is_within
from idlegrid_worker.runner.containers.plan import Answer, Step
from idlegrid_worker.runner.messages import ContainerEngine

assert sys.platform == "linux"

_PATIENCE = 20.0
_DOCKER_SOCKET = "/var/run/docker.sock"

# What an engine needs to find its helpers, its settings and a registry. APPTAINER_BIND, CONTAINER_HOST and their kind
# would change what a job sees.
_INHERITED = {"PATH", "HOME", "USER", "LOGNAME", "DBUS_SESSION_BUS_ADDRESS", "SSL_CERT_FILE", "SSL_CERT_DIR"}
_INHERITED_PREFIXES = ("XDG_", "CONTAINERS_")

# An account without privileges often has only some cgroup controllers, and Podman refuses to start without one.
_CONTROLLER_CHOICES = (["memory", "pids", "cpu"], ["memory", "pids"], [])


class _UnusableError(Exception):
    pass


def try_engines(
    programs: Mapping[str, str], folder: str, shares: Sequence[str]
) -> tuple[dict[str, ContainerEngine], dict[str, str]]:
    """By kind: those that work, and why the others do not. Docker is asked only if none without a daemon works."""
    working: dict[str, ContainerEngine] = {}
    failures: dict[str, str] = {}

    def attempt(kind: str) -> None:
        try:
            working[kind] = _TRIALS[kind](_prepare(kind, programs[kind], folder, shares))
        except (_UnusableError, OSError) as error:
            failures[kind] = str(error)

    with ThreadPoolExecutor() as pool:
        list(pool.map(attempt, programs.keys() - {"docker"}))
    if "docker" in programs and not working:
        attempt("docker")
    return dict(sorted(working.items())), failures


def docker_socket(environment: Mapping[str, str]) -> str:
    """A daemon on another machine would not have the job's folder."""
    if host := environment.get("DOCKER_HOST"):
        if not host.startswith("unix://"):
            raise _UnusableError("DOCKER_HOST is not a socket on this machine")
        return host.removeprefix("unix://")
    rootless = f"{environment.get('XDG_RUNTIME_DIR')}/docker.sock"
    return rootless if "XDG_RUNTIME_DIR" in environment and os.path.exists(rootless) else _DOCKER_SOCKET


def _prepare(kind: str, program: str, worker_folder: str, shares: Sequence[str]) -> ContainerEngine:
    if exposed := [share for share in shares if is_within(worker_folder, [os.path.realpath(share)])]:
        raise _UnusableError(f"the share {exposed[0]} holds the worker's folder, which a container could then read")
    folder = f"{worker_folder}/containers"
    os.makedirs(f"{folder}/empty", exist_ok=True)
    # Jobs are strangers', so the account's own registry logins are not used.
    with contextlib.suppress(FileExistsError), open(f"{folder}/config.json", "x") as logins:
        logins.write("{}")
    environment = {name: value for name, value in os.environ.items() if _is_inherited(name)}
    environment |= {"PATH": os.environ.get("PATH", os.defpath), "DOCKER_CONFIG": folder}
    return ContainerEngine(
        kind=kind,
        command=[os.path.abspath(program)],
        environment=environment,
        folder=folder,
        shares=list(map(os.path.abspath, shares)),
        user="0:0",
        controllers=[],
    )


def _is_inherited(name: str) -> bool:
    return name in _INHERITED or name.startswith(_INHERITED_PREFIXES) or name.lower().endswith("_proxy")


def _try_apptainer(engine: ContainerEngine) -> ContainerEngine:
    folder = engine["folder"]
    engine["environment"] |= {"APPTAINER_CONFIGDIR": f"{folder}/apptainer", "APPTAINER_CACHEDIR": f"{folder}/apptainer"}
    engine["environment"]["APPTAINER_AUTH_FILE"] = f"{folder}/config.json"
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        engine["environment"]["APPTAINER_UNSQUASH"] = "1"
    if not apptainer.passed(engine, answer := _run(engine, apptainer.trial(engine))):
        raise _UnusableError(answer.words)
    return engine


def _try_podman(engine: ContainerEngine) -> ContainerEngine:
    engine["environment"]["REGISTRY_AUTH_FILE"] = f"{engine['folder']}/config.json"
    for engine["controllers"] in _CONTROLLER_CHOICES:
        if oci.passed(engine, answer := _run(engine, oci.trial(engine))):
            return _swept(engine)
    raise _UnusableError(answer.words)


def _try_docker(engine: ContainerEngine) -> ContainerEngine:
    socket = docker_socket(os.environ)
    if not (Path(socket).is_socket() and os.access(socket, os.W_OK)):
        raise _UnusableError(f"this account has no daemon at {socket}")
    engine["command"].append(f"--host=unix://{socket}")
    answer = _run(engine, oci.trial(engine))
    try:
        info = json.loads(answer.stdout)
        errors, kernel = info.get("ServerErrors"), info["KernelVersion"]
    except (ValueError, LookupError, AttributeError):
        raise _UnusableError(answer.words) from None
    if answer.status or errors:
        raise _UnusableError("; ".join(errors) if errors else answer.words)
    if kernel != os.uname().release:
        raise _UnusableError("it runs containers in a virtual machine, where the worker cannot suspend or measure them")
    if "name=rootless" not in (info.get("SecurityOptions") or ()):
        engine["user"] = f"{os.getuid()}:{os.getgid()}"
    abilities = {"memory": "MemoryLimit", "pids": "PidsLimit", "cpu": "CPUShares"}
    engine["controllers"] = [controller for controller, ability in abilities.items() if info.get(ability)]
    return _swept(engine)


_TRIALS = {"apptainer": _try_apptainer, "podman": _try_podman, "docker": _try_docker}


def _swept(engine: ContainerEngine) -> ContainerEngine:
    """Of the containers that an earlier worker in this folder could not remove."""
    if names := _run(engine, oci.leftovers(engine)).stdout.split():
        _run(engine, oci.removal(engine, names))
    return engine


def _run(engine: ContainerEngine, step: Step) -> Answer:
    process = subprocess.Popen(
        step.command,
        env=engine["environment"],
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    )
    try:
        stdout, stderr = process.communicate(timeout=_PATIENCE)
    except subprocess.TimeoutExpired:
        with contextlib.suppress(ProcessLookupError), process:
            os.killpg(process.pid, signal.SIGKILL)
        raise _UnusableError(f"it did not answer within {_PATIENCE:.0f} s") from None
    return Answer(process.returncode, stdout, stderr)
