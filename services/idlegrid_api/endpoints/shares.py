import asyncio
from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model import routes
from idlegrid_model.ids import USER_PARTITIONS, Target, parse_application_id
from idlegrid_model.names import check_audience
from idlegrid_model.shares import Change, ListShared, ShareApplication, Shared, ShareHosted, ShareModule, Verb
from idlegrid_model.sharing import Audience
from idlegrid_model.views import ApplicationPage

endpoints = Endpoints()

_VERBS = {"verb": [verb.value for verb in Verb]}


class PageQuery(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: str | None = None


@endpoints.add("POST", "/applications/{id}/sharing/{verb}", Access.OWNER, choices=_VERBS, audits_body=True)
async def share_application(call: Call, id: str, verb: str, body: Audience | None) -> Shared:
    """Let more users read an application and fetch its results, or fewer.

    To unshare with no body is to unshare with all.
    """
    target = Target(parse_application_id(id))
    shared = await call.ask_about(target, ShareApplication(call.caller, target, _change(verb, body)))
    call.grid.watchers.recent.forget(target.application)
    return shared


@endpoints.add("POST", "/modules/{reference}/sharing/{verb}", Access.OWNER, choices=_VERBS, audits_body=True)
async def share_module(call: Call, reference: str, verb: str, body: Audience | None) -> Shared:
    """Let more users use every version of a module, or fewer. Applications that were submitted with it keep it."""
    shared = await call.ask_registry(ShareModule(call.caller, reference, _change(verb, body)))
    call.concerns(shared.owner)
    return shared


@endpoints.add("POST", "/hosted/{reference}/sharing/{verb}", Access.OWNER, choices=_VERBS, audits_body=True)
async def share_hosted(call: Call, reference: str, verb: str, body: Audience | None) -> Shared:
    """Let more users see and run every version of a hosted application, or fewer."""
    shared = await call.ask_registry(ShareHosted(call.caller, reference, _change(verb, body)))
    call.concerns(shared.owner)
    return shared


@endpoints.add("GET", "/shared/applications", Access.PEOPLE)
async def list_shared_applications(call: Call, query: PageQuery) -> ApplicationPage:
    """List the applications that others have shared with the caller, from the highest id down.

    A page may be short or empty, and still have a next cursor.
    """
    start = None if query.cursor is None else parse_application_id(query.cursor)
    request = ListShared(call.caller, query.limit, start)
    asking = (call.grid.bus.ask(routes.partition(number), request) for number in range(USER_PARTITIONS))
    return merged(await asyncio.gather(*asking), query.limit)


def merged(pages: list[ApplicationPage], limit: int) -> ApplicationPage:
    """It ends where any of the pages may have left something out."""
    found = sorted((each for page in pages for each in page.applications), key=lambda each: -int(each.id))
    cursors = [page.next_cursor for page in pages] + [each.id for each in found[limit:]]
    cursor = max(filter(None, cursors), key=int, default=None)
    return ApplicationPage([each for each in found if int(each.id) > int(cursor or -1)], cursor)


def _change(verb: str, audience: Audience | None) -> Change:
    return Change(Verb(verb), check_audience(audience or Audience()))
