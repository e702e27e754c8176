"""Whose jobs a grid takes from other grids."""

from collections.abc import Iterable

from msgspec import UNSET, UnsetType

from idlegrid._connection import Connection, named_route
from idlegrid_model.policies import GuestPolicy, UserChange, UserStatus


class Hosting:
    """Guests come with the token of one of this grid's users, so the policy for them is that user's `guests`."""

    _connection: Connection

    def allow(
        self,
        user: str,
        *,
        users: Iterable[str] | str | UnsetType | None = UNSET,
        groups: Iterable[str] | str | UnsetType | None = UNSET,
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

    def guests(self) -> list[UserStatus]:
        """The users that have guests running, or a policy for them. All but administrators find only themselves."""
        users = self._connection.get("/users", list[UserStatus])
        return [each for each in users if each.running_guests or each.guests != GuestPolicy()]

    def _change_guests(self, user: str, **given: object) -> UserStatus:
        from idlegrid._policies import guest_change

        change = UserChange(guests=guest_change(**given))
        return self._connection.call("PATCH", named_route("user", user), UserStatus, change)
