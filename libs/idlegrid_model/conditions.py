"""`when` and `until`: ClassAd expressions over what jobs wrote to result.json."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from idlegrid_classad import ERROR, UNDEFINED, ClassAd, Expression, Value, format_value, is_attribute_name, parse
from idlegrid_classad.limits import CHARACTERS_PER_STEP
from idlegrid_classad.syntax import WHOLE_ADS, Call, Literal, Node, Reference, Selection, children, walk
from idlegrid_classad.values import AdValue, truth
from idlegrid_model.errors import InvalidError
from idlegrid_model.expressions import check_expression
from idlegrid_model.placeholders import fill
from idlegrid_model.spec import ITERATION, Step
from idlegrid_model.words import listing, shortened, suggestion

Names = tuple[str, ...]

_NAMED = 8

# So that a sweep of any size can be gone through a few times, while a condition's cost stays bounded by what it reads.
_STEPS_PER_VALUE = 10


def check_conditions(step: Step, given: Sequence[str]) -> None:
    """`given` has the attributes that the grid sets for its `when`."""
    if step.until is not None:
        _checked(step.until, "until")
    if step.when is not None:
        known = {name.lower(): name for name in (*step.needs, *given)}
        for reference in _checked(
            _filled(step.when, {ITERATION: 1} if ITERATION in given else {}), "when"
        ).references():
            if reference.name not in known:
                if f"{{{reference.name}}}" in step.when.lower():
                    raise InvalidError(f"when: {{{reference.name}}} is not one of the workflow's parameters")
                raise InvalidError(f"when: {_not_known(reference.name, step.needs, known.values())}")
            if (
                len(alike := dict.fromkeys(each for each in (*step.needs, *given) if each.lower() == reference.name))
                > 1
            ):
                raise InvalidError(
                    f"when ignores case, so it cannot tell {listing(map(repr, alike))} apart; rename one"
                )
            if known[reference.name] == step.each_job:
                raise InvalidError(f"when is decided once, so it cannot read {step.each_job!r}, which is still running")


def decide(text: str, attributes: Mapping[str, object]) -> tuple[bool, str]:
    """With the values that it went by, in words. Raises InvalidError if it is neither true nor false.

    An attribute may be an InvalidError, which is raised only if the condition reads it.
    """
    expression = parse(_filled(text, attributes))
    narrowed = _narrowed(attributes, _wanted(expression.node))
    ad, steps = ClassAd(narrowed), _STEPS_PER_VALUE * _size(narrowed)
    verdict = truth(expression.evaluate_within(steps, ad))
    if verdict is True:
        return True, ""
    read = {path: path.evaluate_within(steps, ad) for path in map(Expression, _paths(expression.node)[:_NAMED])}
    values = ", ".join(f"{path} is {shortened(format_value(value))}" for path, value in read.items())
    if verdict is False:
        return False, values
    if absent := next((path for path, value in read.items() if _is_absent(value)), None):
        raise InvalidError(f"{text} is undefined: {_absence(absent, read[absent], ad, steps)}")
    sweeps = any(isinstance(value, tuple) for value in read.values())
    advice = "; a sweep gives a list, so use min(), max(), avg() or sum()" if sweeps else ""
    raise InvalidError(f"{text} is neither true nor false" + (f": {values}" if values else "") + advice)


def _checked(text: str, key: str) -> Expression:
    expression = check_expression(text, key)
    if any(isinstance(node, Literal) and node.value is ERROR for node in walk(expression.node)):
        raise InvalidError(f"{key}: error is a word of the language; write an attribute of that name as 'error'")
    return expression


def _filled(text: str, attributes: Mapping[str, object]) -> str:
    """To the language, `{iteration}` would be a list."""
    return fill(text, {ITERATION: ITERATION}) if ITERATION in attributes else text


def _not_known(name: str, needs: Sequence[str], known: Iterable[str]) -> str:
    if reserved := next((need for need in needs if not is_attribute_name(need)), None):
        return f"{reserved} is a word of the language, so a step of that name cannot be read; rename it"
    example = f'; an attribute is written {needs[0]}.{name}, and a text "{name}"' if needs else ", and it has none"
    return f"{name!r} is not among the steps that this one needs{suggestion(name, known) or example}"


def _paths(node: Node) -> list[Node]:
    """The attributes that it reads, such as `check.score`."""
    base = node
    while isinstance(base, Selection):
        base = base.base
    if isinstance(base, Reference):
        return [node]
    return list(dict.fromkeys(path for child in children(node) for path in _paths(child)))


def _wanted(node: Node) -> list[Names]:
    """The paths that it reads. The empty one stands for everything, if it finds names only as it runs."""
    if any(isinstance(each, Call) and each.function.lower() == "eval" for each in walk(node)):
        return [()]
    return [() if (names := _names(path))[0] in WHOLE_ADS else names for path in _paths(node)]


def _names(path: Node) -> Names:
    assert isinstance(path, Selection | Reference)
    return (*(_names(path.base) if isinstance(path, Selection) else ()), path.name.lower())


def _narrowed(value: Any, paths: list[Names]) -> Any:
    """To what the paths lead to, since a record is paid for as a whole. A sweep's results become a list by name."""
    if not paths:
        return None
    if () in paths:
        return value
    if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
        records = [{name.lower(): item for name, item in each.items()} for each in value]
        value = {name: [each.get(name) for each in records] for name in {path[0] for path in paths}}
    if not isinstance(value, Mapping):
        return value
    return {
        name: _narrowed(item, [path[1:] for path in paths if path[0] == name.lower()]) for name, item in value.items()
    }


def _size(value: object) -> int:
    if isinstance(value, InvalidError):
        raise value
    if isinstance(value, dict | list):
        return 1 + sum(map(_size, value.values() if isinstance(value, dict) else value))
    return 1 + len(value) // CHARACTERS_PER_STEP if isinstance(value, str) else 1


def _is_absent(value: Value) -> bool:
    return value is UNDEFINED or (isinstance(value, tuple) and any(item is UNDEFINED for item in value))


def _holder(path: Node, ad: ClassAd, steps: int) -> Value:
    return Expression(path.base).evaluate_within(steps, ad) if isinstance(path, Selection) else AdValue(ad, ad, ad)


def _absence(path: Expression, value: Value, ad: ClassAd, steps: int) -> str:
    if isinstance(value, tuple):
        return f"some of its jobs have no {path}"
    node = path.node
    holder = _holder(node, ad, steps)
    if not isinstance(holder, AdValue):
        assert isinstance(node, Selection)
        outer = _holder(node.base, ad, steps)
        is_higher_up = isinstance(outer, AdValue) and node.name.lower() in outer.own.spellings
        advice = f"; leave out `{_names(node.base)[-1]}.`" if is_higher_up else ""
        return f"there is no {path}{advice}"
    names = [name for name in holder.own.spellings.values() if name != ITERATION]
    there = f"; there is only {', '.join(map(shortened, names[:_NAMED]))}"
    return f"there is no {path}" + (there if names else "; have the job write it to result.json")
