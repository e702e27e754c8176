"""From keywords to checked changes of users and groups."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import UNSET

from idlegrid_model.errors import InvalidError
from idlegrid_model.hours import check_time_zone, parse_hours
from idlegrid_model.names import check_names_in
from idlegrid_model.policies import GroupChange, GroupPolicy, GroupStatus, UserChange
from idlegrid_model.quotas import QuotaChange

ChangeT = TypeVar("ChangeT", UserChange, GroupChange, QuotaChange)

_LISTS = ("groups", "administrators", "allowed", "preferred")


def user_change(**given: object) -> UserChange:
    return _checked(given, UserChange)


def quota_change(**given: object) -> QuotaChange:
    return _checked(given, QuotaChange)


def group_change(**given: object) -> GroupChange:
    change = _checked(given, GroupChange)
    if isinstance(change.hours, str):
        parse_hours(change.hours)
    return change


def _checked(given: Mapping[str, object], kind: type[ChangeT]) -> ChangeT:
    values = {key: _names(value) if key in _LISTS else value for key, value in given.items() if value is not UNSET}
    lists: dict[str, Any] = {key: value for key, value in values.items() if isinstance(value, list)}
    if not isinstance(named := kind(**lists), QuotaChange):
        check_names_in(named)
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        message = re.sub(r"Expected (.*) - at `\$\.(\w+).*", r"\2: expected \1", str(error))
        raise InvalidError(message.replace("`float`", "a number").replace("`int`", "a whole number")) from None


def _names(value: object) -> object:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return list(map(str, value)) if isinstance(value, Iterable) else value


def time_zone_for(name: str, groups: Iterable[GroupStatus]) -> str:
    """For hours that are given without one: the zone that the group has been given, or else this machine's."""
    for group in groups:
        if group.name == name and (group.hours is not None or group.time_zone != GroupPolicy().time_zone):
            return group.time_zone
    return _local_time_zone()


def _local_time_zone() -> str:
    from tzlocal import get_localzone_name

    try:
        return check_time_zone(get_localzone_name() or "")
    except (InvalidError, LookupError, ValueError, OSError):
        raise InvalidError(
            "this machine's time zone has no name; give the time zone of the hours, such as Europe/Berlin"
        ) from None
