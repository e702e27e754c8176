"""A DAG as its files describe it, and the same as steps."""

import graphlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from idlegrid_model.errors import InvalidError
from idlegrid_model.graphs import STEP_NAME
from idlegrid_model.limits import bounded_priority
from idlegrid_model.nodes import Node
from idlegrid_model.spec import Step, Workflow

_LONGEST_STEM = 90
_CYCLE_SHOWN = 20
# A line with more edges than this gets a node between its parents and its children.
_MOST_DIRECT_EDGES = 1000


@dataclass
class Member:
    name: str
    """After those of its splices: `splice+node`."""

    place: str
    node: Node
    priority: int = 0
    is_final: bool = False


class Link(NamedTuple):
    parents: Sequence[str]
    children: Sequence[str]
    place: str

    @property
    def is_joined(self) -> bool:
        sizes = len(self.parents), len(self.children)
        return min(sizes) > 1 and sizes[0] * sizes[1] > _MOST_DIRECT_EDGES

    @property
    def size(self) -> int:
        """How many needs it becomes."""
        parents, children = len(self.parents), len(self.children)
        return parents + children if self.is_joined else parents * children


@dataclass
class Dag:
    members: dict[str, Member] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    limits: dict[str, int] = field(default_factory=dict)
    """By category."""

    limit_places: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def parents(self) -> Iterator[tuple[Member, list[str]]]:
        """Each node with its own, worked out as it comes: they may be millions in all."""
        above: dict[str, list[Link]] = {name: [] for name in self.members}
        for link in self.links:
            for child in link.children:
                above[child].append(link)
        for name, links in above.items():
            yield self.members[name], list(dict.fromkeys(parent for link in links for parent in link.parents))

    def check_cycles(self) -> None:
        sorter: graphlib.TopologicalSorter[str | int] = graphlib.TopologicalSorter()
        for number, link in enumerate(self.links):
            sorter.add(number, *link.parents)
            for child in link.children:
                sorter.add(child, number)
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][1:]
            names = [each for each in cycle if isinstance(each, str)]
            shown = names if len(names) <= _CYCLE_SHOWN else [*names[:_CYCLE_SHOWN], "..."]
            place = self.links[max(each for each in cycle if isinstance(each, int))].place
            raise InvalidError(
                f"{place}: nodes wait for each other in a cycle: {' -> '.join([*shown, names[0]])}"
            ) from None

    def workflow(self) -> Workflow:
        joins = [f"join+{number}+" for number, link in enumerate(self.links) if link.is_joined]
        names = step_names([*self.members, *joins])
        needs: dict[str, dict[str, None]] = {name: {} for name in names}
        unused = iter(joins)
        for link in self.links:
            parents = dict.fromkeys(link.parents)
            if link.is_joined:
                join = next(unused)
                needs[join], parents = parents, {join: None}
            for child in link.children:
                needs[child] |= parents
        steps = {}
        for name, own in names.items():
            member = self.members.get(name) or Member(own, "", empty_node())
            needed = [names[parent] for parent in needs[name]]
            parents_as_typed = [parent if parent in self.members else names[parent] for parent in needs[name]]
            node = replace(
                member.node,
                name="" if member.name == own else member.name,
                parents=[] if parents_as_typed == needed else parents_as_typed,
            )
            steps[own] = Step(
                node=node, needs=needed, always=member.is_final, priority=bounded_priority(member.priority)
            )
        return Workflow(steps=steps, categories=self.limits)


def empty_node() -> Node:
    return Node(text="", noop=True)


def step_names(nodes: Iterable[str]) -> dict[str, str]:
    """A name that will do for a step is kept, and no other is made into it."""
    names = {name: name if STEP_NAME.fullmatch(name) else "" for name in nodes}
    taken = set(names.values())
    numbers: dict[str, Iterator[int]] = {}
    for name in [name for name, own in names.items() if not own]:
        own = stem = re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII)[:_LONGEST_STEM]
        while own in taken:
            own = f"{stem}_{next(numbers.setdefault(stem, count(2)))}"
        names[name] = own
        taken.add(own)
    return names
