"""Volunteer links. Each is a token of a kind that only the gateways' door for volunteers takes."""

from datetime import UTC, datetime

from msgspec.structs import asdict

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.endpoints.tokens import end_of, new_token_id
from idlegrid_api.routing import Endpoints
from idlegrid_model.errors import NotFoundError
from idlegrid_model.requests import AddToken, ListTokens, RevokeToken
from idlegrid_model.tokens import Role, Token, TokenInfo, TokenKind, new_secret
from idlegrid_model.volunteers import VOLUNTEER_PAGE_PATH, IssuedVolunteerLink, NewVolunteerLink, VolunteerLink
from idlegrid_runtime.listeners import for_other_machines

endpoints = Endpoints()


@endpoints.add("POST", "/volunteers/links", Access.ADMINS, status=201, audits_body=True)
async def create_volunteer_link(call: Call, body: NewVolunteerLink | None) -> IssuedVolunteerLink:
    """Create a link that makes a worker of any browser that opens it. It gets only jobs with `volunteers`."""
    wanted, token, now = body or NewVolunteerLink(), Token(new_secret()), datetime.now(UTC)
    info = TokenInfo(
        id=new_token_id(),
        user=call.caller.user,
        role=Role.WORKER,
        created=now,
        expires=end_of(now, wanted.expires),
        kind=TokenKind.VOLUNTEERS,
        separate_tabs=wanted.separate_tabs,
    )
    call.trail.subject = info.id
    voucher = call.grid.authenticator.voucher_for(token.digest, info.user, info.role, kind=info.kind)
    await call.ask_registry(AddToken(token.digest, info, voucher, False))
    page = for_other_machines(call.http, call.absolute(VOLUNTEER_PAGE_PATH))
    return IssuedVolunteerLink(**asdict(_as_link(info)), url=f"{page}#{token}")


@endpoints.add("GET", "/volunteers/links", Access.ADMINS)
async def list_volunteer_links(call: Call) -> list[VolunteerLink]:
    """List the volunteer links that have not been revoked."""
    tokens = await call.ask_registry(ListTokens(call.caller))
    return [_as_link(each) for each in tokens if each.kind is TokenKind.VOLUNTEERS]


@endpoints.add("DELETE", "/volunteers/links/{id}", Access.ADMINS)
async def revoke_volunteer_link(call: Call, id: str) -> VolunteerLink:
    """Revoke a volunteer link. Its tabs are turned away at once, and their jobs run elsewhere."""
    if not any(each.id == id for each in await list_volunteer_links(call)):
        raise NotFoundError(f"there is no volunteer link with the id {id!r}; `idlegrid volunteers list` shows them")
    return _as_link(await call.ask_registry(RevokeToken(call.caller, id)))


def _as_link(info: TokenInfo) -> VolunteerLink:
    return VolunteerLink(
        id=info.id, user=info.user, created=info.created, expires=info.expires, separate_tabs=info.separate_tabs
    )
