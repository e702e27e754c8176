"""The other grids that this one's jobs may run in."""

from collections.abc import Iterable

from idlegrid._access import clean_url
from idlegrid._connection import Connection, named_route
from idlegrid._guests import Hosting
from idlegrid_model.errors import InvalidError
from idlegrid_model.flocks import Flock, FlockStatus, NewFlock
from idlegrid_model.tokens import looks_like_token

Statuses = list[FlockStatus]


class Flocks(Hosting):
    """Reached as `grid.flocks`. For administrators."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(
        self, name: str, url: str, token: str, *, users: Iterable[str] | str | None = None, plain_http: bool = False
    ) -> FlockStatus:
        """Lets jobs that cannot start here run in the grid at `url`, as the user there whom `token` stands for.

        With `users`, only their jobs go. Adding a name again replaces its address, token and users.
        """
        names = users.replace(",", " ").split() if isinstance(users, str) else None if users is None else list(users)
        new = NewFlock(url=clean_url(url), token=token, users=names, plain_http=plain_http)
        return self._connection.call("PUT", _route(name), FlockStatus, new)

    def list(self) -> Statuses:
        return self._connection.get("/flocks", Statuses)

    def remove(self, name: str) -> Flock:
        """The jobs that are there are evicted, and queued here again."""
        return self._connection.call("DELETE", _route(name), Flock, repeatable=False)


def _route(name: str) -> str:
    if looks_like_token(name):
        raise InvalidError("that is a token, or part of one, where the flock's name belongs")
    return named_route("flock", name)
