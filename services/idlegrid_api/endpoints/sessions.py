"""Signing a browser in, so that a user's own token is never in an address or in the browser's storage."""

from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from msgspec.structs import asdict

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.endpoints.tokens import new_token_id
from idlegrid_api.routing import Endpoints
from idlegrid_model import routes
from idlegrid_model.addresses import CONSOLE_PATH
from idlegrid_model.errors import ForbiddenError
from idlegrid_model.identities import DeriveToken
from idlegrid_model.ids import GRID_PARTITION, parse_target
from idlegrid_model.requests import RevokeToken
from idlegrid_model.tokens import (
    ConsoleLink,
    IssuedToken,
    NewConsoleLink,
    Session,
    Token,
    TokenInfo,
    TokenKind,
    new_secret,
)
from idlegrid_runtime.auth import token_digest

endpoints = Endpoints()

_LIVES = {TokenKind.TICKET: timedelta(minutes=2), TokenKind.BROWSER: timedelta(days=30)}
# Nothing begets its own kind, or a stolen token could renew itself.
_MADE_WITH = {TokenKind.TICKET: {TokenKind.STANDARD}, TokenKind.BROWSER: {TokenKind.STANDARD, TokenKind.TICKET}}


@endpoints.add("POST", "/console/links", Access.PEOPLE, status=201, audited=True)
async def create_console_link(call: Call, body: NewConsoleLink | None) -> ConsoleLink:
    """Create a link that signs one browser in to the console as the caller, within two minutes."""
    page = _page_of(body.at if body else None)
    ticket = await _derive(call, TokenKind.TICKET)
    assert ticket.expires is not None
    return ConsoleLink(url=f"{call.absolute(CONSOLE_PATH)}#{page}?ticket={ticket.token}", expires=ticket.expires)


@endpoints.add("POST", "/console/session", Access.SIGNING_IN, status=201, audited=True, internal=True)
async def sign_in(call: Call) -> IssuedToken:
    """Get a token for a browser, with a user's token or a link's ticket, which that spends.

    It lasts for 30 days, and ends sooner if the user's token does.
    """
    return await _derive(call, TokenKind.BROWSER)


@endpoints.add("GET", "/console/session", Access.SIGNING_IN, internal=True)
async def get_session(call: Call) -> Session:
    """Get whom the token stands for, and its id. It does not spend a ticket."""
    caller, credential = call.caller, await call.grid.authenticator.check(token_digest(call.http))
    return Session(
        user=caller.user,
        role=caller.role,
        administers=list(caller.administers),
        token_id=credential.id,
        kind=credential.kind,
    )


@endpoints.add("DELETE", "/console/session", Access.SIGNING_IN, audited=True, internal=True)
async def sign_out(call: Call) -> TokenInfo:
    """Revoke the browser's token or the ticket that this is sent with."""
    credential = await call.grid.authenticator.check(digest := token_digest(call.http))
    if credential.kind is TokenKind.STANDARD:
        raise ForbiddenError("that is not a browser's token; `idlegrid token revoke` revokes any")
    call.trail.subject = credential.id
    # Not by `ask_registry`, which would doubt every token: this one has no others that end with it.
    revoked = await call.grid.bus.ask(routes.partition(GRID_PARTITION), RevokeToken(call.caller, credential.id))
    call.grid.authenticator.forget([digest])
    return revoked


def _page_of(id: str | None) -> str:
    if id is None:
        return "/"
    target = parse_target(id)
    if target.job is None and target.index is None:
        return f"/applications/{target.application}"
    return f"/jobs/{quote(str(target), safe='')}"


async def _derive(call: Call, kind: TokenKind) -> IssuedToken:
    authenticator, digest = call.grid.authenticator, token_digest(call.http)
    source = await authenticator.check(digest)
    if source.kind not in _MADE_WITH[kind]:
        raise ForbiddenError("a browser's token cannot sign another browser in; use your own")
    token, now = Token(new_secret()), datetime.now(UTC)
    info = TokenInfo(
        id=new_token_id(),
        user=call.caller.user,
        role=call.caller.role,
        created=now,
        expires=now + _LIVES[kind],
        kind=kind,
        parent=source.parent or source.id,
    )
    call.trail.subject = info.id
    call.trail.details.append(f"from the token {info.parent}")
    voucher = authenticator.voucher_for(token.digest, info.user, info.role, info.parent)
    request = DeriveToken(token.digest, info, voucher, None if authenticator.is_preset(digest) else digest)
    return IssuedToken(**asdict(await call.ask_registry(request)), token=str(token))
