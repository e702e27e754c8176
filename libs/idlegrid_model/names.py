"""Checks of the names of users and groups, with errors that are plainer than a pattern."""

import re

import msgspec

from idlegrid_model.errors import InvalidError
from idlegrid_model.policies import GROUP_NAME, GroupChange, GuestChange, UserChange
from idlegrid_model.sharing import Audience
from idlegrid_model.tokens import UserName


def check_user_name(name: str) -> str:
    try:
        # The pattern's $ would let a line end through.
        if name.isprintable():
            return msgspec.convert(name, UserName)
    except msgspec.ValidationError:
        pass
    raise InvalidError(f"{name[:100]!r} is not a user's name: use up to 64 letters, digits and _ . @ -")


def check_group_name(name: str) -> str:
    if not re.fullmatch(GROUP_NAME, name):
        raise InvalidError(f"{name[:100]!r} is not a group's name: use up to 64 small letters, digits and _ . -")
    return name


def check_names_in(change: UserChange | GroupChange | GuestChange) -> None:
    if isinstance(change, GuestChange):
        users, groups = change.users or [], change.groups or []
    elif isinstance(change, UserChange):
        users, groups = [], change.groups or []
        if change.guests:
            check_names_in(change.guests)
    else:
        users, groups = change.administrators or [], [*(change.allowed or ()), *(change.preferred or ())]
    for name in users:
        check_user_name(name)
    for name in groups:
        check_group_name(name)


def check_audience(audience: Audience) -> Audience:
    for name in audience.users:
        check_user_name(name)
    for name in audience.groups:
        check_group_name(name)
    return audience
