import secrets
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from msgspec.structs import asdict

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.errors import ForbiddenError, InvalidError, UnavailableError
from idlegrid_model.identities import RemoveUser
from idlegrid_model.names import check_group_name, check_user_name
from idlegrid_model.policies import GroupChange, UserChange
from idlegrid_model.requests import AddToken, GetRules, ListTokens, RevokeToken, SetGroup, SetUser
from idlegrid_model.spec import seconds_in
from idlegrid_model.tokens import AddedUser, IssuedToken, NewToken, NewUser, Role, Token, TokenInfo, new_secret
from idlegrid_runtime.auth import token_digest
from idlegrid_runtime.listeners import for_other_machines

endpoints = Endpoints()

_LONGEST_LIFE = timedelta(days=36_500)


@endpoints.add("POST", "/tokens", Access.GROUP_ADMINS, status=201, audits_body=True)
async def create_token(call: Call, body: NewToken) -> IssuedToken:
    """Create a token. It is shown only this once; a join token, whose role is `worker`, carries the address to dial.

    A group's administrators may create join tokens for their group.
    """
    caller = call.caller
    is_for_own_group = (
        body.role is Role.WORKER and body.group in caller.administers and body.user in (None, caller.user)
    )
    if caller.role is not Role.ADMIN and not is_for_own_group:
        raise ForbiddenError("only an administrator may create tokens; a group's may create join tokens with its group")
    if body.role is not Role.WORKER and (body.group is not None or body.replaces):
        raise InvalidError("only a join token, with the role worker, takes a group or replaces machines")
    return await _issue(call, body)


@endpoints.add("GET", "/tokens", Access.PEOPLE)
async def list_tokens(call: Call) -> list[TokenInfo]:
    """List the caller's tokens and their groups' join tokens, or for an administrator, all."""
    return await call.ask_registry(ListTokens(call.caller))


@endpoints.add("DELETE", "/tokens/{id}", Access.OWNER, audited=True)
async def revoke_token(call: Call, id: str) -> TokenInfo:
    """Revoke a token, by its id or the SHA-256 of its secret.

    Browsers that it has signed in are signed out. Machines that have enrolled with it stay.
    """
    revoked = await call.ask_registry(RevokeToken(call.caller, id))
    call.concerns(revoked.user)
    return revoked


@endpoints.add("POST", "/users", Access.ADMINS, status=201, audits_body=True)
async def add_user(call: Call, body: NewUser) -> AddedUser:
    """Add a user, and get their first token."""
    issued = await _issue(call, NewToken(Role.ADMIN if body.admin else Role.USER, body.name, body.expires), first=True)
    # So that they are listed before their first job. The token is worth more than that.
    with suppress(UnavailableError):
        await call.ask_registry(SetUser(body.name, UserChange()))
    return AddedUser(**asdict(issued), name=body.name)


@endpoints.add("DELETE", "/users/{name}", Access.ADMINS)
async def remove_user(call: Call, name: str) -> list[TokenInfo]:
    """Revoke and list a user's tokens, and take them out of all groups. Their applications and files stay."""
    call.concerns(check_user_name(name))
    revoked = await call.ask_registry(RemoveUser(name))
    # With no token to revoke, the name's settings were removed, and must not be made again.
    rules = await call.ask_registry(SetUser(name, UserChange(groups=[])) if revoked else GetRules())
    for group, policy in rules.groups.items():
        if name in policy.administrators:
            others = [each for each in policy.administrators if each != name]
            await call.ask_registry(SetGroup(call.caller, group, GroupChange(administrators=others)))
    return revoked


def new_token_id() -> str:
    return secrets.token_hex(6)


def end_of(now: datetime, life: float | str | None) -> datetime | None:
    if (seconds := seconds_in(life)) is None:
        return None
    if not 0 < seconds <= _LONGEST_LIFE.total_seconds():
        raise InvalidError(f"a token must last for more than no time, and for {_LONGEST_LIFE.days:,} days at most")
    return now + timedelta(seconds=seconds)


async def _issue(call: Call, wanted: NewToken, *, first: bool = False) -> IssuedToken:
    expires = end_of(now := datetime.now(UTC), wanted.expires)
    url = call.worker_url if wanted.role is Role.WORKER else call.absolute("") if call.grid.tls_pin else None
    token = Token(new_secret(), url and for_other_machines(call.http, url), call.grid.tls_pin)
    info = TokenInfo(
        id=new_token_id(),
        user=check_user_name(wanted.user or call.caller.user),
        role=wanted.role,
        created=now,
        expires=expires,
        group=None if wanted.group is None else check_group_name(wanted.group),
        replaces=wanted.replaces,
    )
    call.trail.subject = info.id
    call.concerns(info.user)
    if (issuer := await call.grid.authenticator.check(token_digest(call.http))).parent is not None:
        call.trail.details.append(f"by the browser {issuer.id}, of the token {issuer.parent}")
    voucher = call.grid.authenticator.voucher_for(token.digest, info.user, info.role)
    await call.ask_registry(AddToken(token.digest, info, voucher, first))
    return IssuedToken(**asdict(info), token=str(token))
