"""What a job's policy can read of its past, as the attributes that HTCondor's jobs have."""

import time
from datetime import datetime
from enum import IntEnum

from msgspec import Struct
from msgspec.structs import replace

from idlegrid_classad import ClassAd
from idlegrid_model.holds import BY_POLICY
from idlegrid_model.limits import KIB, MIB
from idlegrid_model.states import Reason


class Status(IntEnum):
    """HTCondor's JobStatus."""

    IDLE = 1
    RUNNING = 2
    HELD = 5


class Hold(Struct):
    reason: Reason
    message: str
    code: int = BY_POLICY.code
    subcode: int = 0


class Enlistment(Struct):
    """What holds for all of a step's jobs, until they have careers of their own."""

    queued: datetime
    """When the step was opened or retried, which is when HTCondor would have been given its jobs."""

    released: datetime
    memory: int
    disk: int
    """What it asked for then, in bytes."""


class Career(Struct, omit_defaults=True):
    since: datetime
    """When it was last queued, started or held."""

    first_start: datetime | None = None
    judged: int = 0
    """The latest attempt whose exit the policy has seen."""

    memory: int = 0
    disk: int = 0
    """What this job asks for by now, whatever others have raised their step's requests to."""

    completions: int = 0
    holds: int = 0
    hold: Hold | None = None
    """Only while the policy is what holds it."""

    last_hold: Hold | None = None
    is_to_be_released: bool = False
    is_removed: bool = False
    exit_code: int | None = None
    signal: int | None = None
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    peak_memory: int = 0
    peak_disk: int = 0


def started(career: Career, moment: datetime) -> Career:
    return replace(career, since=moment, first_start=career.first_start or moment)


def career_ad(career: Career, status: Status, starts: int, queued: datetime, now: datetime) -> ClassAd:
    # The language reads the real clock, so dates are given as so long before that.
    clock = int(time.time())

    def date(moment: datetime) -> int:
        return clock - int((now - moment).total_seconds())

    entered = date(career.since)
    has_exited = career.exit_code is not None or career.signal is not None
    attributes = {
        "RequestMemory": career.memory // MIB or None,
        "RequestDisk": career.disk // KIB or None,
        "JobStatus": int(status),
        "QDate": date(queued),
        "JobStartDate": career.first_start and date(career.first_start),
        "EnteredCurrentStatus": entered,
        "JobCurrentStartDate": entered if status is Status.RUNNING else None,
        "JobCurrentStartExecutingDate": entered if status is Status.RUNNING else None,
        "NumJobStarts": starts,
        "NumShadowStarts": starts,
        "JobRunCount": starts,
        "NumJobCompletions": career.completions,
        "NumHolds": career.holds,
        "ExitCode": career.exit_code,
        "ExitStatus": career.exit_code or 0,
        "ExitSignal": career.signal,
        "ExitBySignal": career.signal is not None if has_exited else False,
        "RemoteWallClockTime": career.seconds + (now - career.since).total_seconds() * (status is Status.RUNNING),
        "RemoteUserCpu": career.cpu_seconds,
        "MemoryUsage": -(-career.peak_memory // MIB) or None,
        "ResidentSetSize": career.peak_memory // KIB or None,
        "DiskUsage": career.peak_disk // KIB or None,
    }
    for prefix, hold in (("", career.hold), ("Last", career.last_hold)):
        if hold is not None:
            attributes |= {f"{prefix}HoldReasonCode": hold.code, f"{prefix}HoldReasonSubCode": hold.subcode}
    texts = {"HoldReason": career.hold, "LastHoldReason": career.last_hold}
    known = {name: value for name, value in attributes.items() if value is not None}
    return ClassAd({**known, **{name: hold.message for name, hold in texts.items() if hold is not None}})
