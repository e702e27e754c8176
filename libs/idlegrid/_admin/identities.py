"""Who may use a grid: its users, the machines that have enrolled, and volunteers."""

import re

from idlegrid._arguments import Duration, seconds_in
from idlegrid._network.connection import Connection, named_route
from idlegrid_model.errors import InvalidError
from idlegrid_model.identities import Machine
from idlegrid_model.names import check_group_name, check_user_name
from idlegrid_model.tokens import AddedUser, NewToken, NewUser, Role, TokenInfo
from idlegrid_model.volunteers import IssuedVolunteerLink, NewVolunteerLink, VolunteerLink

_LINKS = "/volunteers/links"


class Identities:
    """A part of Admin."""

    _connection: Connection

    def add_user(self, name: str, *, admin: bool = False, expires: Duration | None = None) -> AddedUser:
        """Its `token` is their first, and cannot be shown again."""
        new = NewUser(check_user_name(name), admin, _lifetime(expires))
        return self._connection.call("POST", "/users", AddedUser, new, repeatable=False)

    def remove_user(self, name: str) -> list[TokenInfo]:
        """Revokes all of their tokens. Their applications and files stay."""
        return self._connection.call("DELETE", named_route("user", name), list[TokenInfo], repeatable=False)

    def machines(self) -> list[Machine]:
        """Those that have been revoked too."""
        return self._connection.get("/machines", list[Machine])

    def revoke_machine(self, name: str) -> Machine:
        """Its token is no longer accepted, and its worker is turned away."""
        return self._connection.call("DELETE", named_route("machine", name), Machine, repeatable=False)

    def create_volunteer_link(
        self, *, expires: Duration | None = None, separate_tabs: bool = False
    ) -> IssuedVolunteerLink:
        """Its `url` makes a worker of any browser, and cannot be shown again."""
        new = NewVolunteerLink(_lifetime(expires), separate_tabs)
        return self._connection.call("POST", _LINKS, IssuedVolunteerLink, new, repeatable=False)

    def volunteer_links(self) -> list[VolunteerLink]:
        """Without their secrets."""
        return self._connection.get(_LINKS, list[VolunteerLink])

    def revoke_volunteer_link(self, id: str) -> VolunteerLink:
        """Its tabs are turned away at once."""
        if not re.fullmatch("[0-9a-f]{12}", id):
            raise InvalidError("that is not the id of a volunteer link; `idlegrid volunteers list` shows them")
        return self._connection.call("DELETE", f"{_LINKS}/{id}", VolunteerLink, repeatable=False)


def new_token(role: str, user: str | None, expires: Duration | None, group: str | None, replaces: bool) -> NewToken:
    if role not in tuple(Role):
        raise InvalidError(f"{role!r} is not a role; they are {', '.join(Role)}")
    user, group = None if user is None else check_user_name(user), None if group is None else check_group_name(group)
    return NewToken(Role(role), user, _lifetime(expires), group, replaces)


def _lifetime(expires: Duration | None) -> float | None:
    if (seconds := None if expires is None else seconds_in(expires)) is not None and not seconds > 0:
        raise InvalidError("a token must last for more than no time")
    return seconds
