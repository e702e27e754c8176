"""What a request for a reservation may ask, and which jobs may name one."""

from collections.abc import Sequence

from idlegrid_classad import Expression
from idlegrid_model.errors import InvalidError, naming
from idlegrid_model.expressions import check_expression
from idlegrid_model.platforms import parse_platform
from idlegrid_model.reservations import (
    DAY,
    LONGEST,
    LONGEST_HOLD,
    MOST_REQUIREMENTS_CHARACTERS,
    SHORTEST,
    NewReservation,
    Reservation,
    ReservationState,
)
from idlegrid_model.spec import Step
from idlegrid_model.units import format_duration, parse_duration
from idlegrid_model.words import count

_UNUSABLE = {
    ReservationState.OFFERED: "is only an offer; `idlegrid reservation confirm {id}` makes it binding",
    ReservationState.LAPSED: "is an offer that has lapsed; request another",
    ReservationState.CANCELLED: "has been cancelled; request another, or do without",
    ReservationState.ENDED: "has ended; request another, or do without",
}


def check_length(seconds: float) -> float:
    if not SHORTEST <= seconds <= LONGEST:
        raise InvalidError(f"a reservation lasts from {format_duration(SHORTEST)} to {LONGEST // DAY} days")
    return seconds


def length_of(new: NewReservation) -> float:
    return check_length(_seconds(new.duration, "duration"))


def hold_of(new: NewReservation) -> float:
    if not 1 <= (seconds := _seconds(new.hold, "hold")) <= LONGEST_HOLD:
        raise InvalidError(f"hold: an offer can be held for 1s to {format_duration(LONGEST_HOLD)}")
    return seconds


def whole_requirements(
    requirements: str | None, platforms: Sequence[str] | None, groups: Sequence[str | None] | None
) -> str | None:
    """All three as one expression, in one spelling."""
    clauses = []
    if requirements is not None:
        if len(requirements) > MOST_REQUIREMENTS_CHARACTERS:
            raise InvalidError(f"requirements: the limit is {MOST_REQUIREMENTS_CHARACTERS:,} characters")
        clauses.append(str(check_expression(requirements, "requirements")))
    if platforms is not None:
        clauses.append(_one_of("Platform", [parse_platform(each) for each in platforms]))
    if groups is not None:
        clauses.append(_one_of("WorkerGroup", groups))
    if len(clauses) > 1:
        # The brackets may make it nest too deeply.
        return str(check_expression(" && ".join(f"({clause})" for clause in clauses), "requirements"))
    return clauses[0] if clauses else None


def check_use(reservation: Reservation, user: str, step: Step) -> None:
    id = reservation.id
    if reservation.owner != user:
        raise InvalidError(f"the reservation {id} is {reservation.owner}'s, and serves only their jobs")
    if cause := _UNUSABLE.get(reservation.state):
        raise InvalidError(f"the reservation {id} {cause.format(id=id)}")
    if reservation.application is not None:
        raise InvalidError(f"the reservation {id} was made for the application {reservation.application} alone")
    if (cpus := step.cpus * (step.mpi or 1)) > reservation.cpus:
        raise InvalidError(f"a job needs {count(cpus, 'CPU')}, and the reservation {id} has {reservation.cpus:,}")


def _seconds(duration: float | str, key: str) -> float:
    with naming(f"{key}: "):
        return parse_duration(duration) if isinstance(duration, str) else duration


def _one_of(attribute: str, values: Sequence[str | None]) -> str:
    literals = sorted({"undefined" if value is None else str(Expression.of(value)) for value in values})
    return " || ".join(f"TARGET.{attribute} =?= {literal}" for literal in literals) or "false"
