"""The other grids that this one's jobs may run in, and whose jobs it takes from others."""

from msgspec import UNSET, UnsetType

from idlegrid._admin.policies import guest_change
from idlegrid._arguments import Names
from idlegrid._network.access import clean_url
from idlegrid._network.connection import Connection, named_route
from idlegrid_model.errors import InvalidError
from idlegrid_model.flocks import Flock, FlockStatus, NewFlock
from idlegrid_model.policies import GuestPolicy, UserChange, UserStatus
from idlegrid_model.tokens import looks_like_token

# Within the class, `list` is its method.
Statuses = list[FlockStatus]
Users = list[UserStatus]


class Flocks:
    """Reached as `grid.flocks`. For administrators.

    Guests come with the token of one of this grid's users, so the policy for them is that user's `guests`.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(
        self, name: str, url: str, token: str, *, users: Names | None = None, plain_http: bool = False
    ) -> FlockStatus:
        """Lets jobs that cannot start here run in the grid at `url`, as the user there whom `token` stands for.

        With `users`, only their jobs go. Adding a name again replaces its address, token and users.
        """
        names = users.replace(",", " ").split() if isinstance(users, str) else None if users is None else list(users)
        new = NewFlock(url=clean_url(url), token=token, users=names, plain_http=plain_http)
        return self._connection.call("PUT", _route(name), FlockStatus, new)

    def list(self) -> Statuses:
        """The grids that have been added, and how the link to each stands."""
        return self._connection.get("/flocks", Statuses)

    def remove(self, name: str) -> Flock:
        """The jobs that are there are evicted, and queued here again."""
        return self._connection.call("DELETE", _route(name), Flock, repeatable=False)

    def allow(
        self,
        user: str,
        *,
        users: Names | UnsetType | None = UNSET,
        groups: Names | UnsetType | None = UNSET,
        requirements: str | UnsetType | None = UNSET,
        max_running: int | UnsetType | None = UNSET,
    ) -> UserStatus:
        """Takes guests with this user's token. What is left out stays as it is, and None lifts a limit.

        `users` are the other grid's. `groups` and `requirements` choose among this grid's workers.
        """
        return self._change_guests(
            user, allowed=True, users=users, groups=groups, requirements=requirements, max_running=max_running
        )

    def deny(self, user: str) -> UserStatus:
        """Takes no more guests with this user's token, and evicts those that are running."""
        return self._change_guests(user, allowed=False)

    def guests(self) -> Users:
        """The users that have guests running, or a policy for them. All but administrators find only themselves."""
        users = self._connection.get("/users", Users)
        return [each for each in users if each.running_guests or each.guests != GuestPolicy()]

    def _change_guests(self, user: str, **given: object) -> UserStatus:
        change = UserChange(guests=guest_change(**given))
        return self._connection.call("PATCH", named_route("user", user), UserStatus, change)


def _route(name: str) -> str:
    if looks_like_token(name):
        raise InvalidError("that is a token, or part of one, where the flock's name belongs")
    return named_route("flock", name)
