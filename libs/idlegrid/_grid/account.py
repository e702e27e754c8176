"""The caller's account: tokens, quotas, usage and prices."""

from typing import TYPE_CHECKING

from idlegrid._arguments import Duration, Names, Time
from idlegrid._network.connection import Connection, named_route, route
from idlegrid_model.errors import InvalidError
from idlegrid_model.tokens import IssuedToken, TokenInfo, looks_like_token, pasted_token
from idlegrid_model.views import GridInfo

if TYPE_CHECKING:
    from idlegrid._grid.usage import Usage
    from idlegrid_model.prices import PriceList
    from idlegrid_model.quotas import QuotaStatus


class Account:
    """A part of Grid."""

    _connection: Connection

    def create_token(
        self,
        role: str,
        *,
        user: str | None = None,
        expires: Duration | None = None,
        group: str | None = None,
        replaces: bool = False,
    ) -> IssuedToken:
        """With the role `worker` it is a join token, which may bind its machines to a `group`."""

        from idlegrid._admin.identities import new_token

        request = new_token(role, user, expires, group, replaces)
        return self._connection.call("POST", "/tokens", IssuedToken, request, repeatable=False)

    def tokens(self) -> list[TokenInfo]:
        """The caller's, or for an administrator everyone's. Their secrets are not among them."""
        return self._connection.get("/tokens", list[TokenInfo])

    def revoke_token(self, id: str) -> TokenInfo:
        """By its id, or by the token itself, of which only the hash is sent."""
        if looks_like_token(id):
            id = pasted_token(id).digest
        if not id.strip(". "):
            raise InvalidError(f"{id!r} is not a token's id; `idlegrid token list` shows them")
        return self._connection.call("DELETE", route("tokens", id), TokenInfo, repeatable=False)

    def quota(self, user: str | None = None) -> "QuotaStatus":
        """The caller's quotas, and how much of each is used. An administrator may name another user."""
        from idlegrid_model.quotas import QuotaStatus

        name = self._connection.get("/info", GridInfo).user if user is None else user
        return self._connection.get(named_route("user", name, "quota"), QuotaStatus)

    def usage(
        self,
        by: Names = "user",
        *,
        since: Time | None = None,
        until: Time | None = None,
        time_zone: str | None = None,
        user: str | None = None,
        application: str | int | None = None,
        group: str | None = None,
        limit: int | None = None,
    ) -> "Usage":
        """What ended attempts and reservations have used and cost. A duration stands for so long ago.

        `by` has any of user, application and group, and one of hour, day, week and month.
        """
        from idlegrid._grid.usage import read_usage

        filters = {"user": user, "application": application, "group": group, "limit": limit}
        return read_usage(self._connection, by, since, until, time_zone, **filters)

    def prices(self) -> "PriceList":
        """For an hour of a CPU, a GiB of memory and a GPU: by default, and in the groups that have their own."""
        from idlegrid_model.prices import PriceList

        return self._connection.get("/prices", PriceList)
