"""What the agent and a runner say to each other: one Request, perhaps STOP, and one Reply for each job."""

import marshal
from typing import Final, TypedDict

HEADER_BYTES = 4

STOP: Final = "stop"
"""Ends the running job. A runner that has none ignores it."""

TIMEOUT: Final = "timeout"

Cached = tuple[str, int, int, int]
"""A file in the cache: its path, and the size, modification time and mode that it should have."""

Output = tuple[str, int, bool]
"""A final path, a size and the run bit. The content is in the spool, named by the output's position in the list."""


class Layout(TypedDict):
    """What a job's folder holds at first, by relative path."""

    folders: list[str]
    files: dict[str, Cached]
    links: dict[str, str]
    watched: list[Cached]
    """Files that the job uses where they are, and that must be as they were."""


class Request(TypedDict):
    command: list[str]
    environment: dict[str, str]
    stdin: str | None
    required: list[str]
    """Paths or globs that must be in the folder for the job to start."""

    timeout: float | None
    layout: Layout | None
    copy_inputs: bool
    outputs: list[tuple[str, str]]
    """Pairs of a glob and a prefix."""

    spool: str
    """A folder, made only if it is needed, for what must outlive the job's own."""


class Reply(TypedDict, total=False):
    """Without a status or a failure, nothing was started because cached files had changed."""

    status: int
    """The exit code, or the negated number of a signal."""

    interrupted: str
    """STOP or TIMEOUT."""

    failure: tuple[str, str]
    """A reason and a message."""

    usage: tuple[float, float, int]
    """Seconds, CPU seconds and peak memory."""

    stdout: bytes | int
    """The bytes, or the size of the file of this name in the spool."""

    stderr: bytes | int
    outputs: list[Output]
    result: bytes
    changed: list[str]
    """Cached files that are no longer as they were."""

    spent: bool
    """The runner could not tidy up, or has grown, and should be replaced."""


def pack(message: Request | Reply | str) -> bytes:
    body = marshal.dumps(message)  # type: ignore[arg-type]
    return len(body).to_bytes(HEADER_BYTES) + body
