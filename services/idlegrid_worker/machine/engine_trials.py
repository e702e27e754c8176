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

from idlegrid_worker.portable import is_within
from idlegrid_worker.runner.containers import apptainer, oci
from idlegrid_worker.runner.containers.plan import Answer, Step
from idlegrid_worker.runner.messages import ContainerEngine

assert sys.platform == "linux"

_PATIENCE = 30.0
_DOCKER_SOCKET = "/var/run/docker.sock"

# What an engine needs to find its helpers, its settings and a registry. APPTAINER_BIND, CONTAINER_HOST and their kind
# would change what a job sees.
_INHERITED = {"PATH", "HOME", "USER", "LOGNAME", "DBUS_SESSION_BUS_ADDRESS", "SSL_CERT_FILE", "SSL_CERT_DIR"}
_INHERITED_PREFIXES = ("XDG_", "CONTAINERS_")

# An account without privileges often has only some cgroup controllers, and Podman refuses to start without one.
_CONTROLLER_CHOICES: list[list[str]] = [["pids", "cpu"], ["pids"], []]


class UnusableError(Exception):
    """Its text says why, to the machine's owner."""


def try_engines(
    programs: Mapping[str, str], folder: str, shares: Sequence[str], secrets: Sequence[str]
) -> tuple[dict[str, ContainerEngine], dict[str, str]]:
    """By kind: those that work, and why the others do not."""

    def attempt(kind: str) -> ContainerEngine | str:
        try:
            check_shares(shares, folder, secrets)
            return _TRIALS[kind](_prepare(kind, programs[kind], folder, shares))
        except (UnusableError, OSError) as error:
            return str(error)

    with ThreadPoolExecutor() as pool:
        results = dict(zip(programs, pool.map(attempt, programs), strict=True))
    working = {kind: result for kind, result in results.items() if not isinstance(result, str)}
    return working, {kind: result for kind, result in results.items() if isinstance(result, str)}


def check_shares(shares: Sequence[str], folder: str, secrets: Sequence[str]) -> None:
    """The sandbox hides what is private inside a share. An engine shows it whole."""
    homes = [os.path.realpath(home) for home in (os.path.expanduser("~"), os.environ.get("IDLEGRID_HOME")) if home]
    for share in map(os.path.realpath, shares):
        private = [folder, *map(os.path.realpath, secrets), *(home for home in homes if home != share)]
        if exposed := [path for path in private if is_within(path, [share]) and os.path.exists(path)]:
            raise UnusableError(f"the share {share} holds {exposed[0]}, which a container could then read")


def docker_socket(environment: Mapping[str, str]) -> str:
    """A daemon on another machine would not have the job's folder."""
    if host := environment.get("DOCKER_HOST"):
        if not host.startswith("unix://"):
            raise UnusableError("DOCKER_HOST is not a socket on this machine")
        return host.removeprefix("unix://")
    rootless = f"{environment.get('XDG_RUNTIME_DIR')}/docker.sock"
    return rootless if "XDG_RUNTIME_DIR" in environment and os.path.exists(rootless) else _DOCKER_SOCKET


def described_docker(engine: ContainerEngine, answer: Answer, kernel: str, account: str) -> ContainerEngine:
    """`answer` is the daemon's account of itself. `kernel` is this machine's, and `account` is like 1000:1000."""
    try:
        info = json.loads(answer.stdout)
        errors, its_kernel = info.get("ServerErrors"), info["KernelVersion"]
    except (ValueError, LookupError, AttributeError):
        raise UnusableError(answer.words) from None
    if answer.status or errors:
        raise UnusableError("; ".join(errors) if errors else answer.words)
    if its_kernel != kernel:
        raise UnusableError("it runs containers in a virtual machine, where the worker cannot suspend or measure them")
    abilities = {"pids": "PidsLimit", "cpu": "CPUShares"}
    return {
        **engine,
        "user": "0:0" if "name=rootless" in (info.get("SecurityOptions") or ()) else account,
        "controllers": [controller for controller, ability in abilities.items() if info.get(ability)],
    }


def _prepare(kind: str, program: str, worker_folder: str, shares: Sequence[str]) -> ContainerEngine:
    folder = f"{worker_folder}/containers"
    for name in ("dev", "proc", "sys"):
        os.makedirs(f"{folder}/empty/{name}", exist_ok=True)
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
        shares=list(dict.fromkeys((*map(os.path.realpath, shares), *shares))),
        user=_account() if kind == "apptainer" else "0:0",
        controllers=[],
    )


def _is_inherited(name: str) -> bool:
    return name in _INHERITED or name.startswith(_INHERITED_PREFIXES) or name.lower().endswith("_proxy")


def _account() -> str:
    return f"{os.getuid()}:{os.getgid()}"


def _try_apptainer(engine: ContainerEngine) -> ContainerEngine:
    folder, environment = engine["folder"], engine["environment"]
    for name, text in apptainer.own_files(engine).items():
        Path(name).write_text(text)
    environment |= {"APPTAINER_CONFIGDIR": f"{folder}/apptainer", "APPTAINER_CACHEDIR": f"{folder}/apptainer"}
    environment["APPTAINER_AUTH_FILE"] = f"{folder}/config.json"
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        environment["APPTAINER_UNSQUASH"] = "1"
    if not apptainer.passed(answer := _run(engine, apptainer.trial(engine))):
        raise UnusableError(answer.words)
    return engine


def _try_podman(engine: ContainerEngine) -> ContainerEngine:
    # Its warnings would end up in jobs' logs.
    engine["command"].append("--log-level=error")
    engine["environment"]["REGISTRY_AUTH_FILE"] = f"{engine['folder']}/config.json"
    # Told of no session bus, rootless Podman starts a dbus-daemon that never ends. This is where the usual one is.
    runtime = engine["environment"].get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    engine["environment"].setdefault("DBUS_SESSION_BUS_ADDRESS", f"unix:path={runtime}/bus")
    for engine["controllers"] in _CONTROLLER_CHOICES:
        if oci.passed(engine, answer := _run(engine, oci.trial(engine))):
            return _swept(engine)
    raise UnusableError(answer.words)


def _try_docker(engine: ContainerEngine) -> ContainerEngine:
    socket = docker_socket(os.environ)
    if not (Path(socket).is_socket() and os.access(socket, os.W_OK)):
        raise UnusableError(f"this account has no daemon at {socket}")
    engine["command"].append(f"--host=unix://{socket}")
    return _swept(described_docker(engine, _run(engine, oci.trial(engine)), os.uname().release, _account()))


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
        raise UnusableError(f"it did not answer within {_PATIENCE:.0f} s") from None
    return Answer(process.returncode, stdout, stderr)
