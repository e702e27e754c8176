"""An open assignment as a record."""

from datetime import datetime

from msgspec import Struct

from idlegrid_coordinator.core.accounts.account import Counted
from idlegrid_coordinator.core.jobs import assignments
from idlegrid_coordinator.core.mpi.spans import Breach, Span
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.changes import Record, encoded
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_model.messages import Seat, Whereabouts
from idlegrid_model.prices import Tariff
from idlegrid_model.shapes import Shape


class _StoredSpan(Struct):
    """With the leader's assignment."""

    secret: bytes
    seats: list[Seat]
    breach: Breach | None


class StoredAssignment(Struct, omit_defaults=True):
    sequence: int
    step: str
    to: Whereabouts
    platform: str | None
    attempts: dict[int, int]
    started: dict[int, datetime]
    counted: dict[int, Counted] = {}
    tariff: Tariff = Tariff()
    span: _StoredSpan | None = None
    member: int = 0
    has_begun: bool = False
    abroad: Shape | None = None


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
        abroad=assignment.abroad,
    )
    if (span := assignment.span) is not None:
        stored.span = None if assignment.member else _StoredSpan(span.secret, span.seats, span.breach)
        stored.member, stored.has_begun = assignment.member, assignment.member in span.begun
    is_new, assignment.is_new = assignment.is_new, False
    return Record(key, encoded(stored), step.application.id, is_new=is_new)


def restore(partition: Partition, application: Application, stored: list[StoredAssignment]) -> None:
    spans = {old.sequence: Span(old.span.secret, old.span.seats, breach=old.span.breach) for old in stored if old.span}
    for old in stored:
        step = application.steps[old.step]
        assignment = assignments.open_assignment(partition, old.sequence, step, old.to, old.platform)
        assignment.counted, assignment.tariff, assignment.abroad = old.counted, old.tariff, old.abroad
        if old.member:
            assignment.attempts = old.attempts
        else:
            assignments.restore_attempts(partition, assignment, old.attempts, old.started)
        if (span := spans.get(old.sequence)) is not None:
            span.join(old.member, assignment)
            span.begun.update([old.member] * old.has_begun)
