import hashlib
import time
from datetime import UTC, datetime
from functools import partial

import msgspec
from aiohttp import web

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_api.submitting.submit import REFUSALS
from idlegrid_api.watchers import Watch
from idlegrid_model.checks.visits import admitted, workflow_of
from idlegrid_model.errors import ForbiddenError, InvalidError
from idlegrid_model.ids import parse_application_id
from idlegrid_model.limits import MAX_WAIT_SECONDS
from idlegrid_model.protocol import Seal
from idlegrid_model.requests import FindSubmitted, Submit
from idlegrid_model.timing import HEARTBEAT
from idlegrid_model.transfers import EMPTY_SHA256, is_mark
from idlegrid_model.visit_requests import GetNews, ListVisits, OrderVisits
from idlegrid_model.visits import Arrival, News, NewsQuery, NewVisit, VisitOrders, VisitPage, VisitsQuery
from idlegrid_runtime.blocking import without_blocking
from idlegrid_security.certificates import signer_of

endpoints = Endpoints()

# An assignment that is sent again may have lost some of its tasks, and is the same visit still.
_FINGERPRINT = "visit"


@endpoints.add("POST", "/visits", Access.PEOPLE)
async def post_visit(call: Call, body: NewVisit) -> Arrival:
    """Bring another grid's assignment, to be run as an application of the caller's.

    Posting an assignment of that bridge again gives the same visit, or 409 once that has been deleted.
    """
    key = _key_of(body)
    try:
        return await _admit(call, body, key)
    except REFUSALS:
        # It was let in before a quota was reached, and only the answer was lost.
        if status := await call.ask_own_partition(FindSubmitted(call.caller, key, _FINGERPRINT)):
            return Arrival(status.id)
        raise


@endpoints.add("GET", "/visits", Access.PEOPLE)
async def list_visits(call: Call, query: VisitsQuery) -> VisitPage:
    """List the visits that the caller has brought through one bridge, and not yet deleted."""
    if query.cursor is not None:
        parse_application_id(query.cursor)
    return await call.ask_own_partition(ListVisits(call.caller, query))


@endpoints.add("GET", "/visits/news", Access.PEOPLE)
async def get_visit_news(call: Call, query: NewsQuery) -> News:
    """Get what has become of the jobs of one bridge's visits, now or when there is something to tell.

    Visits that nobody has asked after for an hour are deleted.
    """
    request = GetNews(call.caller, VisitsQuery(home=query.home, bridge=query.bridge, cursor=query.cursor))
    deadline = time.monotonic() + min(query.wait, MAX_WAIT_SECONDS)
    with call.grid.watchers.watch() as watch:
        while True:
            news = await call.ask_own_partition(request)
            if news.visits or news.present is not None or time.monotonic() >= deadline or watch.closed:
                return news
            # An event may be lost.
            await _await_change(watch, call.caller.user, min(deadline, time.monotonic() + HEARTBEAT))


@endpoints.add("POST", "/visits/orders", Access.PEOPLE, status=204)
async def order_visits(call: Call, body: VisitOrders) -> web.Response:
    """Take back or stop jobs of one bridge's visits, and delete visits."""
    await call.ask_own_partition(OrderVisits(call.caller, body))
    return web.Response(status=204)


def _key_of(visit: NewVisit) -> str:
    named = msgspec.json.encode([visit.home, visit.bridge, visit.assignment.id])
    return f"visit-{hashlib.sha256(named).hexdigest()[:32]}"


async def _admit(call: Call, visit: NewVisit, key: str) -> Arrival:
    visit = await without_blocking(len(await call.http.read()), partial(admitted, visit, call.caller))
    if visit.assignment.seal is not None:
        _check_signer(call, visit.assignment.seal)
    await call.grid.storage_quotas.check(call.caller.user)
    try:
        status = await call.ask_own_partition(
            Submit(call.caller, key, _FINGERPRINT, workflow_of(visit), {}, visit=visit)
        )
    except InvalidError:
        if missing := await _missing(call, visit):
            return Arrival(None, missing)
        raise
    return Arrival(status.id)


def _check_signer(call: Call, seal: Seal) -> None:
    """Or whoever may read a user's signed application could run it again, with a checkpoint of their own making."""
    signer, (own_authority, *_) = signer_of(seal.certificates, None, datetime.now(UTC)), call.grid.signing_authorities
    if signer.is_issued_by(own_authority) and call.caller.user not in signer.names:
        raise ForbiddenError("it is signed with the certificate of another of this grid's users")


async def _missing(call: Call, visit: NewVisit) -> list[str]:
    stored = (file for file in visit.assignment.files() if not (is_mark(file.path) and file.sha256 == EMPTY_SHA256))
    return await call.grid.warehouses.missing(call.caller.user, list(dict.fromkeys(file.sha256 for file in stored)))


async def _await_change(watch: Watch, user: str, until: float) -> None:
    while (left := until - time.monotonic()) > 0 and not watch.closed:
        if any(status.owner == user for status in await watch.take(left)):
            return
