"""What is wrong with an expression, or what would pass."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

from idlegrid_classad import ClassAd, Expression, Reference, Scope, Special, Value, format_value
from idlegrid_classad.syntax import BUILT_IN_NAMES, Binary, Call, Literal, Node, walk
from idlegrid_model.limits import KIB, MIB
from idlegrid_model.platforms import WASM
from idlegrid_model.shapes import Shape
from idlegrid_model.states import Obstacle
from idlegrid_model.units import format_size
from idlegrid_model.words import count, listing, shortened

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "=?=": "=?=", "!=": "!=", "=!=": "=!="}
_UNITS = {"memory": (MIB, "MiB"), "disk": (KIB, "KiB")}
_MOST_HINTS = 3
_COMPARISONS_EXAMINED = 6
_PATTERNS_EXAMINED = 2
_NAMES_COMPARED = 300
_LONGEST_COMPARED = 32
_WORKERS_RANKED = 16
_OTHER_NAMES = {"group": "WorkerGroup"}
_SUGGESTING = "; did you mean "
_TAKING_LISTS = {"stringlistmember", "stringlistimember"}
_TAKING_PATTERNS = {"regexp", "regexps", "regexpmember", "replace", "replaceall"}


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
            platforms = (f"{WASM} (wasmtime)" if each == WASM else each for each in shape.platforms or ["any platform"])
            needs = " or ".join(platforms) + " with bash" * shape.needs_bash
            return f"it needs {needs}, and the workers are {listing(map(str, _values('Platform', workers)))}"
        case Obstacle.UNAVAILABLE:
            return f"it keeps away from {listing(shape.shunned)}, where jobs like it have failed at once"
    return None


def for_requirement(clause: Expression, job: ClassAd, workers: Sequence[ClassAd]) -> str | None:
    theirs = _spellings(workers)
    found = chain(
        _faults(clause),
        _misspellings(clause, job, theirs, workers),
        _hidden(clause, job, theirs),
        _comparisons(clause, job, workers),
        _lists(clause, workers),
    )
    return "; ".join(dict.fromkeys(islice(found, _MOST_HINTS))) or None


def for_refusal(clause: Expression, worker: ClassAd, job: ClassAd) -> str | None:
    """For a worker's clause that is neither true nor false."""
    if fault := next(_faults(clause), None):
        return fault
    value = clause.evaluate(worker, job)
    if value is Special.UNDEFINED and (missing := [each.name for each in _missing(clause, worker, job.spellings)]):
        return f"it is undefined: there is no attribute {listing(map(shortened, missing), 'or')}"
    return "it is an error, as when a number is compared with a string" if value is Special.ERROR else None


def doubts(met: Sequence[Expression], job: ClassAd, workers: Sequence[ClassAd]) -> list[str]:
    """Of a job's rank, and of clauses that are met. Those may well name an attribute that no worker has yet."""
    theirs = _spellings(workers)
    names = chain.from_iterable(_misspellings(clause, job, theirs, workers) for clause in met)
    found = [f"requirements: {each}" for each in islice(names, _MOST_HINTS) if _SUGGESTING in each]
    if (rank := job.get("Rank")) is not None:
        faults = chain(_faults(rank), _misspellings(rank, job, theirs, workers), _unranked(rank, job, workers))
        found += [f"rank: {each}" for each in islice(faults, 1)]
    return found


def _faults(expression: Expression) -> Iterator[str]:
    """Those that show without any ad."""
    if isinstance(expression.node, Literal) and isinstance(expression.node.value, str):
        yield "all of it is in double quotes, which make it a string; leave them out"
    calls = (node for node in walk(expression.node) if isinstance(node, Call) and node.arguments)
    patterns = (call.arguments[0] for call in calls if call.function.lower() in _TAKING_PATTERNS)
    for pattern in islice(patterns, _PATTERNS_EXAMINED):
        if Expression(Call("regexp", (pattern, Literal("")))).evaluate() is Special.ERROR:
            yield f"{shortened(Expression(pattern))} is not a regular expression"


def _lists(clause: Expression, workers: Sequence[ClassAd]) -> Iterator[str]:
    calls = (node for node in walk(clause.node) if isinstance(node, Call) and len(node.arguments) > 1)
    lists = (call.arguments[1] for call in calls if call.function.lower() in _TAKING_LISTS)
    for listed in islice(lists, _COMPARISONS_EXAMINED):
        if isinstance(listed, Reference) and (values := _values(listed.name, workers)):
            yield f"{listed.name} on offer is {listing((shortened(format_value(each)) for each in values), 'or')}"


def _unranked(rank: Expression, job: ClassAd, workers: Sequence[ClassAd]) -> Iterator[str]:
    values = [rank.evaluate(job, worker) for worker in workers[:_WORKERS_RANKED]]
    if all(isinstance(value, str) or value is Special.ERROR for value in values):
        yield f"it is {shortened(format_value(values[0]))}, which is not a number and so counts as 0"


def _spellings(ads: Sequence[ClassAd]) -> dict[str, str]:
    spellings: dict[str, str] = {}
    for ad in ads:
        spellings.update(ad.spellings)
    return spellings


def _hidden(clause: Expression, job: ClassAd, theirs: Mapping[str, str]) -> Iterator[str]:
    for reference in _references(clause):
        if reference.scope is Scope.ANY and reference.name in job and reference.name.lower() in theirs:
            yield f"{reference.name} is the job's own attribute; for the worker's, write TARGET.{reference.name}"


def _references(expression: Expression) -> Iterable[Reference]:
    """As they are spelt."""
    return dict.fromkeys(node for node in walk(expression.node) if isinstance(node, Reference))


def _in_scope(own: ClassAd, theirs: Mapping[str, str]) -> dict[Scope, Mapping[str, str]]:
    return {Scope.MY: own.spellings, Scope.TARGET: theirs, Scope.ANY: {**own.spellings, **theirs}}


def _missing(expression: Expression, own: ClassAd, theirs: Mapping[str, str]) -> Iterator[Reference]:
    names = _in_scope(own, theirs)
    for reference in _references(expression):
        if (key := reference.name.lower()) not in BUILT_IN_NAMES and key not in names[reference.scope]:
            yield reference


def _misspellings(
    clause: Expression, job: ClassAd, theirs: Mapping[str, str], workers: Sequence[ClassAd]
) -> Iterator[str]:
    for reference in _missing(clause, job, theirs):
        key, names = reference.name.lower(), _in_scope(job, theirs)[reference.scope]
        holder = "the job has no" if reference.scope is Scope.MY else "no worker has an"
        missing = f"{holder} attribute {shortened(reference.name)}"
        # Comparing long names is slow.
        short = (name for name in islice(names, _NAMES_COMPARED) if max(len(name), len(key)) <= _LONGEST_COMPARED)
        close = difflib.get_close_matches(key, short, n=1, cutoff=0.7)
        if meant := _OTHER_NAMES.get(key) or (close and names[close[0]]):
            yield f"{missing}{_SUGGESTING}{meant}?"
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
    return f"{name} on offer is {listing((shortened(format_value(value)) for value in values), 'or')}"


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
