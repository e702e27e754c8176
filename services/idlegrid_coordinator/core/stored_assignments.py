"""An open assignment as a record."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from idlegrid_coordinator.core import assignments
from idlegrid_coordinator.core.application import Application, OpenAssignment
from idlegrid_coordinator.core.changes import Record, encoded
from idlegrid_coordinator.core.partition import Partition
from idlegrid_model.messages import Whereabouts
from idlegrid_model.prices import Tariff


class StoredAssignment(Struct, omit_defaults=True):
    sequence: int
    step: str
    to: Whereabouts
    platform: str | None
    attempts: dict[int, int]
    started: dict[int, datetime]
    counted: dict[int, float] = {}
    tariff: Tariff = Tariff()


def record(assignment: OpenAssignment) -> Record:
    step = assignment.step
    key = f"assignment/{step.application.id}/{assignment.sequence}/{assignment.to.session}"
    if not assignment.attempts:
        return Record(key, application=step.application.id)
    stored = StoredAssignment(
        assignment.sequence,
        step.name,
        assignment.to,
        assignment.platform,
        assignment.attempts,
        assignment.started,
        assignment.counted,
        assignment.tariff,
    )
    return Record(key, encoded(stored), step.application.id)


def restore(partition: Partition, application: Application, stored: Iterable[StoredAssignment]) -> None:
    for old in stored:
        step = application.steps[old.step]
        assignment = assignments.open_assignment(partition, old.sequence, step, old.to, old.platform)
        assignments.restore_attempts(partition, assignment, old.attempts, old.started)
        assignment.counted, assignment.tariff = old.counted, old.tariff
