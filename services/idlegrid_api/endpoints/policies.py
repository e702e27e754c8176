from typing import TypeVar

from msgspec import UNSET

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.errors import NotFoundError, UnavailableError
from idlegrid_model.names import check_group_name, check_names_in, check_user_name
from idlegrid_model.policies import GroupChange, GroupStatus, UserChange, UserStatus
from idlegrid_model.requests import GetRules, ListGroups, ListTokens, ListUsers, RemoveGroup, SetGroup, SetUser
from idlegrid_model.words import suggestion

StatusT = TypeVar("StatusT", UserStatus, GroupStatus)

endpoints = Endpoints()


@endpoints.add("GET", "/users", Access.PEOPLE)
async def list_users(call: Call) -> list[UserStatus]:
    """List the users that have jobs, recent usage or settings, with their shares of the grid.

    All but administrators find only themselves.
    """
    return [user for user in await call.ask_scheduler(ListUsers()) if call.caller.may_manage(user.name)]


@endpoints.add("PATCH", "/users/{name}", Access.ADMINS, audits_body=True)
async def set_user(call: Call, name: str, body: UserChange) -> UserStatus:
    """Change a user's weight, limit on running jobs, quotas or groups. What is left out stays as it is."""
    check_names_in(body)
    if body.guests is not UNSET:
        await _check_known(call, check_user_name(name))
    rules = await call.ask_registry(SetUser(check_user_name(name), body))
    call.grid.storage_quotas.doubt_all()
    return _named(name, await call.ask_scheduler(ListUsers(as_of=rules)))


@endpoints.add("GET", "/groups", Access.PEOPLE)
async def list_groups(call: Call) -> list[GroupStatus]:
    """List the groups of workers, with what is set for each."""
    return await call.ask_scheduler(ListGroups())


@endpoints.add("PATCH", "/groups/{name}", Access.GROUP_ADMINS, audits_body=True)
async def set_group(call: Call, name: str, body: GroupChange) -> GroupStatus:
    """Create or change a group of workers. What is left out stays as it is.

    A group's own administrators may change all of it but its administrators.
    """
    check_names_in(body)
    rules = await call.ask_registry(SetGroup(call.caller, check_group_name(name), body))
    return _named(name, await call.ask_scheduler(ListGroups(as_of=rules)))


@endpoints.add("DELETE", "/groups/{name}", Access.ADMINS)
async def remove_group(call: Call, name: str) -> list[GroupStatus]:
    """Forget what is set for a group, so that anyone may use its workers at any time. Answers the groups."""
    return await call.ask_scheduler(ListGroups(as_of=await call.ask_registry(RemoveGroup(name))))


async def _check_known(call: Call, name: str) -> None:
    """A policy for guests under a mistyped name would leave the token that was meant wide open."""
    known = {call.caller.user, *(token.user for token in await call.ask_registry(ListTokens(call.caller)))}
    if name not in known and name not in (await call.ask_registry(GetRules())).users:
        hint = suggestion(name, known) or f"; `idlegrid user add {name}` makes one"
        raise NotFoundError(f"there is no user {name!r}{hint}")


def _named(name: str, listed: list[StatusT]) -> StatusT:
    for each in listed:
        if each.name == name:
            return each
    raise UnavailableError(f"the change to {name} is stored, but the scheduler does not show it; try again shortly")
