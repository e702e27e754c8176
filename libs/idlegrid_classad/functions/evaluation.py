"""Functions that decide for themselves what is evaluated, and where."""

from idlegrid_classad.errors import ClassAdSyntaxError
from idlegrid_classad.functions.kinds import as_text
from idlegrid_classad.functions.registry import ALWAYS, builtin
from idlegrid_classad.limits import MAX_HEIGHT, Meter
from idlegrid_classad.parser import parse_tree
from idlegrid_classad.scopes import Program, enclosing, program_of
from idlegrid_classad.syntax import BUILT_IN_NAMES, Reference, Scope, walk
from idlegrid_classad.unparse import unparse
from idlegrid_classad.values import ERROR, UNDEFINED, AdValue, Value, truth

_STEPS_TO_BEGIN_PARSING = 30
_STEPS_TO_PARSE_A_CHARACTER = 5


@builtin("ifThenElse")
def _if_then_else(*arguments: Value) -> Value:
    """The compiler makes a call with three arguments into a conditional, so only wrong calls come here."""
    return ERROR


@builtin("debug")
def _debug(value: Value) -> Value:
    return value


@builtin("eval", dynamic_below=ALWAYS)
def _eval(place: AdValue, meter: Meter, value: Value) -> Value:
    if value is UNDEFINED:
        return ERROR
    text = as_text(value, meter)
    meter.spend(_STEPS_TO_BEGIN_PARSING + len(text) * _STEPS_TO_PARSE_A_CHARACTER)
    meter.require_depth(min(2 * len(text), MAX_HEIGHT))
    try:
        return Program(parse_tree(text)).run(place, meter)
    except ClassAdSyntaxError:
        return ERROR


@builtin("unparse", lazy=True, dynamic_below=ALWAYS)
def _unparse(place: AdValue, meter: Meter, attribute: Program) -> Value:
    if not isinstance(attribute.node, Reference):
        return ERROR
    definition = _definition(attribute.node, place, meter)
    return unparse(definition.inspect(meter)) if definition else ""


@builtin("unresolved", lazy=True, dynamic_below=ALWAYS)
def _unresolved(place: AdValue, meter: Meter, attribute: Program) -> Value:
    """The names that an attribute needs, directly or not, and that this side does not define."""
    if not isinstance(attribute.node, Reference):
        return ERROR
    definition = _definition(attribute.node, place, meter)
    if definition is None:
        return UNDEFINED
    pending, followed, missing = [definition], set(), {}
    while pending:
        for node in walk(pending.pop().inspect(meter)):
            if not isinstance(node, Reference) or (key := node.name.lower()) in BUILT_IN_NAMES:
                continue
            definition = None if node.scope is Scope.TARGET else _definition(node, place, meter, on_this_side=True)
            if definition is None:
                missing[key] = node.name
            elif key not in followed:
                followed.add(key)
                pending.append(definition)
    return ",".join(missing[key] for key in sorted(missing))


@builtin("evalInEachContext", lazy=True, dynamic_below=ALWAYS)
def _in_each_context(place: AdValue, meter: Meter, expression: Program, contexts: Program) -> Value:
    """If the expression is just an attribute's name, it is that attribute's own expression that is evaluated."""
    ads = contexts.run(place, meter)
    if not isinstance(ads, tuple):
        return UNDEFINED if ads is UNDEFINED else ERROR
    if isinstance(expression.node, Reference):
        expression = _definition(expression.node, place, meter) or expression
    results = []
    for ad in ads:
        results.append(expression.run(ad, meter) if isinstance(ad, AdValue) else ad if ad is UNDEFINED else ERROR)
    return tuple(results)


@builtin("countMatches", lazy=True, dynamic_below=ALWAYS)
def _count_matches(place: AdValue, meter: Meter, expression: Program, contexts: Program) -> Value:
    results = _in_each_context(place, meter, expression, contexts)
    if not isinstance(results, tuple):
        return 0 if results is UNDEFINED else ERROR
    return sum(truth(result) is True for result in results)


def _definition(reference: Reference, place: AdValue, meter: Meter, *, on_this_side: bool = False) -> Program | None:
    key = reference.name.lower()
    if reference.scope is not Scope.TARGET and (home := enclosing(key, place, meter)):
        return program_of(home.own, key)
    if reference.scope is not Scope.MY and not on_this_side and key in place.target.by_key:
        return program_of(place.target, key)
    return None
