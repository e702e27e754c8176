"""Values, for people and for programs."""

from math import isfinite

from idlegrid_classad.syntax import List, Literal, Node, Record, Special
from idlegrid_classad.unparse import unparse
from idlegrid_classad.values import Value, node_of


def format_value(value: Value) -> str:
    return unparse(node_of(value))


def to_json(value: Value) -> object:
    """Undefined is null. What else JSON lacks is written as HTCondor writes it, as in "/Expr(error)/"."""
    return _json(node_of(value))


def _json(node: Node) -> object:
    match node:
        case Literal(Special.UNDEFINED):
            return None
        case Literal(bool() | int() | str() as value):
            return value
        case Literal(float() as value) if isfinite(value):
            return value
        case List(items):
            return [_json(item) for item in items]
        case Record(attributes):
            return {name: _json(each) for name, each in attributes}
    return f"/Expr({unparse(node)})/"
