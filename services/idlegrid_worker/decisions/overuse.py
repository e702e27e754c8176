"""Keeps all jobs together within what the owner lends, though those that asked for nothing may each have all of it."""

from collections.abc import Iterable
from typing import Literal

from idlegrid_model.shapes import Resources
from idlegrid_model.states import Reason
from idlegrid_model.units import format_size
from idlegrid_worker.jobs import Interruption, Job

_REASONS: dict[Literal["memory", "disk"], Reason] = {"memory": Reason.OUT_OF_MEMORY, "disk": Reason.OUT_OF_DISK}


def overuser(placed: Iterable[Job], total: Resources) -> tuple[Job, Interruption] | None:
    """If they use too much together, the job that is furthest beyond what it asked for."""
    updates = {job: job.update for job in placed if job.update and not job.stopping}
    for kind, reason in _REASONS.items():
        if sum(update[kind] for update in updates.values()) > (lent := getattr(total, kind)):
            beyond = {job: update[kind] - getattr(job.needs, kind) for job, update in updates.items()}
            if beyond[job := max(beyond, key=beyond.__getitem__)] > 0:
                used = f"it used {format_size(updates[job][kind])} of {kind} without asking for any"
                limit = f"its worker lends {format_size(lent)} to all jobs together; ask for it with --{kind}"
                return job, Interruption(reason, f"{used}, and {limit}")
    return None
