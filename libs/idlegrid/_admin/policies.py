"""From keywords to checked changes of users, groups, prices and retention."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import UNSET
from msgspec.structs import asdict

from idlegrid._arguments import Duration, converted, seconds_in
from idlegrid_model.errors import InvalidError
from idlegrid_model.hours import check_time_zone, parse_hours
from idlegrid_model.names import check_names_in
from idlegrid_model.policies import GroupChange, GroupPolicy, GroupStatus, GuestChange, UserChange
from idlegrid_model.prices import MAX_PRICE, PriceChange, Prices
from idlegrid_model.quotas import QuotaChange
from idlegrid_model.views import Retention
from idlegrid_model.words import suggestion

ChangeT = TypeVar("ChangeT", UserChange, GroupChange, GuestChange, QuotaChange)

_LISTS = ("groups", "administrators", "allowed", "preferred", "users")


def user_change(**given: object) -> UserChange:
    return _checked(given, UserChange)


def guest_change(**given: object) -> GuestChange:
    return _checked(given, GuestChange)


def quota_change(**given: object) -> QuotaChange:
    return _checked(given, QuotaChange)


def group_change(**given: object) -> GroupChange:
    prices = given.pop("prices", UNSET)
    change = _checked(given, GroupChange)
    change.prices = prices if prices is None or prices is UNSET else price_change(prices)
    if isinstance(change.hours, str):
        parse_hours(change.hours)
    return change


def price_change(given: object) -> PriceChange:
    """From a CPU's price, a mapping, `Prices`, or text such as `cpu=2,gpu=10`."""
    if isinstance(given, Prices):
        given = asdict(given)
    pairs = (
        _price_pairs(given)
        if isinstance(given, str)
        else given.items()
        if isinstance(given, Mapping)
        else [("cpu", given)]
    )
    prices: dict[str, float] = {}
    for name, price in pairs:
        if name not in PriceChange.__struct_fields__:
            hint = suggestion(str(name), PriceChange.__struct_fields__) or "; there are cpu, memory and gpu"
            raise InvalidError(f"there is no price of {name!r}{hint}")
        if name in prices:
            raise InvalidError(f"the price of {name} is given twice")
        if price is not UNSET:
            prices[name] = _price(name, price)
    return PriceChange(**prices)


def _price_pairs(text: str) -> list[tuple[str, str]]:
    parts = [part.rpartition("=") for part in text.split(",")]
    if not all(sign for _, sign, _ in parts[1:]):
        raise InvalidError(f"{text!r} is not a price; write 0.5 with a point, and several as cpu=1,memory=0.1,gpu=5")
    return [(name.strip().lower() if sign else "cpu", price) for name, sign, price in parts]


def _price(name: str, given: object) -> float:
    with suppress(ValueError):
        if 0 <= (price := float(str(given))) <= MAX_PRICE:
            return abs(price)
    raise InvalidError(f"the price of {name} is a number from 0 to {MAX_PRICE:,.0f}, for an hour; not {given!r}")


def _checked(given: Mapping[str, object], kind: type[ChangeT]) -> ChangeT:
    values = {key: _names(value) if key in _LISTS else value for key, value in given.items() if value is not UNSET}
    lists: dict[str, Any] = {key: value for key, value in values.items() if isinstance(value, list)}
    if not isinstance(named := kind(**lists), QuotaChange):
        check_names_in(named)
    return converted(values, kind)


def _names(value: object) -> object:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return list(map(str, value)) if isinstance(value, Iterable) else value


def time_zone_for(name: str, groups: Iterable[GroupStatus]) -> str:
    """For hours that are given without one: the zone that the group has been given, or else this machine's."""
    for group in groups:
        if group.name == name and (group.hours is not None or group.time_zone != GroupPolicy().time_zone):
            return group.time_zone
    return local_time_zone("hours")


def local_time_zone(of: str) -> str:
    from tzlocal import get_localzone_name

    try:
        return check_time_zone(get_localzone_name() or "")
    except (InvalidError, LookupError, ValueError, OSError):
        raise InvalidError(
            f"this machine's time zone has no name; give the time zone of the {of}, such as Europe/Berlin"
        ) from None


_SHORTEST_RETENTION, _LONGEST_RETENTION = 1, 1e10


def retention_for(period: Duration | None) -> Retention:
    seconds = seconds_in(period)
    if seconds is not None and not _SHORTEST_RETENTION <= seconds <= _LONGEST_RETENTION:
        raise InvalidError("a retention period is from 1 second to 300 years; to keep everything, turn it off")
    return Retention(seconds)
