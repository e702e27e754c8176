"""What the agent and a runner say to each other: for each job a Request, perhaps orders and updates, and a Reply."""

import marshal
from typing import Final, Literal, NotRequired, TypedDict

HEADER_BYTES = 4

HAS_OWNER: Final = "IDLEGRID_HAS_OWNER"
"""In a runner's environment, unless the machine is dedicated."""

# The orders. A runner that has no job ignores them.
STOP: Final = "stop"
EVICT: Final = "evict"
"""As STOP, but a job that keeps checkpoints gets time to write one."""

KILL: Final = "kill"
"""After either of those: the job's time to end is up."""

SUSPEND: Final = "suspend"
CONTINUE: Final = "continue"

Cue = tuple[Literal["release"], dict[str, str]] | tuple[Literal["dismiss"], float] | tuple[Literal["beat"]]
"""For ranks: all have come to the barrier, with these values; they are not needed after so long; the agent lives."""

TIMEOUT: Final = "timeout"

# Between a runner and the file system of a mount. Any other last word of the file system's is a fault, for the user.
HURRY: Final = b"hurry"
"""The job is ending, so calls are to fail rather than wait for a client that is away."""

TAKE_TIME: Final = b"take time"
MOUNT_IS_WELL: Final = b"well"

IMAGE_PATH: Final = "$PATH"
"""In the PATH of a job with an image, it stands for the image's own."""

Cached = tuple[str, int, int, int]
"""A file in the cache: its path, and the size, modification time and mode that it should have."""

Output = tuple[str, int, bool]
"""A final path, a size and the run bit. The content is in the spool, named by the output's position in the list."""

Transcript = tuple[str, str, str | None]
"""A stream over all of a job's attempts: its path in a checkpoint, its name, and the cached file with its start."""


class Layout(TypedDict):
    """What a job's folder holds at first, by relative path."""

    folders: list[str]
    files: dict[str, Cached]
    links: dict[str, str]
    watched: list[Cached]
    """Files that the job uses where they are, and that must be as they were."""

    archives: NotRequired[list[tuple[str, Cached]]]
    """Encrypted ones, by name, which the cache cannot hold unpacked. The rest is laid over what is in them."""


class Limits(TypedDict):
    """0 is none."""

    memory: int
    disk: int
    processes: int


class Saving(TypedDict):
    paths: list[str]
    """With none, it is the process image that is saved."""

    every: float
    exit_code: int | None
    at_eviction: bool
    grace: float
    """Between SIGTERM and SIGKILL, at an eviction or a timeout."""

    most_bytes: int
    """Of the files. The next attempt could not hold more within its limit on disk."""

    restored: list[str]
    """The files of the layout that come from a checkpoint."""

    transcripts: list[Transcript]
    image: NotRequired[dict[str, Cached]]
    """The files of the process image to go on from."""


class Saved(TypedDict):
    """A checkpoint, whose files are in `saved_folder`, named by their positions."""

    number: int
    files: list[Output]
    platform: str | None


class Transfer(TypedDict):
    """Of a job whose files pass through a shared folder."""

    outputs: list[str] | None
    """Files and folders. With None, those that are new or changed."""

    whole: bool
    """Changes count at any depth, and so does what is removed."""

    program: str | None
    """A file that does not count as changed."""

    folder_mark: str
    """The name of the output that stands for an empty folder."""

    streams: list[str]
    """Those that go to the spool, however short."""

    joins_streams: bool
    home: str | None
    """For a job whose own HOME is not on this machine."""


class ContainerEngine(TypedDict):
    kind: str
    command: list[str]
    """How its command lines begin."""

    environment: dict[str, str]
    """Of its own process."""

    folder: str
    shares: list[str]
    user: str
    """The ids that stand for the worker's account in a container."""

    controllers: list[str]
    """Which of pids and cpu it can have the kernel limit."""


class Rank(TypedDict):
    number: int
    command: list[str]
    environment: dict[str, str]
    """Beside the request's."""

    stdin: str | None
    streams: dict[str, str]
    """Those that are outputs too, with their paths."""

    decides: bool
    """Its exit status counts."""


class Ranks(TypedDict):
    own: list[Rank]
    counts: list[int]
    """Of each worker's ranks."""

    patience: float
    """They are killed if the agent says nothing for so long, since the others have given them up by then."""


class RankNews(TypedDict):
    rank: int
    waits_with: NotRequired[dict[str, str]]
    """At a barrier, with what it has put since the last."""

    aborted: NotRequired[int]
    status: NotRequired[int]
    unfinalized: NotRequired[bool]


class MountPoint(TypedDict):
    path: str
    writable: bool
    socket: str
    """Where its file system waits for the runner."""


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

    limits: Limits
    module: NotRequired[str]
    """Its root, which the job sees at this same path."""

    wasm: NotRequired[list[str]]
    """Its command is that of `wasm.host`, which has to read these folders."""

    program: NotRequired[str]
    """The job's own, if the command is a wrapper that starts it."""

    repetition: NotRequired[int]
    """In a loop; as in the step's template."""

    network: NotRequired[bool]
    image: NotRequired[str]
    engine: NotRequired[ContainerEngine]
    saving: NotRequired[Saving]
    transfer: NotRequired[Transfer]
    success_code: NotRequired[int]
    ranks: NotRequired[Ranks]
    mounts: NotRequired[list[MountPoint]]
    key: NotRequired[bytes]
    """With it, all that the job has in the cache and the spool is encrypted, but for its module. So are its streams."""


class Update(TypedDict):
    """Of a job that is still running: about every second, and after each checkpoint."""

    seconds: float
    cpu_seconds: float
    memory: int
    disk: int
    saved: NotRequired[Saved]


class Reply(TypedDict, total=False):
    """Without a status or a failure, nothing was started because cached files had changed."""

    status: int
    """The exit code, or the negated number of a signal."""

    interrupted: str
    """STOP, EVICT or TIMEOUT."""

    failure: tuple[str, str]
    """A reason and a message."""

    usage: tuple[float, float, int]
    """Seconds, CPU seconds and peak memory."""

    peak_disk: int
    suspended_seconds: float
    saved: Saved
    """The latest."""

    started_over: bool
    """The checkpoint that it was given could not be used."""

    notes: list[str]
    update: Update
    """If this is there, nothing else is, and the real reply is yet to come."""

    news: RankNews
    """Likewise."""

    stdout: bytes | int
    """The bytes, or the size of the file of this name in the spool."""

    stderr: bytes | int
    outputs: list[Output]
    removed: list[str]
    output_fault: tuple[str, str]
    """As `failure`, but it counts only if the job has not failed otherwise."""

    unmatched: dict[str, str]
    """Of ranks: the outputs that are not here, each with the message for when no other worker has it either."""

    result: bytes
    changed: list[str]
    """Cached files that are no longer as they were."""

    spent: bool
    """The runner could not tidy up, or has grown, and should be replaced."""


def saved_folder(spool: str, number: int) -> str:
    return f"{spool}/saved-{number}"


def pack(message: Request | Reply | Cue | str) -> bytes:
    body = marshal.dumps(message)  # type: ignore[arg-type]
    return len(body).to_bytes(HEADER_BYTES) + body
