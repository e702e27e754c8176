"""A workflow's graph as it is drawn, whichever the format and whether it comes from a file or an application."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from idlegrid._display.text import printable
from idlegrid_model.words import shortened

# By a step's state; a state that is not here leaves it plain.
FILLS = {
    "succeeded": "#c6ebc9",
    "running": "#bcdcff",
    "queued": "#e8f2ff",
    "suspended": "#fff0b3",
    "held": "#fff0b3",
    "failed": "#ffc4c4",
    "cancelled": "#e0e0e0",
    "skipped": "#e0e0e0",
}


@dataclass(kw_only=True)
class Node:
    """A step. The names in `needs` and `each_job` are those of its siblings."""

    name: str
    needs: Sequence[str] = ()
    each_job: str | None = None
    when: str | None = None
    # What ends it, if it is a loop.
    repeats: str | None = None
    always: bool = False
    sweep: bool = False
    state: str | None = None
    notes: Sequence[str] = ()
    inner: list["Node"] = field(default_factory=list)
    # Users' names may be a format's keywords, so they serve only as labels.
    id: str = ""

    def lines(self) -> list[str]:
        """A loop of one step says what ends it on its edge."""
        conditions = [self.when and f"when {self.when}", self.inner and self.repeats, self.always and "always"]
        return [as_label(str(line)) for line in (self.name, *self.notes, *conditions) if line]


class Link(Enum):
    NEEDS = auto()
    ITEM_BY_ITEM = auto()
    REGARDLESS = auto()
    LOOP = auto()


class Edge(NamedTuple):
    source: Node
    target: Node
    link: Link
    label: str = ""


def as_label(text: str) -> str:
    return printable(shortened(" ".join(text.split())))


def walk(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from walk(node.inner)


def numbered(nodes: list[Node]) -> list[Node]:
    for number, node in enumerate(walk(nodes), start=1):
        node.id = f"s{number}"
    return nodes


def last_of(nodes: Sequence[Node]) -> list[Node]:
    """Those that none of the others needs."""
    needed = {name for node in nodes for name in node.needs}
    return [node for node in nodes if node.name not in needed]


def edges(nodes: Sequence[Node]) -> Iterator[Edge]:
    """Between these siblings."""
    by_name = {node.name: node for node in nodes}
    last = last_of([node for node in nodes if not node.always])
    for node in nodes:
        for source in (by_name[name] for name in dict.fromkeys(node.needs) if name in by_name):
            if source.name == node.each_job:
                yield Edge(source, node, Link.ITEM_BY_ITEM, "item by item")
            else:
                yield Edge(source, node, Link.NEEDS)
        if node.always and not any(by_name[name].always for name in node.needs if name in by_name):
            yield from (Edge(source, node, Link.REGARDLESS) for source in last if source.name not in node.needs)
        if node.repeats and not node.inner:
            yield Edge(node, node, Link.LOOP, as_label(node.repeats))
