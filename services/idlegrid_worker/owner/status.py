"""What `worker status` shows. Other accounts may read it, so it holds no secret and nothing of a job's contents."""

from msgspec import Struct

from idlegrid_model.states import WorkerState


class JobStatus(Struct):
    id: str
    owner: str
    state: str
    cpus: int
    seconds: float
    """That it has run."""


class ProbeStatus(Struct):
    name: str
    state: str
    """`works`, `fails`, `absent` if it has nothing to look at, or `off` if the policy has no need of it."""

    detail: str = ""


class Setup(Struct):
    """What does not change while a worker runs."""

    name: str
    url: str
    cpus: int
    memory: int
    policy: str
    sandbox: str
    sandbox_summary: str
    containers: str
    needs: tuple[bool, bool, bool]
    idle_probes: tuple[str, ...]
    displays: tuple[str, ...]


class Status(Struct, kw_only=True):
    folder: str
    state: WorkerState
    message: str
    running: bool = False
    paused: bool = False
    connected: bool = False
    pid: int | None = None
    wait: float | None = None
    """Seconds until what `message` tells of is over, if nobody disturbs the machine."""

    evict_in: float | None = None
    keyboard_idle: float | None = None
    jobs: list[JobStatus] = []
    port: int | None = None
    """The one that is open to other workers."""

    role: str | None = None
    """Its part in a tree of masters."""

    probes: list[ProbeStatus] = []
    setup: Setup | None = None
