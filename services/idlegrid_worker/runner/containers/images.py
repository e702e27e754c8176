"""What an image's name may mean. It is a stranger's text, so only what is recognised reaches an engine."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.runner.messages import ContainerEngine

_REFERENCE = re.compile(r"[A-Za-z0-9][A-Za-z0-9._/:@-]*")
_REMOTE = ("docker://", "oras://", "library://")
_ON_DISK = ("docker-archive:", "oci-archive:", "oci:", "dir:")

# In order of preference. Podman also filters system calls, and has the kernel limit memory.
_ENGINES_BY_TRANSPORT = {
    "": ("apptainer",),
    "docker://": ("podman", "apptainer", "docker"),
    "oras://": ("apptainer",),
    "library://": ("apptainer",),
    "docker-archive:": ("apptainer", "podman"),
    "oci-archive:": ("apptainer", "podman"),
    "oci:": ("apptainer", "podman"),
    "dir:": ("podman",),
}

# Engines know these too. They reach other stores of the machine, or files by rules of their own.
_REFUSED = ("docker-daemon:", "containers-storage:", "ostree:", "tarball:", "sif:", "atomic:", "buildkit:")


class Image(NamedTuple):
    transport: str
    """With its punctuation. A .sif or a folder has none."""

    target: str

    @property
    def is_on_disk(self) -> bool:
        return self.transport not in _REMOTE

    def __str__(self) -> str:
        return self.transport + self.target


def parse_image(name: str) -> Image:
    """Raises JobError."""
    transport = next((each for each in _REMOTE + _ON_DISK if name.startswith(each)), "")
    target = name.removeprefix(transport)
    if "://" in target or target.startswith(_REFUSED + _ON_DISK):
        raise unavailable(name, "workers take images only from a registry, the job's folder or a shared folder")
    if transport in _ON_DISK or (not transport and (name.startswith(("/", "./")) or name.endswith(".sif"))):
        if not target or "\0" in target:
            raise unavailable(name, "it names no file")
        return Image(transport, target)
    if not _REFERENCE.fullmatch(target):
        raise unavailable(name, "that is not an image's name; write one such as python:3.12, or a .sif file's path")
    return Image(transport, target) if transport in _REMOTE[1:] else Image("docker://", _qualified(target))


def engine_for(image: Image, engines: Mapping[str, ContainerEngine]) -> ContainerEngine:
    """Raises JobError."""
    if not engines:
        raise machine_fault("it has no container engine")
    kinds = _ENGINES_BY_TRANSPORT[image.transport]
    if engine := next((engines[kind] for kind in kinds if kind in engines), None):
        return engine
    needed = kinds[0].title()
    raise unavailable(image, f"it needs {needed}, which this worker lacks; add Has{needed} to the job's requirements")


def locate(image: Image, folder: str, engine: ContainerEngine) -> Image:
    """With a real path, which lies in the job's folder or in a share. Raises JobError."""
    if not image.is_on_disk:
        return image
    path = os.path.realpath(os.path.join(folder, image.target))
    if not is_within(path, (folder, *map(os.path.realpath, engine["shares"]))):
        raise unavailable(image, "it is not in the job's folder or in one that the worker shares; send it as an input")
    # It would be stored under the name that it gives itself, and so could replace an image that other users run.
    if engine["kind"] == "podman" and is_within(path, [folder]):
        raise unavailable(image, "Podman takes an archive only from a shared folder; use a registry, or a .sif file")
    # An engine would stop reading there, and so open another path than this one.
    if ":" in path:
        raise unavailable(image, "its path has a colon")
    if not os.path.exists(path):
        raise unavailable(image, "there is no such file; send it as an input")
    return image._replace(target=path)


def is_within(path: str, roots: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{root.rstrip('/')}/") for root in roots)


def unavailable(image: Image | str, cause: str) -> JobError:
    return JobError(Reason.IMAGE_UNAVAILABLE, f"the image {str(image)!r} cannot be used: {cause}")


def _qualified(reference: str) -> str:
    """By Docker's rule. Podman would take a short name for any stored image that ends in it, whoever fetched that."""
    first, slash, _ = reference.partition("/")
    if slash and ("." in first or ":" in first or first == "localhost"):
        return reference
    return f"docker.io/{reference}" if slash else f"docker.io/library/{reference}"
