"""Who may call an endpoint. Each states one rule, which the OpenAPI document repeats as `x-access`."""

from enum import StrEnum

from idlegrid_model.errors import ForbiddenError
from idlegrid_model.tokens import Caller, Role


class Access(StrEnum):
    """The role is checked before the endpoint is called. The rest is for whoever knows the thing to check."""

    ANY_TOKEN = "any-token"
    SIGNING_IN = "people-and-tickets"
    PEOPLE = "people"
    READERS = "readers"
    OWNER = "owner"
    GROUP_ADMINS = "group-administrators"
    ADMINS = "administrators"

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]

    @property
    def is_administrative(self) -> bool:
        return self in (Access.GROUP_ADMINS, Access.ADMINS)

    def check_role(self, caller: Caller) -> None:
        if caller.has_only_ticket and self is not Access.SIGNING_IN:
            raise ForbiddenError("a ticket only signs a browser in to the console")
        if caller.role is not Role.ADMIN and self is Access.ADMINS:
            raise ForbiddenError(f"a token with the role {caller.role} may not do this; it takes admin")
        if caller.role not in (Role.ADMIN, Role.USER) and self is not Access.ANY_TOKEN:
            raise ForbiddenError(f"a token with the role {caller.role} may not do this; it takes admin or user")


_MEANINGS = {
    Access.ANY_TOKEN: "Any token will do, a worker's too.",
    Access.SIGNING_IN: "For any user, and the only kind of route that takes a ticket to the console.",
    Access.PEOPLE: "For any user. It tells nothing of what is another's, unless that is shared with the caller.",
    Access.READERS: "For the owner, those with whom it is shared, and administrators. To others it does not exist.",
    Access.OWNER: "For the owner and administrators. To those with whom it is not shared, it does not exist.",
    Access.GROUP_ADMINS: "For the administrators of the grid, and those of that group of workers.",
    Access.ADMINS: "For the administrators of the grid.",
}
