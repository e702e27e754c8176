"""What a container is given of the host. The runner is outside it, so nothing that a job left is trusted."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence

from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError
from idlegrid_worker.portable import is_within
from idlegrid_worker.runner.containers.images import locate, parse_image
from idlegrid_worker.runner.containers.plan import JOB_FOLDER, TEMPORARY, Container, Mount
from idlegrid_worker.runner.messages import Request

_GPU = re.compile(r"(?:GPU|MIG)-[\w/-]+", re.ASCII)
_ESCAPED = re.compile(rb"\\([0-7]{3})")


def lay_out(request: Request, folder: str, command: Sequence[str], environment: Mapping[str, str]) -> Container:
    """`folder` is the job's. Raises JobError, or OSError if the machine is at fault."""
    engine, scratch = request["engine"], os.path.dirname(folder)
    if any("\0" in text for text in (*command, *environment, *environment.values())):
        raise JobError(Reason.INPUT_INVALID, "no program can be given a command or environment with a NUL in it")
    temporary, work = f"{scratch}/tmp", f"{scratch}/engine"
    os.makedirs(work, 0o700, exist_ok=True)
    mounts = [Mount(folder, JOB_FOLDER, True), Mount(temporary, TEMPORARY, True), Mount(temporary, "/var/tmp", True)]
    with open("/proc/self/mounts", "rb") as table:
        mounts += share_mounts(engine["shares"], table)
    if "module" in request:
        mounts.append(Mount(request["module"], request["module"]))
    inside = {folder: JOB_FOLDER, temporary: TEMPORARY}
    return Container(
        engine=engine,
        name=f"idlegrid-{os.urandom(8).hex()}",
        image=locate(parse_image(request["image"]), folder, engine["shares"]),
        command=command,
        environment={name: inside.get(value, value) for name, value in environment.items()},
        mounts=mounts,
        network=request.get("network", False),
        gpus=list(filter(_GPU.fullmatch, environment.get("CUDA_VISIBLE_DEVICES", "").split(","))),
        most_processes=request["limits"]["processes"],
        work=work,
    )


def share_mounts(shares: Sequence[str], table: Iterable[bytes]) -> list[Mount]:
    """`shares` has their real paths and those that were typed. A link counts only while it leads to one of them."""
    sources = [path for path in with_mounts_below(shares, table) if os.path.exists(path)]
    mounts = [Mount(path, path) for path in sources if os.path.realpath(path) == path]
    for typed in shares:
        real = os.path.realpath(typed)
        if real != typed and real in shares and not is_within(typed, [each for each in shares if each != typed]):
            mounts += [Mount(path, typed + path.removeprefix(real)) for path in sources if is_within(path, [real])]
    return mounts


def with_mounts_below(shares: Sequence[str], table: Iterable[bytes]) -> list[str]:
    """An engine makes only the top of a share read-only, and not a disk that is mounted inside it."""
    places = (_ESCAPED.sub(lambda code: bytes([int(code[1], 8)]), line.split(b" ")[1]) for line in table)
    return sorted({*shares, *(place for place in map(os.fsdecode, places) if is_within(place, shares))})


def check_stdin(path: str, folder: str) -> None:
    """Before a checkpoint's restart, the job may have put a link in its place."""
    if path != os.devnull and not (is_within(os.path.realpath(path), [folder]) and os.path.isfile(path)):
        raise JobError(Reason.INPUT_MISSING, f"standard input {path!r} is not a file in the job's folder")


def mend_links(folder: str) -> None:
    """A link to /job/x would lead nowhere on the host, where outputs are collected."""
    pending = [folder]
    while pending:
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(parent := pending.pop())):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif entry.is_symlink() and is_within(target := os.readlink(entry), [JOB_FOLDER]):
                    os.unlink(entry)
                    os.symlink(os.path.relpath(folder + target.removeprefix(JOB_FOLDER), parent), entry)
