"""What the REST API answers, and `--json` prints."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, json

from idlegrid_model.files import File, Stream, StreamName, listing_bytes
from idlegrid_model.predictions import Prediction
from idlegrid_model.promotions import PromotionStatus
from idlegrid_model.service_levels import ServiceLevel
from idlegrid_model.sharing import Audience
from idlegrid_model.states import ApplicationState, EventKind, JobState, Outcome, Reason, Verdict, WorkerState


class Attestation(Struct, frozen=True):
    """A worker's signature on the result of a signed job."""

    given: Annotated[str, Meta(max_length=64, description="A digest of all that the job was given")]
    machine: Annotated[str, Meta(max_length=64)] = ""
    signature: Annotated[bytes, Meta(max_length=64)] = b""


RanOn = Annotated[str, Meta(max_length=200, description="The machine, if `worker` is a flock or a promoted worker")]


class Result(Struct, kw_only=True):
    """How an attempt ended, and what it left."""

    outcome: Outcome | None = None
    exit_code: int | None = None
    signal: int | None = None
    reason: Reason | None = None
    message: str | None = None
    seconds: Annotated[float, Meta(ge=0, le=1e9)] = 0.0
    cpu_seconds: float = 0.0
    peak_memory: int = 0
    peak_disk: Annotated[int, Meta(description="Bytes, or 0 if it was not measured")] = 0
    suspended_seconds: Annotated[float, Meta(ge=0, le=1e9, description="These are not part of `seconds`")] = 0.0
    resumed_from: Annotated[int, Meta(description="The attempt whose checkpoint it started with")] | None = None
    notes: Annotated[list[str], Meta(max_length=20, description="Such as why a checkpoint was not taken")] = []
    stdout: Annotated[Stream | None, Meta(description="Null if the worker has not reported it: see the live log")] = (
        None
    )
    stderr: Stream | None = None
    outputs: list[File] = []
    removed: Annotated[list[str], Meta(description="What a job with the whole shared folder deleted there")] = []
    result: Annotated[dict[str, Any], Meta(description="The job's result.json")] | None = None
    attestation: Attestation | None = None
    ran_on: RanOn | None = None

    def approximate_bytes(self) -> int:
        """As JSON."""
        inline = sum(len(stream.data) for stream in (self.stdout, self.stderr) if stream)
        result = len(json.encode(self.result)) if self.result else 0
        return (
            (550 if self.attestation else 300)
            + len(self.message or "")
            + len(self.ran_on or "")
            + sum(map(len, self.notes))
            + inline * 4 // 3
            + listing_bytes(self.outputs)
            + sum(map(len, self.removed))
            + result
        )

    def stored_hashes(self) -> list[str]:
        streams = [stream.sha256 for stream in (self.stdout, self.stderr) if stream and stream.sha256]
        return streams + [file.sha256 for file in self.outputs]


class EventLog(Struct):
    """Where a job's events go, as HTCondor would write them."""

    path: Annotated[str, Meta(description="In the shared folder")]
    cluster: int
    process: int
    node: Annotated[str, Meta(description="Its name in the DAG file")] | None = None


class HostedRanks(Struct, frozen=True):
    """The ranks of an MPI attempt that are on one worker."""

    worker: str
    first: int
    count: int
    group: str | None = None
    cost: float | None = None

    def __str__(self) -> str:
        ranks = f"rank {self.first}" if self.count == 1 else f"ranks {self.first}-{self.first + self.count - 1}"
        return f"{self.worker} ({ranks})"


Hosts = Annotated[list[HostedRanks], Meta(description="For an MPI job, in the order of ranks; `worker` is the first")]


class Attempt(Result, kw_only=True):
    number: int
    worker: str
    hosts: Hosts = []
    group: Annotated[str, Meta(description="Its worker's, when it was assigned")] | None = None
    cost: Annotated[float, Meta(description="What the ledger has for it, once it has ended")] | None = None
    started: datetime | None
    ended: datetime | None
    delivery: (
        Annotated[int, Meta(description="Its outputs went to the shared folder, over those with a lower number")] | None
    ) = None
    event_log: Annotated[EventLog, Meta(description="Once it has ended; each try of a node has its own")] | None = None
    vote: Annotated[str, Meta(description="With a quorum, its answer: the same for attempts that agree")] | None = None


class Votes(Struct, kw_only=True):
    """The machines that gave one answer."""

    answer: str
    summary: Annotated[str, Meta(description="For people: what sets it apart from the other answers")]
    workers: list[str]
    attempts: list[int]
    agreed: Annotated[bool, Meta(description="They make the quorum, and any others are outvoted")]


class CheckpointStatus(Struct, kw_only=True):
    attempt: Annotated[int, Meta(description="The one that saved it")]
    size: int
    time: datetime


class JobStatus(Struct, kw_only=True):
    id: str
    name: str
    step: str
    index: int
    params: dict[str, str]
    command: list[str]
    state: JobState
    exit_code: int | None = None
    reason: Reason | None = None
    message: str | None = None
    result: dict[str, Any] | None = None
    accepted: Annotated[int, Meta(description="The number of the attempt whose result is the job's")] | None = None
    attempts: list[Attempt] = []
    ranks: Annotated[int, Meta(description="Of an MPI job; otherwise 0")] = 0
    quorum: Annotated[int, Meta(description="How many machines must agree")] = 1
    votes: Annotated[list[Votes], Meta(description="Of its present or last try; the most agreed first")] = []
    deleted: Annotated[bool, Meta(description="Its attempts, logs and outputs are gone")] = False
    provisional: Annotated[
        bool,
        Meta(description="It has ended, but its worker may turn out to be at fault, or its node has more to run"),
    ] = False
    cpu_seconds: Annotated[float, Meta(description="Of all its attempts, as far as their workers have told")] = 0.0
    resumable: Annotated[bool, Meta(description="Its step has checkpoints, so its log is that of all attempts")] = False
    checkpoint: Annotated[CheckpointStatus, Meta(description="Its latest, while it may be needed")] | None = None
    reused_from: Annotated[str, Meta(description="With `cache`, the job whose result it took")] | None = None
    ran_because: Annotated[str, Meta(description="With `cache`, why no result could be reused")] | None = None
    encrypted: Annotated[bool, Meta(description="Its outputs and streams are, with its application's key")] = False
    event_log: EventLog | None = None
    stream_files: Annotated[
        dict[StreamName, str], Meta(description="The streams that go to files in the shared folder")
    ] = {}

    @property
    def logged_attempts(self) -> list[Attempt]:
        """Those whose streams, one after another, are the job's."""
        if (last := self.deciding_attempt) is None:
            return []
        return [attempt for attempt in self.attempts if attempt.number <= last.number] if self.resumable else [last]

    @property
    def deciding_attempt(self) -> Attempt | None:
        """The accepted attempt, or else the first that is running, or else the latest."""
        return next(reversed(self.attempts_in_turn), None)

    @property
    def attempts_in_turn(self) -> list[Attempt]:
        """Up to the deciding one. So of two that run at once, the second waits here for the first to end."""
        if self.quorum > 1:
            # What one machine says is not the job's output.
            return [attempt for attempt in self.attempts if attempt.number == self.accepted]
        for at, attempt in enumerate(self.attempts):
            if attempt.number == self.accepted or (self.accepted is None and attempt.outcome is None):
                return self.attempts[: at + 1]
        return self.attempts


class JobEvent(Struct, kw_only=True):
    time: datetime
    event: EventKind
    attempt: int | None = None
    worker: str | None = None
    ran_on: RanOn | None = None
    hosts: Hosts = []
    user: Annotated[str, Meta(description="Who asked for it")] | None = None
    message: str | None = None


def where_run(of: Attempt | JobEvent) -> str | None:
    return f"{of.ran_on} via {of.worker}" if of.ran_on and of.ran_on != of.worker else of.worker


class JobPage(Struct):
    """Jobs in job order: steps after the steps that they need, and within a step by index."""

    jobs: list[JobStatus]
    next_cursor: str | None = None
    total: Annotated[int, Meta(description="Of that state and step, on all pages; null with a constraint")] | None = (
        None
    )


class StepStatus(Struct, kw_only=True):
    name: str
    needs: list[str]
    final: Annotated[bool, Meta(description="No other step needs it, so `fetch` brings back its outputs")]
    sweep: bool
    outputs: list[str]
    counts: Annotated[dict[JobState, int], Meta(description="With the jobs of the steps within it")]
    attributes: Annotated[dict[str, str], Meta(description="Its jobs' ClassAd, as expressions")] = {}
    verdict: Annotated[Verdict, Meta(description="Once it has ended")] | None = None
    parent: Annotated[str, Meta(description="The loop, sub-workflow or node that it lies within")] | None = None
    round: Annotated[str, Meta(description="The innermost iteration that it is in", examples=["evolve.3"])] | None = (
        None
    )
    unfolds: Annotated[bool, Meta(description="It is a loop, a sub-workflow or a node")] = False
    node: Annotated[
        bool, Meta(description="It is a DAG's node. Its jobs are its own; its scripts and sub-DAG are steps within it")
    ] = False
    iterations: Annotated[int, Meta(description="How many a loop has begun")] = 0
    when: str | None = None
    until: str | None = None
    each_job: str | None = None
    always: bool = False
    transfers: Annotated[bool, Meta(description="Its files pass through the application's shared folder")] = False
    prediction: Annotated[Prediction, Meta(description="For one of its jobs; null if nothing is known")] | None = None


class ApplicationStatus(Struct, kw_only=True):
    id: str
    name: str
    owner: str
    state: ApplicationState
    counts: Annotated[dict[JobState, int], Meta(description="Only the states that some job is in")]
    stalled: Annotated[bool, Meta(description="Nothing more will run until held jobs are released")]
    submitted: datetime
    ended: datetime | None
    revision: Annotated[int, Meta(description="Rises with every change")]
    seconds_left: Annotated[float, Meta(description="Predicted; null unless it is running and can be told")] | None = (
        None
    )
    reused: Annotated[int, Meta(description="How many of the jobs that succeeded took an earlier result")] = 0
    cost: Annotated[float, Meta(description="Of its ended attempts, and of its reservations so far")] = 0.0
    shared_with: Audience | None = None
    key_id: Annotated[str, Meta(description="Null unless its files and logs are encrypted")] | None = None
    service_level: Annotated[ServiceLevel, Meta(description="Null unless it has a deadline or a budget")] | None = None


class Submitted(ApplicationStatus, kw_only=True):
    warnings: Annotated[list[str], Meta(description="About steps that no worker of this grid could run")] = []


class ApplicationPage(Struct):
    """Applications, newest first."""

    applications: list[ApplicationStatus]
    next_cursor: str | None = None


class ActionResult(ApplicationStatus, kw_only=True):
    changed: Annotated[int, Meta(description="How many jobs the action applied to")]


class Deletion(Struct):
    id: str
    jobs: Annotated[int, Meta(description="How many jobs were deleted")]


class Retention(Struct, forbid_unknown_fields=True):
    seconds: (
        Annotated[float, Meta(ge=1, le=1e10, description="Applications are deleted this long after they end")] | None
    )


class WorkerStatus(Struct, kw_only=True):
    name: str
    state: WorkerState
    platform: str
    version: str
    last_seen: datetime
    cpus: int
    memory: int
    running: Annotated[int, Meta(description="How many jobs it is running")]
    busy_cpus: int = 0
    only_user: Annotated[str, Meta(description="It takes only this user's jobs")] | None = None
    gpus: int = 0
    group: str | None = None
    attributes: Annotated[dict[str, Any], Meta(description="Its ClassAd: values, and the text of other expressions")]
    message: Annotated[str, Meta(description="Why it takes no jobs, if it may not")] | None = None
    flag: Annotated[str, Meta(description="Set if other machines have outvoted it of late")] | None = None
    master: Annotated[str, Meta(description="The promoted worker that it is directly below")] | None = None
    promotion: Annotated[PromotionStatus, Meta(description="Set if it is promoted itself")] | None = None
    bridge: Annotated[Literal["flock"] | None, Meta(description="It is no machine, but stands for another grid")] = None


class WorkersQuery(Struct, kw_only=True, forbid_unknown_fields=True):
    constraint: Annotated[str, Meta(description="A ClassAd expression that a worker must satisfy")] | None = None
    state: WorkerState | None = None
    group: str | None = None
    name: str | None = None
    master: Annotated[str, Meta(description="Only those directly below this promoted worker")] | None = None
    search: Annotated[str, Meta(description="A part of the name, in any case")] | None = None
    order: Annotated[Literal["name", "busiest"], Meta(description="`busiest` is by falling `busy_cpus`")] = "name"
    offset: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    limit: Annotated[int, Meta(ge=1, lt=2**31)] | None = None
    brief: Annotated[bool, Meta(description="Leave `attributes` empty")] = False


class GridInfo(Struct, kw_only=True):
    id: Annotated[str, Meta(description="It tells this grid from any other, whatever its address")] = ""
    url: str
    console_url: str | None
    worker_url: str
    version: str
    user: str
    role: str


class Problem(Struct, kw_only=True):
    """An error, as RFC 9457 has it."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
