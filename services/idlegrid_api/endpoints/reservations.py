import secrets

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_api.submitting.reservations import once_counted
from idlegrid_api.submitting.submit import KEY_HEADER, key_of
from idlegrid_model.booking import CancelReservation, ConfirmReservation, GetReservation, ListReservations, Reserve
from idlegrid_model.errors import UnavailableError
from idlegrid_model.readers import reservation_id
from idlegrid_model.reservations import Declined, NewReservation, Reservation, ReservationsQuery
from idlegrid_model.tokens import Role

endpoints = Endpoints()

_PATIENCE = 8.0
_PATIENCE_FOR_RISKS = 1.0


@endpoints.add("POST", "/reservations", Access.PEOPLE, headers={KEY_HEADER: "The same key again gives the same offer"})
async def request_reservation(call: Call, body: NewReservation) -> Reservation | Declined:
    """Ask for CPUs at a time. The answer is a priced offer that holds them briefly, or the nearest possible times."""
    answer = await once_counted(call, Reserve(call.caller, key_of(call) or secrets.token_hex(16), body), _PATIENCE)
    if answer is None:
        raise UnavailableError("the grid's scheduler has not counted the workers yet; try again shortly")
    return answer


@endpoints.add("GET", "/reservations", Access.PEOPLE)
async def list_reservations(call: Call, query: ReservationsQuery) -> list[Reservation]:
    """List the caller's offers and reservations by their start; for an administrator, everyone's.

    Those that are over stay for a week, and offers that were never confirmed for an hour.
    """
    caller = call.caller
    listed = await once_counted(call, ListReservations(caller, query, patient=True), _PATIENCE_FOR_RISKS)
    if listed is None:
        listed = await call.ask_registry(ListReservations(caller, query)) or []
    if caller.role is Role.ADMIN and any(each.owner != caller.user for each in listed):
        await call.grid.auditor.note_survey(caller, call.http, call.trail)
    return listed


@endpoints.add("GET", "/reservations/{id}", Access.OWNER)
async def get_reservation(call: Call, id: str) -> Reservation:
    """Get an offer or a reservation."""
    reservation = await call.ask_registry(GetReservation(call.caller, reservation_id(id)))
    call.concerns(reservation.owner)
    return reservation


@endpoints.add("POST", "/reservations/{id}/confirm", Access.OWNER)
async def confirm_reservation(call: Call, id: str) -> Reservation:
    """Make an offer binding. To do so again changes nothing. 409 if it has lapsed or been cancelled."""
    return await call.ask_registry(ConfirmReservation(call.caller, (await get_reservation(call, id)).id))


@endpoints.add("POST", "/reservations/{id}/cancel", Access.OWNER)
async def cancel_reservation(call: Call, id: str) -> Reservation:
    """Give up an offer or a reservation. Only the time that has passed is charged. 409 if it has ended."""
    return await call.ask_registry(CancelReservation(call.caller, (await get_reservation(call, id)).id))
