"""A tree to closures."""

from idlegrid_classad.functions import FUNCTIONS
from idlegrid_classad.limits import Meter
from idlegrid_classad.operators import BINARY, UNARY
from idlegrid_classad.scopes import Code, Program, other_side, read, select
from idlegrid_classad.syntax import (
    BUILT_IN_NAMES,
    DEFAULT,
    Binary,
    Call,
    Conditional,
    List,
    Literal,
    Logical,
    Node,
    Record,
    Reference,
    Scope,
    Selection,
    Subscript,
    Unary,
)
from idlegrid_classad.values import ERROR, UNDEFINED, AdValue, Table, Value, truth


def compile_tree(node: Node) -> Code:
    match node:
        case Literal(value):
            return _constant(value)
        case Reference(name, scope):
            return _reference(name.lower(), scope)
        case Binary(operator, left, right):
            return _binary(operator, compile_tree(left), compile_tree(right))
        case Logical(operator, operands):
            return _logical(operator == "||", list(map(compile_tree, operands)))
        case Unary(operator, operand):
            return _unary(operator, compile_tree(operand))
        case Conditional(condition, then, otherwise):
            return _conditional(compile_tree(condition), compile_tree(then), compile_tree(otherwise))
        case Call(function, arguments) if function.lower() == "ifthenelse" and len(arguments) == 3:
            return _conditional(*map(compile_tree, arguments))
        case Call(function, arguments):
            return _call(function.lower(), arguments)
        case Selection(base, name):
            return _selection(compile_tree(base), name.lower())
        case Subscript(base, index):
            return _subscript(compile_tree(base), compile_tree(index))
        case List(items):
            literals = tuple(item.value for item in items if isinstance(item, Literal))
            return _constant(literals) if len(literals) == len(items) else _list(list(map(compile_tree, items)))
        case Record(attributes):
            table = Table({name: Program(value) for name, value in attributes})
            return lambda place, meter: AdValue(table, place.my, place.target, place)


def _constant(value: Value) -> Code:
    return lambda place, meter: value


def _reference(key: str, scope: Scope) -> Code:
    def bare(place: AdValue, meter: Meter) -> Value:
        if key in place.own.by_key:
            return read(place.own, key, place, meter)
        if place.parent is None and key in place.target.by_key:
            return read(place.target, key, place, meter)
        return select(key, place, meter)

    def mine(place: AdValue, meter: Meter) -> Value:
        return read(place.own, key, place, meter) if key in place.own.by_key else select(key, place, meter)

    def theirs(place: AdValue, meter: Meter) -> Value:
        if key in place.target.by_key:
            return read(place.target, key, place, meter)
        return select(key, other_side(place), meter) if key in BUILT_IN_NAMES else UNDEFINED

    return bare if scope is Scope.ANY else mine if scope is Scope.MY else theirs


def _binary(operator: str, left: Code, right: Code) -> Code:
    if operator == DEFAULT:
        return lambda place, meter: right(place, meter) if (value := left(place, meter)) is UNDEFINED else value
    operate = BINARY[operator]
    return lambda place, meter: operate(left(place, meter), right(place, meter))


def _unary(operator: str, operand: Code) -> Code:
    operate = UNARY[operator]
    return lambda place, meter: operate(operand(place, meter))


def _logical(decisive: bool, operands: list[Code]) -> Code:
    neutral = not decisive

    def logical(place: AdValue, meter: Meter) -> Value:
        result: Value = neutral
        for operand in operands:
            value = operand(place, meter)
            if value is not neutral:
                verdict = truth(value)
                if verdict is decisive or verdict is ERROR:
                    return verdict
                if verdict is UNDEFINED:
                    result = UNDEFINED
        return result

    return logical


def _conditional(condition: Code, then: Code, otherwise: Code) -> Code:
    def conditional(place: AdValue, meter: Meter) -> Value:
        verdict = truth(condition(place, meter))
        if verdict is True:
            return then(place, meter)
        return otherwise(place, meter) if verdict is False else verdict

    return conditional


def _call(key: str, arguments: tuple[Node, ...]) -> Code:
    function = FUNCTIONS.get(key)
    if function is None or not function.least <= len(arguments) <= function.most:
        return _constant(ERROR)
    if function.lazy:
        programs = [Program(argument) for argument in arguments]
        return lambda place, meter: function.call(place, meter, programs)
    codes = list(map(compile_tree, arguments))
    return lambda place, meter: function.call(place, meter, [code(place, meter) for code in codes])


def _list(items: list[Code]) -> Code:
    return lambda place, meter: tuple([item(place, meter) for item in items])


def _selection(base: Code, key: str) -> Code:
    def from_value(value: Value, meter: Meter) -> Value:
        if isinstance(value, AdValue):
            return select(key, value, meter)
        return UNDEFINED if value is UNDEFINED else ERROR

    def selection(place: AdValue, meter: Meter) -> Value:
        value = base(place, meter)
        if not isinstance(value, tuple):
            return from_value(value, meter)
        meter.spend(len(value))
        return tuple([from_value(item, meter) for item in value])

    return selection


def _subscript(base: Code, index: Code) -> Code:
    def subscript(place: AdValue, meter: Meter) -> Value:
        container, which = base(place, meter), index(place, meter)
        if isinstance(container, tuple) and type(which) is int:
            return container[which] if 0 <= which < len(container) else ERROR
        if isinstance(container, AdValue) and isinstance(which, str):
            key = which.lower()
            return read(container.own, key, container, meter) if key in container.own.by_key else UNDEFINED
        if container is ERROR or which is ERROR:
            return ERROR
        return UNDEFINED if container is UNDEFINED or which is UNDEFINED else ERROR

    return subscript
