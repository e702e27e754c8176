"""The messages to and from the book of reservations, which the grid-wide partition keeps."""

from datetime import datetime

from msgspec import Struct

from idlegrid_model.messages import Message
from idlegrid_model.requests import Request, SchedulerRequest
from idlegrid_model.reservations import Charge, Declined, NewReservation, Reservation, ReservationsQuery
from idlegrid_model.timing import TICK
from idlegrid_model.tokens import Caller

# From the api.


class Reserve(Request[Reservation | Declined | None]):
    """None says that the workers are being counted: ask again, with the same key."""

    caller: Caller
    key: str
    new: NewReservation


class ConfirmReservation(Request[Reservation]):
    caller: Caller
    id: str


class CancelReservation(Request[Reservation]):
    caller: Caller
    id: str


class GetReservation(Request[Reservation]):
    caller: Caller
    id: str


class ListReservations(Request[list[Reservation] | None]):
    caller: Caller
    query: ReservationsQuery
    patient: bool = False
    """The answer may then be None, while the workers are counted to see which are at risk."""


class GetCharges(Request[list[Charge]]):
    """Each is cut to the period, and to the time that has passed."""

    user: str | None = None
    since: datetime | None = None
    until: datetime | None = None


# Between the book and a user's partition.


class Wish(Struct, frozen=True, omit_defaults=True):
    key: str
    """Its own within the application. A wish that has been granted cannot change: make another, under a new key."""

    cpus: int
    start: datetime
    """If that has passed, from now."""

    end: datetime
    requirements: str | None = None
    platforms: tuple[str, ...] | None = None
    groups: tuple[str | None, ...] | None = None
    max_price: float | None = None


class Wishes(Message):
    """All that an application wants reserved. The book cancels what it has besides, and then confirms what is new."""

    lifetime = TICK

    application: int
    owner: str
    version: tuple[int, int]
    wishes: list[Wish]


class Granted(Message):
    """The answer to Wishes, by their keys. It also comes on each tick while the application has a reservation.

    Answer it only if something is to change, or the two would never stop.
    """

    lifetime = TICK

    application: int
    owner: str
    version: tuple[int, int]
    """Of the latest Wishes."""

    reservations: dict[str, Reservation]
    """Those that have ended or been cancelled too."""

    declined: dict[str, Declined] = {}


# Between the book and the scheduler.


class Need(Struct, frozen=True, array_like=True):
    """The workers that match the requirements and take the owner's jobs."""

    owner: str
    requirements: str | None = None


class TakeCensus(SchedulerRequest[None]):
    """It is answered by a Census, when that is ready."""

    lifetime = TICK

    serial: tuple[int, int]
    needs: list[Need]


class Cohort(Struct, array_like=True):
    """Workers that are alike to every reservation."""

    group: str | None
    cpus: int
    needs: list[int]
    """Those that they meet, by their places in the question."""

    occupied: dict[str, int] = {}
    """By reservation, the CPUs that its jobs are running on."""


class Census(Message):
    """The CPUs that are lent to the grid, busy or not, and whether or not their groups are within their hours."""

    lifetime = TICK

    serial: tuple[int, int]
    cohorts: list[Cohort]
    left_out: dict[int, dict[str, int]] = {}
    """For each need, by their workers' state, the CPUs that would meet it and cannot be counted on."""

    too_costly: list[int] = []
    """The needs that take too long to evaluate."""
