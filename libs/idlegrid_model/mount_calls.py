"""What a worker asks of the client that serves a mounted folder, in the binary frames of WebSockets at a warehouse.

    client, first       its mark, which is new each time that it begins to serve
    warehouse, first    that mark, to each worker
    worker              a call's id, the mark of the first client that it was sent to, the caller, and a Call
    client              that id, and an Answer

Between the warehouse and the client, each frame after the first begins with a number that stands for the worker.
Calls and answers are MessagePack. A call names its file by its path, so a client keeps nothing open between calls.
"""

import struct
from typing import Annotated

from msgspec import Meta, Raw, Struct

from idlegrid_model.limits import KIB, MIB

MARK_BYTES = 8
CALL_ID_BYTES = 16
WORKER_NUMBER_BYTES = 8

CALLER = struct.Struct(">QQQ")
"""An application, a job's number and an attempt."""

MAX_READ = 256 * KIB
MAX_WRITE = MIB
MAX_FRAME = MAX_WRITE + 64 * KIB
NAMES_PER_PAGE = 1000

WINDOW = 16
"""The calls that one worker may have unanswered."""

HEARTBEAT = 10.0
"""A warehouse pings after so much silence, and hangs up after half as long again."""

NOBODY_SERVES = 409

Name = Annotated[bytes, Meta(max_length=4096)]
"""A path from the folder, with slashes; empty for the folder itself."""

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Nanoseconds = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class Status(Struct, array_like=True, frozen=True):
    mode: int
    size: int
    inode: int
    links: int
    blocks: int
    modified: int
    changed: int


class Page(Struct, array_like=True):
    entries: list[tuple[bytes, Status]]
    last: bytes | None
    """If there are more, they come after this name."""


class Space(Struct, array_like=True):
    total: int
    free: int


class Answer(Struct, array_like=True):
    error: str
    """A name such as ENOENT, since the numbers differ between systems; empty if there was none."""

    value: Raw


class _Call(Struct, tag=True, array_like=True, frozen=True):
    path: Name


class Stat(_Call, frozen=True):
    """Gives a Status. Links are never followed, here or in any other call."""


class List(_Call, frozen=True):
    """Gives a Page."""

    after: Name = b""


class ReadLink(_Call, frozen=True):
    """Gives a relative path."""


class Open(_Call, frozen=True):
    """Gives the Status, if the file can be opened."""

    writes: bool = False


class Read(_Call, frozen=True):
    """Gives bytes, which are fewer only at the file's end."""

    inode: Count
    offset: Count
    size: Annotated[int, Meta(ge=0, le=MAX_READ)]


class Measure(_Call, frozen=True):
    """Gives the Space of the folder's disk."""


class Change(_Call, frozen=True):
    """Only for a writable mount. It takes effect once, however often it is sent."""


class Create(Change, frozen=True):
    """Gives a Status."""

    mode: Count
    exclusive: bool


class Write(Change, frozen=True):
    inode: Count
    offset: Count | None
    """None for at its end."""

    data: bytes


class Truncate(Change, frozen=True):
    size: Count
    inode: Count | None = None
    """If the job has it open."""


class Sync(Change, frozen=True):
    pass


class MakeFolder(Change, frozen=True):
    mode: Count


class Remove(Change, frozen=True):
    is_folder: bool


class Rename(Change, frozen=True):
    to: Name


class HardLink(Change, frozen=True):
    to: Name


class SymbolicLink(Change, frozen=True):
    target: Name


class SetMode(Change, frozen=True):
    mode: Count


class SetTimes(Change, frozen=True):
    """None leaves one as it is."""

    accessed: Nanoseconds | None
    modified: Nanoseconds | None


Question = Stat | List | ReadLink | Open | Read | Measure
Edit = Create | Write | Truncate | Sync | MakeFolder | Remove | Rename | HardLink | SymbolicLink | SetMode | SetTimes
Call = Question | Edit
