"""What modules and hosted applications have alike: each user's own names, and versions that never change."""

import re
from collections.abc import Callable, Iterator, Mapping, Set
from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from idlegrid_coordinator.core.grid.desk import Desk
from idlegrid_coordinator.core.jobs.pins import is_of_this_grid
from idlegrid_model.errors import ForbiddenError, InvalidError, NotFoundError
from idlegrid_model.hosted import HostedWorkflow
from idlegrid_model.modules import Module, parse_reference
from idlegrid_model.shares import Change, Shared
from idlegrid_model.sharing import Audience, includes, may_read
from idlegrid_model.tokens import Caller, Role
from idlegrid_model.words import listing, suggestion

T = TypeVar("T", Module, HostedWorkflow)


class _Sharing(Struct):
    """Of all of a name's versions."""

    audience: Audience | None = None
    is_official: bool = False
    """Its owner shared it as an administrator, so others need not name the owner."""


class Versions(Generic[T]):
    def __init__(self, desk: Desk, kind: str, noun: str, type: type[T]) -> None:
        """`kind` names its records, and `noun` is for people."""
        self._desk = desk
        self._kind = kind
        self._noun = noun
        self._all: dict[str, T] = desk.stored(kind, type)
        self._sharing = desk.stored(f"{kind}-sharing", _Sharing)
        self._since = desk.stored("since", float).get(f"{kind}s")

    def __iter__(self) -> Iterator[T]:
        return iter(self._all.values())

    def get(self, full_reference: str) -> T | None:
        return self._all.get(full_reference)

    def shown(self, item: T) -> T:
        return replace(item, shared_with=self._sharing_of(item).audience)

    def may_use(self, caller: Caller, item: T) -> bool:
        return may_read(caller, item.owner, self._sharing_of(item).audience)

    def seen_by(self, caller: Caller, *, only_shared: bool = False) -> list[T]:
        """By name and owner, and then lowest first."""
        found = [self.shown(each) for each in self if self.may_use(caller, each)]
        if only_shared:
            found = [each for each in found if each.owner != caller.user and includes(each.shared_with, caller)]
        return sorted(found, key=lambda each: (each.name, each.owner, _order(each.version)))

    def find(self, caller: Caller, reference: str) -> list[T]:
        """One version, or all of a name, lowest first. What the caller may not see has no bearing on the answer."""
        name, version, owner = parse_reference(reference, self._noun)
        written = name if owner is None else f"{owner}/{name}"
        versions = self._versions(owner or self._meant_owner(caller, name), name)
        if not (versions and self.may_use(caller, versions[0])):
            raise NotFoundError(f"there is no {self._noun} {written!r}{self._hint(caller, name, written)}")
        if found := [self.shown(each) for each in versions if version in (None, each.version)]:
            return found
        known = ", ".join(each.version for each in versions)
        raise NotFoundError(f"{self._noun} {written!r} has no version {version}, only {known}")

    def version_for(self, caller: Caller, name: str, asked: str | None, fits: Callable[[T], bool]) -> str:
        """Of something new of the caller's. Unless one is asked for, the highest if it fits that, or else the next."""
        versions = self._versions(caller.user, name)
        if asked or not versions:
            return asked or "1"
        return versions[-1].version if fits(versions[-1]) else _next(versions[-1].version)

    def store(self, item: T, at: datetime) -> None:
        self._all[item.full_reference] = item
        self._desk.store(self._kind, item.full_reference, item)
        if self._since is None:
            self._since = at.timestamp()
            self._desk.store("since", f"{self._kind}s", self._since)

    def remove(self, caller: Caller, reference: str) -> list[T]:
        found = self._to_change(caller, reference)
        for each in found:
            del self._all[each.full_reference]
            self._desk.remove(self._kind, each.full_reference)
        if not self._versions(found[0].owner, found[0].name):
            self._keep(found[0], _Sharing())
        return found

    def share(self, caller: Caller, reference: str, change: Change) -> Shared:
        item = self._to_change(caller, reference)[0]
        if parse_reference(reference, self._noun).version is not None:
            raise InvalidError(f"all versions of a {self._noun} are shared together; leave out @{item.version}")
        before = self._sharing_of(item)
        is_official = before.is_official or (caller.role is Role.ADMIN and caller.user == item.owner)
        self._keep(item, after := _Sharing(change.applied_to(before.audience), is_official))
        return Shared(subject=_full_name(item), owner=item.owner, shared_with=after.audience)

    def released(self, holders: Mapping[str, float], prefix: str, held: Set[str]) -> list[str]:
        """Among the holders with this prefix."""
        unheld = (name for name in holders if name.startswith(prefix) and name not in held)
        return [name for name in unheld if is_of_this_grid(holders[name], self._since)]

    def _to_change(self, caller: Caller, reference: str) -> list[T]:
        found = self.find(caller, reference)
        if not caller.may_manage(found[0].owner):
            raise ForbiddenError(f"{self._noun} {found[0].name!r} belongs to {found[0].owner}, who only shares it")
        return found

    def _meant_owner(self, caller: Caller, name: str) -> str:
        """Never an ordinary user, who could otherwise have others run a program by sharing it under a likely name."""
        named = [each for each in self if each.name == name]
        sharings = {each.owner: self._sharing_of(each) for each in named}
        official = [owner for owner, each in sharings.items() if each.is_official and includes(each.audience, caller)]
        return official[0] if len(official) == 1 and caller.user not in sharings else caller.user

    def _hint(self, caller: Caller, name: str, written: str) -> str:
        seen = self.seen_by(caller)
        if alike := sorted({_full_name(each) for each in seen if each.name == name}):
            return f"; name it with its owner, as in {listing(alike, 'or')}"
        return suggestion(written, {each.name if each.owner == caller.user else _full_name(each) for each in seen})

    def _sharing_of(self, item: T) -> _Sharing:
        return self._sharing.get(_full_name(item)) or _Sharing()

    def _keep(self, item: T, sharing: _Sharing) -> None:
        if sharing.audience:
            self._sharing[_full_name(item)] = sharing
            self._desk.store(f"{self._kind}-sharing", _full_name(item), sharing)
        elif self._sharing.pop(_full_name(item), None):
            self._desk.remove(f"{self._kind}-sharing", _full_name(item))

    def _versions(self, owner: str, name: str) -> list[T]:
        named = (each for each in self if each.name == name and each.owner == owner)
        return sorted(named, key=lambda each: _order(each.version))


def _full_name(item: Module | HostedWorkflow) -> str:
    return f"{item.owner}/{item.name}"


def _order(version: str) -> list[tuple[int, int, str]]:
    """Number by number, so that 1.10 follows 1.9. Letters come before the end, so that 2.0rc1 precedes 2.0."""
    parts = re.findall(r"(\d+)|([A-Za-z]+)", version)
    return [*((2, int(number), "") if number else (0, 0, letters) for number, letters in parts), (1, 0, version)]


def _next(version: str) -> str:
    """With its last number raised."""
    numbered = re.fullmatch(r"(.*?)(\d+)(\D*)", version)
    return f"{numbered[1]}{int(numbered[2]) + 1}{numbered[3]}" if numbered else f"{version}.1"
