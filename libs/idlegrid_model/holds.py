"""Why a job is held, as the numbers that HTCondor's policies and event logs have."""

from typing import NamedTuple

from idlegrid_model.states import Reason


class HoldCause(NamedTuple):
    """HoldReasonCode and HoldReasonSubCode."""

    code: int
    subcode: int = 0


BY_USER, BY_POLICY = HoldCause(1), HoldCause(3)

FOR_FAILURE = {
    Reason.PROGRAM_NOT_FOUND: HoldCause(6),
    Reason.OUTPUT_MISSING: HoldCause(12),
    Reason.OUTPUT_INVALID: HoldCause(12),
    Reason.INPUT_MISSING: HoldCause(13),
    Reason.INPUT_INVALID: HoldCause(13),
    Reason.OUT_OF_MEMORY: HoldCause(34, 102),
    Reason.OUT_OF_DISK: HoldCause(34, 104),
    Reason.IMAGE_UNAVAILABLE: HoldCause(35),
    Reason.TIMEOUT: HoldCause(47),
}
"""The failures for which HTCondor holds a job."""
