"""A tree to its canonical text, with only the parentheses that it needs."""

from collections.abc import Iterable
from math import isinf

from idlegrid_classad.syntax import (
    DEFAULT,
    KEYWORDS,
    PRECEDENCE,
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
    Special,
    Subscript,
    Unary,
)

_CONDITIONAL = 0
_PREFIX, _DEFAULT, _PRIMARY = (max(PRECEDENCE.values()) + above for above in (1, 2, 3))

_ESCAPED = {code: f"\\{code:03o}" for code in (*range(32), 127)} | {9: "\\t", 10: "\\n", 13: "\\r", 92: "\\\\"}


def unparse(node: Node, tightness: int = _CONDITIONAL) -> str:
    """In parentheses if it binds less tightly than `tightness`."""
    text, own = _text(node)
    return f"({text})" if own < tightness else text


def is_identifier(text: str) -> bool:
    return text.isascii() and text.isidentifier() and text.lower() not in KEYWORDS


def _text(node: Node) -> tuple[str, int]:
    match node:
        case Literal(value):
            text = _literal(value)
            return text, _PREFIX if text[0] == "-" else _PRIMARY
        case Reference(name, scope):
            return _name(name) if scope is Scope.ANY else f"{scope.value}.{_name(name)}", _PRIMARY
        case Binary(operator, left, right) if operator == DEFAULT:
            return f"{unparse(left, _PRIMARY)} ?: {unparse(right, _PREFIX)}", _DEFAULT
        case Binary(operator, left, right):
            level = PRECEDENCE[operator]
            return f"{unparse(left, level)} {operator} {unparse(right, level + 1)}", level
        case Logical(operator, operands):
            return _joined(f" {operator} ", operands, PRECEDENCE[operator]), PRECEDENCE[operator]
        case Unary(operator, operand):
            return operator + unparse(operand, _PREFIX), _PREFIX
        case Conditional(condition, then, otherwise):
            return f"{unparse(condition, _CONDITIONAL + 1)} ? {unparse(then)} : {unparse(otherwise)}", _CONDITIONAL
        case Selection(Literal(int() | float()) as number, name):
            return f"({unparse(number)}).{_name(name)}", _PRIMARY
        case Selection(base, name):
            return f"{unparse(base, _PRIMARY)}.{_name(name)}", _PRIMARY
        case Subscript(base, index):
            return f"{unparse(base, _PRIMARY)}[{unparse(index)}]", _PRIMARY
        case Call(function, arguments):
            return f"{_name(function)}({_joined(', ', arguments)})", _PRIMARY
        case List(items):
            return f"{{{_joined(', ', items)}}}", _PRIMARY
        case Record(attributes):
            return f"[{'; '.join([f'{_name(name)} = {unparse(value)}' for name, value in attributes])}]", _PRIMARY


def _joined(separator: str, nodes: Iterable[Node], tightness: int = _CONDITIONAL) -> str:
    texts = []
    for node in nodes:  # A comprehension would take one more of Python's frames for each level.
        texts.append(unparse(node, tightness))
    return separator.join(texts)


def _literal(value: bool | int | float | str | Special) -> str:
    if isinstance(value, str):
        return _quoted(value, '"')
    if isinstance(value, Special):
        return value.value
    if isinstance(value, float) and isinf(value):
        return "1e999" if value > 0 else "-1e999"
    return repr(value).lower()


def _name(name: str) -> str:
    return name if is_identifier(name) else _quoted(name, "'")


def _quoted(text: str, quote: str) -> str:
    return quote + text.translate(_ESCAPED).replace(quote, "\\" + quote) + quote
