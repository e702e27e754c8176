"""What an image's name may mean. It is a stranger's text, so only what is recognised reaches an engine."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.portable import is_within
from idlegrid_worker.runner.messages import ContainerEngine

_REFERENCE = re.compile(r"[A-Za-z0-9][A-Za-z0-9._/:@-]*")

# In order of preference. Podman shares layers between images, and need not convert them.
_ENGINES_BY_TRANSPORT = {"docker://": ("podman", "apptainer", "docker"), "oras://": ("apptainer",), "": ("apptainer",)}

# Engines know these too. They reach other stores of the machine, or files by rules of their own.
_OTHER_TRANSPORT = re.compile(
    r".*://|(docker-archive|docker-daemon|oci-archive|oci|dir|containers-storage|ostree|tarball|sif|atomic|buildkit):"
)


class Image(NamedTuple):
    transport: str
    """With its punctuation. A .sif or a folder has none."""

    target: str

    def __str__(self) -> str:
        return self.transport + self.target


def parse_image(name: str) -> Image:
    """Raises JobError."""
    transport = next(each for each in _ENGINES_BY_TRANSPORT if name.startswith(each))
    target = name.removeprefix(transport)
    if _OTHER_TRANSPORT.match(target):
        raise unavailable(name, "workers take only a registry's image, a .sif file or a folder")
    if not transport and (name.startswith(("/", "./")) or name.endswith(".sif")) and "\0" not in name:
        return Image(transport, target)
    if not _REFERENCE.fullmatch(target):
        raise unavailable(name, "that is not an image's name; write one such as python:3.12, or a .sif file's path")
    return Image(transport, target) if transport == "oras://" else Image("docker://", _qualified(target))


def engine_for(image: Image, engines: Mapping[str, ContainerEngine]) -> ContainerEngine:
    """Raises JobError, though the scheduler sends no job to a worker without the engine that it needs."""
    for kind in _ENGINES_BY_TRANSPORT[image.transport]:
        if kind in engines:
            return engines[kind]
    raise machine_fault(f"it has no container engine that can run {str(image)!r}")


def locate(image: Image, folder: str, shares: Iterable[str]) -> Image:
    """With a real path, which lies in the job's folder or in a share. Raises JobError."""
    if image.transport:
        return image
    path = os.path.realpath(os.path.join(folder, image.target))
    if not is_within(path, (folder, *shares)):
        raise unavailable(image, "it is not in the job's folder or in one that the worker shares; send it as an input")
    # An engine would stop reading there, and so open another path than this one.
    if ":" in path:
        raise unavailable(image, "its path has a colon")
    if not (os.path.isfile(path) or os.path.isdir(path)):
        raise unavailable(image, "there is no such file; send it as an input")
    return image._replace(target=path)


def unavailable(image: Image | str, cause: str) -> JobError:
    return JobError(Reason.IMAGE_UNAVAILABLE, f"the image {str(image)!r} cannot be used: {cause}")


def _qualified(reference: str) -> str:
    """By Docker's rule. Podman would take a short name for any stored image that ends in it, whoever fetched that."""
    first, slash, _ = reference.partition("/")
    if slash and ("." in first or ":" in first or first == "localhost"):
        return reference
    return f"docker.io/{reference}" if slash else f"docker.io/library/{reference}"
