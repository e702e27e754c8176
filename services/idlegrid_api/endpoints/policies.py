from typing import TypeVar

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.errors import UnavailableError
from idlegrid_model.names import check_group_name, check_names_in, check_user_name
from idlegrid_model.policies import GroupChange, GroupStatus, UserChange, UserStatus
from idlegrid_model.requests import ListGroups, ListUsers, RemoveGroup, SetGroup, SetUser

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


def _named(name: str, listed: list[StatusT]) -> StatusT:
    for each in listed:
        if each.name == name:
            return each
    raise UnavailableError(f"the change to {name} is stored, but the scheduler does not show it; try again shortly")
