"""What is wrong with a clause that no worker passes, or what would pass."""

import difflib
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from idlegrid_classad import ClassAd, Expression, Reference, Scope, Value, format_value
from idlegrid_classad.syntax import BUILT_IN_NAMES, Binary, Node, walk
from idlegrid_model.limits import KIB, MIB
from idlegrid_model.shapes import Shape
from idlegrid_model.states import Obstacle
from idlegrid_model.units import format_size
from idlegrid_model.words import count, listing

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "=?=": "=?=", "!=": "!=", "=!=": "=!="}
_UNITS = {"memory": (MIB, "MB"), "disk": (KIB, "kB")}
_MOST_HINTS = 3
_COMPARISONS_EXAMINED = 6
_NAMES_COMPARED = 300
_LONGEST_COMPARED = 32


def on_offer(obstacle: Obstacle, shape: Shape, workers: Sequence[ClassAd]) -> str | None:
    """For the clauses that the grid makes of a job's options."""

    def most(name: str) -> int:
        return max((value for value in _values(name, workers) if isinstance(value, int)), default=0)

    match obstacle:
        case Obstacle.CPUS:
            return f"it asks for {count(shape.cpus, 'CPU')}, and the most on one worker is {most('Cpus')}"
        case Obstacle.GPUS:
            return f"it asks for {count(shape.gpus, 'GPU')}, and the most on one worker is {most('Gpus')}"
        case Obstacle.MEMORY:
            offered = format_size(most("Memory") * MIB)
            return f"it asks for {format_size(shape.memory)}, and the most memory on offer is {offered}"
        case Obstacle.DISK:
            needed, offered = format_size(shape.disk + shape.input_bytes), format_size(most("Disk") * KIB)
            return f"it needs {needed} with its inputs, and the most disk on offer is {offered}"
        case Obstacle.PLATFORM:
            needs = " or ".join(shape.platforms or ["any platform"]) + " with bash" * shape.needs_bash
            return f"it needs {needs}, and the workers are {listing(map(str, _values('Platform', workers)))}"
        case Obstacle.UNAVAILABLE:
            return f"it keeps away from {listing(shape.shunned)}, where jobs like it have failed at once"
    return None


def for_requirement(clause: Expression, job: ClassAd, workers: Sequence[ClassAd]) -> str | None:
    hints = islice(chain(_misspellings(clause, job, workers), _comparisons(clause, job, workers)), _MOST_HINTS)
    return "; ".join(dict.fromkeys(hints)) or None


def _misspellings(clause: Expression, job: ClassAd, workers: Sequence[ClassAd]) -> Iterator[str]:
    theirs: dict[str, str] = {}
    for ad in workers:
        theirs.update(ad.spellings)
    by_scope = {Scope.MY: job.spellings, Scope.TARGET: theirs, Scope.ANY: job.spellings | theirs}
    for reference in dict.fromkeys(node for node in walk(clause.node) if isinstance(node, Reference)):
        key, names = reference.name.lower(), by_scope[reference.scope]
        if key in BUILT_IN_NAMES or key in names:
            continue
        holder = "the job has no" if reference.scope is Scope.MY else "no worker has an"
        missing = f"{holder} attribute {reference.name}"
        # Comparing long names is slow.
        short = (name for name in islice(names, _NAMES_COMPARED) if max(len(name), len(key)) <= _LONGEST_COMPARED)
        if close := difflib.get_close_matches(key, short, n=1, cutoff=0.7):
            yield f"{missing}; did you mean {names[close[0]]}?"
        elif _is_compared_with_text(reference, clause, workers):
            yield f'{missing}; if it is text, write "{reference.name}", with the double quotes'
        else:
            yield missing


def _is_compared_with_text(reference: Reference, clause: Expression, workers: Sequence[ClassAd]) -> bool:
    return any(
        other == reference and any(isinstance(value, str) for value in _values(attribute.name, workers))
        for attribute, _, other in _sides(clause)
    )


def _comparisons(clause: Expression, job: ClassAd, workers: Sequence[ClassAd]) -> Iterator[str]:
    for attribute, operator, other in _sides(clause):
        if attribute.scope is Scope.MY or (attribute.scope is Scope.ANY and attribute.name in job):
            continue
        wanted, values = Expression(other).evaluate(job), _values(attribute.name, workers)
        if values and isinstance(wanted, bool | int | float | str):
            yield _comparison(attribute.name, operator, wanted, values)


def _comparison(name: str, operator: str, wanted: Value, values: list[Value]) -> str:
    numbers = [value for value in values if isinstance(value, int | float)]
    unit, unit_name = _UNITS.get(name.lower(), (0, ""))
    if isinstance(wanted, str) and len(numbers) == len(values):
        kind = "true or false" if isinstance(values[0], bool) else f"a number of {unit_name}" if unit else "a number"
        return f"{name} is {kind}, but it is compared with the string {format_value(wanted)}; write it without quotes"
    if not isinstance(wanted, str) and not numbers:
        shown = format_value(wanted)
        return f"{name} is a string, such as {format_value(values[0])}, but it is compared with the number {shown}"
    if numbers and operator[0] in "<>":
        word, value = ("most", max(numbers)) if operator[0] == ">" else ("least", min(numbers))
        size = f" ({format_size(value * unit)}; it counts in {unit_name})" if unit else ""
        return f"the {word} {name} on offer is {round(value, 3)}{size}"
    return f"{name} on offer is {listing(map(format_value, values), 'or')}"


def _sides(clause: Expression) -> list[tuple[Reference, str, Node]]:
    """The first few comparisons that have an attribute on one side, turned so that it is on the left."""
    comparisons = (node for node in walk(clause.node) if isinstance(node, Binary) and node.operator in _MIRRORED)
    return [
        (left, operator, right)
        for node in comparisons
        for left, operator, right in (
            (node.left, node.operator, node.right),
            (node.right, _MIRRORED[node.operator], node.left),
        )
        if isinstance(left, Reference)
    ][:_COMPARISONS_EXAMINED]


def _values(name: str, workers: Sequence[ClassAd]) -> list[Value]:
    values = (ad.constant(name) for ad in workers)
    return list(dict.fromkeys(value for value in values if isinstance(value, bool | int | float | str)))
