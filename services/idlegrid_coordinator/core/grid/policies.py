"""What is set for users and for groups of workers, and who may set it."""

from typing import Any

from msgspec import UNSET, Struct
from msgspec.structs import asdict, replace

from idlegrid_coordinator.core.grid.desk import Desk, Handlers
from idlegrid_model.checks import check_size
from idlegrid_model.errors import ForbiddenError, NotFoundError
from idlegrid_model.expressions import check_expression
from idlegrid_model.hours import check_time_zone, parse_hours
from idlegrid_model.identities import RemoveUser
from idlegrid_model.ledgers import SetPrices
from idlegrid_model.policies import GroupPolicy, GuestChange, GuestPolicy, UserPolicy
from idlegrid_model.prices import Prices
from idlegrid_model.requests import RemoveGroup, SetGroup, SetUser
from idlegrid_model.tokens import Role
from idlegrid_model.words import suggestion


class Policies:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.users = desk.stored("user-policy", UserPolicy)
        self.groups = desk.stored("group", GroupPolicy)
        self.prices = desk.stored("prices", Prices).get("default", Prices())
        self.handlers: Handlers = {SetUser: self._set_user, SetGroup: self._set_group, RemoveGroup: self._remove_group}
        self.handlers |= {SetPrices: self._set_prices, RemoveUser: self._remove_user}

    def _set_user(self, request: SetUser) -> None:
        user, given = self.users.get(request.name, UserPolicy()), given_in(request.change, or_default=True)
        if "guests" in given:
            given["guests"] = _changed_guests(user.guests, given["guests"])
        self.users[request.name] = replace(user, **given)
        self._desk.store("user-policy", request.name, self.users[request.name])

    def _remove_user(self, request: RemoveUser) -> None:
        if self.users.pop(request.name, None) is None:
            raise NotFoundError(f"no user {request.name!r} has a token or settings")
        self._desk.remove("user-policy", request.name)

    def _set_group(self, request: SetGroup) -> None:
        group, given = self.groups.get(request.name, GroupPolicy()), given_in(request.change)
        if request.caller.role is not Role.ADMIN:
            if request.caller.user not in group.administrators:
                raise ForbiddenError(f"{request.caller.user} is not an administrator of the group {request.name}")
            if set(given.get("administrators", group.administrators)) != set(group.administrators):
                raise ForbiddenError("only an administrator of the grid may choose a group's administrators")
        if given.get("hours") is not None:
            parse_hours(given["hours"])
        if "time_zone" in given:
            given["time_zone"] = check_time_zone(given["time_zone"])
        if given.get("disk") is not None:
            given["disk"] = check_size(given["disk"], "disk")
        if given.get("prices") is not None:
            given["prices"] = given["prices"].applied_to(group.prices or self.prices)
        self.groups[request.name] = replace(group, **given)
        self._desk.store("group", request.name, self.groups[request.name])

    def _set_prices(self, request: SetPrices) -> None:
        self.prices = request.change.applied_to(self.prices)
        self._desk.store("prices", "default", self.prices)

    def _remove_group(self, request: RemoveGroup) -> None:
        if self.groups.pop(request.name, None) is None:
            raise NotFoundError(f"nothing is set for a group {request.name!r}{suggestion(request.name, self.groups)}")
        self._desk.remove("group", request.name)


def _changed_guests(policy: GuestPolicy, change: GuestChange) -> GuestPolicy:
    if isinstance(change.requirements, str):
        check_expression(change.requirements, "requirements")
    return replace(policy, **given_in(change))


def given_in(change: Struct, *, or_default: bool = False) -> dict[str, Any]:
    given = {name: value for name, value in asdict(change).items() if value is not UNSET}
    if (size := given.get("max_stored")) is not None and not (or_default and size == "default"):
        given["max_stored"] = check_size(size, "max_stored")
    return {name: list(dict.fromkeys(value)) if isinstance(value, list) else value for name, value in given.items()}
