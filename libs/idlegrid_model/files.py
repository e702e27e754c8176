"""Files as the grid knows them: by the SHA-256 of their content."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.limits import MAX_HASHES_PER_REQUEST
from idlegrid_model.paths import clean_path, parents

Sha256 = Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)]
StreamName = Literal["stdout", "stderr"]

UPLOAD_OFFSET = "Upload-Offset"
"""On a PUT, where the body belongs in the file or log. On an answer, how many bytes the warehouse has."""

UPLOAD_LENGTH = "Upload-Length"
"""On a PUT of a file, the size of the whole file."""

OWN_COPY_ONLY = "Idlegrid-Own-Copy"
"""On a GET, that the warehouse must not turn to another for a file that it lacks."""

DAMAGED = "has been changed or damaged in the warehouse"
"""In the answer 404 to a GET, that its bytes no longer have its hash."""


class File(Struct, frozen=True, gc=False):
    """Content in a warehouse, and its place in a job's folder."""

    path: str
    sha256: Sha256
    size: Annotated[int, Meta(ge=0, lt=2**62)]
    executable: bool = False


class Stream(Struct, frozen=True, gc=False):
    """What an attempt wrote to standard output or error: the bytes if they are few, or else a file's hash."""

    size: int = 0
    data: bytes = b""
    sha256: Sha256 | None = None


class Hashes(Struct, forbid_unknown_fields=True):
    hashes: Annotated[list[Sha256], Meta(max_length=MAX_HASHES_PER_REQUEST)]


class SignedUrls(Struct):
    """An expiring URL for each hash."""

    urls: dict[str, str]
    mirrors: Annotated[dict[str, list[str]], Meta(description="At other warehouses, to try if the first fails")] = {}


def log_name(application: int | str, job: int, attempt: int, stream: StreamName) -> str:
    """The name under which a warehouse keeps a running attempt's stream."""
    return f"{application}-{job}-{attempt}.{stream}"


def listing_bytes(files: Iterable[File]) -> int:
    """About how long the files are as JSON."""
    return sum(len(file.path) + 130 for file in files)


def laid_over(below: list[File], above: list[File]) -> list[File]:
    """By path. If either list is empty it is the other one itself, which many steps may then share."""
    if not (below and above):
        return below or above
    paths = {file.path for file in above}
    return sorted([*(file for file in below if file.path not in paths), *above], key=lambda file: file.path)


def check_paths(files: Iterable[File]) -> None:
    for file in files:
        if clean_path(file.path) != file.path:
            raise InvalidError(f"write the path {file.path!r} as {clean_path(file.path)!r}")


def merge_files(files: Iterable[File]) -> list[File]:
    """The files as one folder would hold them. Raises if two different ones claim a path."""
    by_path: dict[str, File] = {}
    for file in files:
        if by_path.setdefault(file.path, file).sha256 != file.sha256:
            raise ConflictError(f"two different files have the path {file.path!r}")
    for path in by_path:
        for folder in parents(path):
            if folder in by_path:
                raise ConflictError(f"{folder!r} is both a file and the folder of {path!r}")
    return list(by_path.values())
