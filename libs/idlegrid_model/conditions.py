"""`when` and `until`: ClassAd expressions over what jobs wrote to result.json."""

from collections.abc import Iterable, Mapping, Sequence

from idlegrid_classad import ERROR, UNDEFINED, ClassAd, Expression, Value, format_value, is_attribute_name, parse
from idlegrid_classad.syntax import Literal, Node, Reference, Selection, children, walk
from idlegrid_classad.values import AdValue, truth
from idlegrid_model.errors import InvalidError
from idlegrid_model.expressions import check_expression
from idlegrid_model.placeholders import fill
from idlegrid_model.spec import ITERATION, Step
from idlegrid_model.words import shortened, suggestion

_NAMED = 8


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
                raise InvalidError(f"when: {_not_known(reference.name, step.needs, known.values())}")
            if known[reference.name] == step.each_job:
                raise InvalidError(f"when is decided once, so it cannot read {step.each_job!r}, which is still running")


def decide(text: str, attributes: Mapping[str, object]) -> tuple[bool, str]:
    """With the values that it went by, in words. Raises InvalidError if it is neither true nor false."""
    expression, ad = parse(_filled(text, attributes)), ClassAd(attributes)
    verdict = truth(expression.evaluate(ad))
    if verdict is True:
        return True, ""
    read = {path: path.evaluate(ad) for path in map(Expression, _paths(expression.node)[:_NAMED])}
    values = ", ".join(f"{path} is {shortened(format_value(value))}" for path, value in read.items())
    if verdict is False:
        return False, values
    if absent := next((path for path, value in read.items() if _is_absent(value)), None):
        raise InvalidError(f"{text} is undefined: {_absence(absent, ad)}")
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
    example = f"; a result's attribute is written {needs[0]}.{name}" if needs else ", and it has none"
    return f"{name!r} is not among the steps that this one needs{suggestion(name, known) or example}"


def _paths(node: Node) -> list[Node]:
    """The attributes that it reads, such as `check.score`."""
    base = node
    while isinstance(base, Selection):
        base = base.base
    if isinstance(base, Reference):
        return [node]
    return list(dict.fromkeys(path for child in children(node) for path in _paths(child)))


def _is_absent(value: Value) -> bool:
    return value is UNDEFINED or (isinstance(value, tuple) and any(item is UNDEFINED for item in value))


def _absence(path: Expression, ad: ClassAd) -> str:
    node = path.node
    holder = Expression(node.base).evaluate(ad) if isinstance(node, Selection) else AdValue(ad, ad, ad)
    if not isinstance(holder, AdValue):
        lacking = "some of its jobs have" if isinstance(holder, tuple) else "there is"
        return f"{lacking} no {path}"
    names = [name for name in holder.own.spellings.values() if name != ITERATION]
    there = f"; there is only {', '.join(map(shortened, names[:_NAMED]))}"
    return f"there is no {path}" + (there if names else "; have the job write it to result.json")
