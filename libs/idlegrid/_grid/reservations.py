"""Reserving CPUs ahead of time."""

import secrets
from datetime import UTC, datetime, timedelta

from idlegrid._arguments import Duration, Moment, Names, converted, seconds_in
from idlegrid._errors import DeclinedError
from idlegrid._network.connection import Connection, route
from idlegrid_model.checks.reservations import hold_of, length_of, whole_requirements
from idlegrid_model.errors import InvalidError, naming
from idlegrid_model.moments import portable_moment
from idlegrid_model.names import check_group_name
from idlegrid_model.platforms import this_platform
from idlegrid_model.readers import reservation_id
from idlegrid_model.reservations import HELD_FOR, Declined, NewReservation, Reservation
from idlegrid_model.shapes import shape_of
from idlegrid_model.spec import Step

Id = Reservation | str | int


class Reservations:
    """Reached as `grid.reservations`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def request(
        self,
        *,
        cpus: int,
        start: Moment,
        duration: Duration,
        requirements: str | None = None,
        groups: Names | None = None,
        max_price: float | None = None,
        hold: Duration = HELD_FOR,
        confirm: bool = False,
    ) -> Reservation:
        """A priced offer, which lapses after `hold` unless it is confirmed. DeclinedError has the nearest times.

        `start` is as typed after --start, or else a time, or so long from now. As for a job, the workers are of this
        machine's platform unless the requirements choose. `groups` are of workers.
        """
        given = {
            "cpus": cpus,
            "start": _moment(start),
            "duration": _seconds(duration, "duration"),
            "requirements": requirements,
            "groups": None if groups is None else _names(groups),
            "max_price": max_price,
            "hold": _seconds(hold, "hold"),
            "confirm": confirm,
        }
        new, headers = _checked(given), {"Idempotency-Key": secrets.token_hex(16)}
        answer: Reservation | Declined = self._connection.call(
            "POST",
            "/reservations",
            Reservation | Declined,  # type: ignore[arg-type]
            new,
            headers=headers,
        )
        if isinstance(answer, Declined):
            raise DeclinedError(answer)
        return answer

    def confirm(self, id: Id) -> Reservation:
        """Makes an offer binding. ConflictError if it has lapsed."""
        return self._connection.call("POST", _path(id, "confirm"), Reservation)

    def cancel(self, id: Id) -> Reservation:
        """Only the time that has passed is charged. Its jobs carry on as ordinary ones."""
        return self._connection.call("POST", _path(id, "cancel"), Reservation)

    def get(self, id: Id) -> Reservation:
        """As it stands now."""
        return self._connection.get(_path(id), Reservation)

    def list(self, *, user: str | None = None, current: bool = False) -> list[Reservation]:
        """Yours by their start; for an administrator, everyone's. `current` leaves out those that are over."""
        return self._connection.get("/reservations", list[Reservation], user=user, current="true" if current else None)


def _path(id: Id, *action: str) -> str:
    return route("reservations", reservation_id(id), *action)


def _moment(start: Moment) -> str:
    with naming("start: "):
        try:
            return portable_moment(
                timedelta(seconds=start) if isinstance(start, int | float) else start, datetime.now(UTC)
            )
        except (ValueError, OverflowError):
            raise InvalidError(f"{start!r} is not a time") from None


def _seconds(duration: Duration, key: str) -> float | None:
    with naming(f"{key}: "):
        return seconds_in(duration)


def _names(groups: Names) -> list[str]:
    return [check_group_name(name.strip()) for name in (groups.split(",") if isinstance(groups, str) else groups)]


def _checked(given: dict[str, object]) -> NewReservation:
    new = converted(given, NewReservation)
    length_of(new)
    hold_of(new)
    whole_requirements(new.requirements, None, new.groups)
    platforms = shape_of("", Step(requirements=new.requirements), this_platform(), None).platforms
    new.platforms = None if platforms is None else list(platforms)
    return new
