"""What modules and hosted applications have alike: a name that one user owns, and versions that never change."""

import re
from collections.abc import Callable, Iterator, Mapping, Set
from datetime import datetime
from typing import Generic, TypeVar

from idlegrid_coordinator.core.desk import Desk
from idlegrid_coordinator.core.pins import is_of_this_grid
from idlegrid_model.errors import ForbiddenError, NotFoundError
from idlegrid_model.hosted import HostedWorkflow
from idlegrid_model.modules import Module, parse_reference
from idlegrid_model.tokens import Caller
from idlegrid_model.words import suggestion

T = TypeVar("T", Module, HostedWorkflow)


class Versions(Generic[T]):
    def __init__(self, desk: Desk, kind: str, noun: str, type: type[T]) -> None:
        """`kind` names its records, and `noun` is for people."""
        self._desk = desk
        self._kind = kind
        self._noun = noun
        self._all: dict[str, T] = desk.stored(kind, type)
        self._since = desk.stored("since", float).get(f"{kind}s")

    def __iter__(self) -> Iterator[T]:
        """By name, and then lowest first."""
        return iter(sorted(self._all.values(), key=lambda each: (each.name, _order(each.version))))

    def get(self, reference: str) -> T | None:
        return self._all.get(reference)

    def find(self, reference: str) -> list[T]:
        """One version, or all of a name, lowest first."""
        name, version = parse_reference(reference, self._noun)
        if not (versions := self._versions(name)):
            names = {each.name for each in self._all.values()}
            raise NotFoundError(f"there is no {self._noun} {name!r}{suggestion(name, names)}")
        if found := [each for each in versions if version in (None, each.version)]:
            return found
        known = ", ".join(each.version for each in versions)
        raise NotFoundError(f"{self._noun} {name!r} has no version {version}, only {known}")

    def version_for(self, caller: Caller, name: str, asked: str | None, fits: Callable[[T], bool]) -> str:
        """Of something new. Unless one is asked for, the highest if it fits that, or else the next."""
        versions = self._versions(name)
        # The files are kept under the owner's name, so not even an administrator adds to another's.
        if versions and versions[0].owner != caller.user:
            raise ForbiddenError(f"{self._noun} {name!r} belongs to {versions[0].owner}; choose another name")
        if asked or not versions:
            return asked or "1"
        return versions[-1].version if fits(versions[-1]) else _next(versions[-1].version)

    def store(self, item: T, at: datetime) -> None:
        self._all[item.reference] = item
        self._desk.store(self._kind, item.reference, item)
        if self._since is None:
            self._since = at.timestamp()
            self._desk.store("since", f"{self._kind}s", self._since)

    def remove(self, caller: Caller, reference: str) -> list[T]:
        found = self.find(reference)
        if not caller.may_manage(found[0].owner):
            raise ForbiddenError(f"{self._noun} {found[0].name!r} belongs to {found[0].owner}")
        for each in found:
            del self._all[each.reference]
            self._desk.remove(self._kind, each.reference)
        return found

    def released(self, holders: Mapping[str, float], prefix: str, held: Set[str]) -> list[str]:
        """Among the holders with this prefix."""
        unheld = (name for name in holders if name.startswith(prefix) and name not in held)
        return [name for name in unheld if is_of_this_grid(holders[name], self._since)]

    def _versions(self, name: str) -> list[T]:
        return sorted((each for each in self._all.values() if each.name == name), key=lambda each: _order(each.version))


def _order(version: str) -> list[tuple[int, int, str]]:
    """Number by number, so that 1.10 follows 1.9. Letters come before the end, so that 2.0rc1 precedes 2.0."""
    parts = re.findall(r"(\d+)|([A-Za-z]+)", version)
    return [*((2, int(number), "") if number else (0, 0, letters) for number, letters in parts), (1, 0, version)]


def _next(version: str) -> str:
    """With its last number raised."""
    numbered = re.fullmatch(r"(.*?)(\d+)(\D*)", version)
    return f"{numbered[1]}{int(numbered[2]) + 1}{numbered[3]}" if numbered else f"{version}.1"
