"""What a job's policy can read of its past, as the attributes that HTCondor's jobs have."""

import time
from datetime import datetime
from enum import IntEnum

from msgspec import Struct

from idlegrid_classad import ClassAd
from idlegrid_model.limits import KIB, MIB
from idlegrid_model.states import Reason


class Status(IntEnum):
    """HTCondor's JobStatus."""

    IDLE = 1
    RUNNING = 2
    HELD = 5


HELD_BY_POLICY = 3
HOLD_CODES = {
    Reason.PROGRAM_NOT_FOUND: 6,
    Reason.OUTPUT_MISSING: 12,
    Reason.OUTPUT_INVALID: 12,
    Reason.INPUT_MISSING: 13,
    Reason.INPUT_INVALID: 13,
    Reason.OUT_OF_MEMORY: 34,
    Reason.OUT_OF_DISK: 34,
    Reason.IMAGE_UNAVAILABLE: 35,
    Reason.TIMEOUT: 47,
}
"""The failures for which HTCondor holds a job, with its HoldReasonCode."""

HOLD_SUBCODES = {Reason.OUT_OF_MEMORY: 102, Reason.OUT_OF_DISK: 104}


class Hold(Struct):
    reason: Reason
    message: str
    code: int = HELD_BY_POLICY
    subcode: int = 0


class Career(Struct, omit_defaults=True):
    since: datetime
    """When it was last queued or held."""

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


def career_ad(career: Career, status: Status, starts: int, submitted: datetime, now: datetime) -> ClassAd:
    """A running job's `since` is its start."""
    # The language reads the real clock, so dates are given as so long before that.
    clock = int(time.time())
    entered = clock - int((now - career.since).total_seconds())
    has_exited = career.exit_code is not None or career.signal is not None
    attributes = {
        "JobStatus": int(status),
        "QDate": clock - int((now - submitted).total_seconds()),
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
        "RemoteWallClockTime": career.seconds,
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
