"""How jobs and workers name the files that are worth sending a job to."""

import heapq
from collections.abc import Iterable

from msgspec import Struct

from idlegrid_model.files import File
from idlegrid_model.limits import KIB

LARGE_FILE_BYTES = 256 * KIB
MAX_FILES_TOLD = 256
"""A worker tells of this many of its large files."""

_FILES_OF_A_JOB = 8

LargeFiles = tuple[tuple[int, int], ...]
"""The key and size of a job's largest files."""


class Lot(Struct, array_like=True):
    """Queued jobs of one shape that need the same large files."""

    files: LargeFiles
    count: int


def file_key(sha256: str) -> int:
    """Short, since a collision costs only a download."""
    return int(sha256[:12], 16)


def large_files(files: Iterable[File], besides: LargeFiles = ()) -> LargeFiles:
    large = {(file_key(file.sha256), file.size) for file in files if file.size >= LARGE_FILE_BYTES}
    return tuple(heapq.nlargest(_FILES_OF_A_JOB, large.union(besides), key=lambda file: (file[1], file[0])))
