"""With whom an application, a module or a hosted application is shared. They may read or use it, but not change it."""

from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.tokens import Caller, UserName

MAX_SHARED_WITH = 100

_EVERYONE = "everyone"


class Audience(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    users: Annotated[tuple[UserName, ...], Meta(max_length=MAX_SHARED_WITH)] = ()
    groups: Annotated[tuple[str, ...], Meta(max_length=MAX_SHARED_WITH, description="Groups of users")] = ()
    everyone: bool = False

    def __bool__(self) -> bool:
        return bool(self.users or self.groups or self.everyone)

    def __str__(self) -> str:
        return ", ".join([*self.users, *(f"group {name}" for name in self.groups), *[_EVERYONE] * self.everyone])

    @property
    def labels(self) -> set[str]:
        """One for each user and group."""
        named = {*(f"user:{name}" for name in self.users), *(f"group:{name}" for name in self.groups)}
        return named | {_EVERYONE} if self.everyone else named


def labels_of(caller: Caller) -> set[str]:
    """What is shared under any of these is shared with the caller."""
    return Audience(users=(caller.user,), groups=caller.groups, everyone=True).labels


def includes(audience: Audience | None, caller: Caller) -> bool:
    return audience is not None and (
        audience.everyone or caller.user in audience.users or any(name in audience.groups for name in caller.groups)
    )


def may_read(caller: Caller, owner: str, shared_with: Audience | None) -> bool:
    return caller.may_manage(owner) or includes(shared_with, caller)


def widened(audience: Audience | None, more: Audience) -> Audience:
    if not more:
        raise InvalidError("say with whom to share it: users, groups of users, or everyone")
    before = audience or Audience()
    after = Audience(
        users=tuple(sorted({*before.users, *more.users})),
        groups=tuple(sorted({*before.groups, *more.groups})),
        everyone=before.everyone or more.everyone,
    )
    if max(len(after.users), len(after.groups)) > MAX_SHARED_WITH:
        raise TooLargeError(f"it can be shared with {MAX_SHARED_WITH} users and as many groups; put users in a group")
    return after


def narrowed(audience: Audience | None, fewer: Audience) -> Audience | None:
    """If nobody is named, nobody is left."""
    if not (audience and fewer):
        return None
    after = Audience(
        users=tuple(name for name in audience.users if name not in fewer.users),
        groups=tuple(name for name in audience.groups if name not in fewer.groups),
        everyone=audience.everyone and not fewer.everyone,
    )
    return after or None
