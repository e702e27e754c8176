"""The states and reasons that users see."""

from enum import StrEnum


class JobState(StrEnum):
    WAITING = "waiting"
    QUEUED = "queued"
    RUNNING = "running"
    SUSPENDED = "suspended"
    HELD = "held"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"

    @property
    def ended(self) -> bool:
        return self in (JobState.SUCCEEDED, JobState.FAILED, JobState.CANCELLED, JobState.SKIPPED)


class ApplicationState(StrEnum):
    ACTIVE = "active"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Verdict(StrEnum):
    """How a step ended. Only a step that is `unsuccessful` stops those after it, or can be retried."""

    SUCCEEDED = "succeeded"
    """Perhaps with failed jobs that it tolerates."""

    BYPASSED = "bypassed"
    """Its condition was false, or all the steps that it needs were bypassed."""

    UNSUCCESSFUL = "unsuccessful"


class WorkerState(StrEnum):
    IDLE = "idle"
    BUSY = "busy"
    OWNER = "owner"
    PAUSED = "paused"
    DRAINING = "draining"
    QUARANTINED = "quarantined"
    OFFLINE = "offline"


class Outcome(StrEnum):
    """How an attempt ended. Only a failure uses up a retry."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    LOST = "lost"
    EVICTED = "evicted"
    CANCELLED = "cancelled"


class Reason(StrEnum):
    """Why a job or an attempt did not succeed."""

    EXIT_CODE = "exit-code"
    SIGNAL = "signal"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out-of-memory"
    OUT_OF_DISK = "out-of-disk"
    TOO_MANY_PROCESSES = "too-many-processes"
    CHECKPOINT_INVALID = "checkpoint-invalid"
    IMAGE_UNAVAILABLE = "image-unavailable"
    MODULE_INVALID = "module-invalid"
    PROGRAM_NOT_FOUND = "program-not-found"
    INPUT_MISSING = "input-missing"
    INPUT_INVALID = "input-invalid"
    OUTPUT_MISSING = "output-missing"
    OUTPUT_INVALID = "output-invalid"
    MOUNT = "mount"
    BAD_SIGNATURE = "bad-signature"
    FILE_CONFLICT = "file-conflict"
    UPSTREAM_FAILED = "upstream-failed"
    CONDITION_FALSE = "condition-false"
    CONDITION_INVALID = "condition-invalid"
    MAX_ITERATIONS = "max-iterations"
    OVER_QUOTA = "over-quota"
    WORKER_LOST = "worker-lost"
    WORKER_STOPPED = "worker-stopped"
    OUTSIDE_HOURS = "outside-hours"
    OWNER_RETURNED = "owner-returned"
    WORKER_PAUSED = "worker-paused"
    WORKER_ERROR = "worker-error"
    RESERVED = "reserved"
    RANK_LOST = "rank-lost"
    OVER_BUDGET = "over-budget"
    OUTRUN = "outrun"
    NO_QUORUM = "no-quorum"
    CANCELLED = "cancelled"
    HELD = "held"
    POLICY = "policy"


class Obstacle(StrEnum):
    """Why a job is not running, or a worker has nothing to do."""

    RUNNING = "running"
    SUSPENDED = "suspended"
    STARTING = "starting"
    ENDED = "ended"
    HELD = "held"
    DEPENDENCY = "dependency"
    STEP_LIMIT = "step-limit"

    NO_WORKERS = "no-workers"
    CPUS = "cpus"
    MEMORY = "memory"
    GPUS = "gpus"
    DISK = "disk"
    PLATFORM = "platform"
    CONTAINER = "container"
    NETWORK = "network"
    MOUNT = "mount"
    REQUIREMENTS = "requirements"
    REFUSED = "refused"
    TOO_COSTLY = "too-costly"
    QUORUM = "quorum"
    RANKS = "ranks"
    UNREACHABLE = "unreachable"

    UNAVAILABLE = "unavailable"
    HOURS = "hours"
    OWNER = "owner"
    CHECKPOINT = "checkpoint"
    USER_LIMIT = "user-limit"
    FAIR_SHARE = "fair-share"
    PREFERENCE = "preference"
    PRIORITY = "priority"
    RESERVED = "reserved"
    RESERVATION = "reservation"
    SERVICE_LEVEL = "service-level"
    GATHERING = "gathering"
    PLAN = "plan"
    BUSY = "busy"
    NO_JOBS = "no-jobs"


class EventKind(StrEnum):
    """What happens in a job's life."""

    SUBMITTED = "submitted"
    QUEUED = "queued"
    STARTED = "started"
    SUSPENDED = "suspended"
    CONTINUED = "continued"
    SPECULATED = "speculated"
    VOTED = "voted"
    AGREED = "agreed"
    OUTVOTED = "outvoted"
    NOTED = "noted"
    REUSED = "reused"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    LOST = "lost"
    EVICTED = "evicted"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"
    HELD = "held"
    RELEASED = "released"
    RETRIED = "retried"
    REFUNDED = "refunded"
    DELETED = "deleted"


class Action(StrEnum):
    """What a user can do to an application, a step or a job."""

    CANCEL = "cancel"
    HOLD = "hold"
    RELEASE = "release"
    RETRY = "retry"
