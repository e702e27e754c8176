"""Tokens to a tree."""

from math import copysign
from typing import NoReturn

from idlegrid_classad.errors import ClassAdSyntaxError
from idlegrid_classad.lexer import NO_UNITS, Token, is_unit, tokens
from idlegrid_classad.limits import MAX_HEIGHT, MAX_LENGTH, MAX_NESTING, MAX_TERMS
from idlegrid_classad.syntax import (
    DEFAULT,
    PRECEDENCE,
    SCOPES,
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
    levels,
)
from idlegrid_classad.unparse import unparse

_CONSTANTS: dict[str, bool | Special] = {
    "true": True,
    "false": False,
    "undefined": Special.UNDEFINED,
    "error": Special.ERROR,
}
_SPELLINGS = {"is": "=?=", "isnt": "=!="}
_WORDS = {"and": "&&", "or": "||", "not": "!", "in": "member(x, {...})"}
_TOO_LONG = f"an expression can have at most {MAX_LENGTH:,} characters"
_MOST_GROWTH = 8
"""Canonical text is never this many times as long as what was typed."""


def parse_tree(text: str, start: int = 0, end: int | None = None, *, escapes: bool = True) -> Node:
    end = len(text) if end is None else end
    if end - start > MAX_LENGTH:
        raise ClassAdSyntaxError(_TOO_LONG, text, start + MAX_LENGTH)
    parser = _Parser(text, start, end, escapes)
    node = parser.bounded_expression()
    parser.expect("end", "an operator")
    return node


def parse_bracketed(text: str) -> tuple[tuple[str, Node], ...]:
    parser = _Parser(text, 0, len(text), escapes=True)
    parser.expect("[", "[")
    attributes = parser.attributes(outermost=True)
    parser.expect("end", "nothing after the ad")
    return attributes


class _Parser:
    def __init__(self, text: str, start: int, end: int, escapes: bool) -> None:
        self._text = text
        self._tokens = tokens(text, start, end, escapes=escapes)
        self._next = next(self._tokens)
        self._last = Token("", "", start)
        self._nesting = 0

    def bounded_expression(self) -> Node:
        start = self._next
        node = self._expression()
        widths = [len(level) for level in levels(node)]
        if len(widths) > MAX_HEIGHT:
            self._fail(f"this chains more than {MAX_HEIGHT} operators; group them in parentheses", start)
        if sum(widths) > MAX_TERMS:
            self._fail(f"an expression can have at most {MAX_TERMS:,} terms", start)
        # The canonical text is what is stored and sent, so it must parse too.
        if (self._next.offset - start.offset) * _MOST_GROWTH > MAX_LENGTH and len(unparse(node)) > MAX_LENGTH:
            self._fail(_TOO_LONG, start)
        return node

    def attributes(self, *, outermost: bool) -> tuple[tuple[str, Node], ...]:
        found: dict[str, tuple[str, Node]] = {}
        while not self._accept("]"):
            if self._accept(";"):
                continue
            name = self.expect("name", "an attribute's name or ]").text
            self.expect("=", f"= after {_shown(self._last)}")
            found[name.lower()] = name, self.bounded_expression() if outermost else self._expression()
            if self._next.kind != "]":
                self.expect(";", "; or ]")
        return tuple(found.values())

    def expect(self, kind: str, wanted: str) -> Token:
        if self._next.kind != kind:
            self._unexpected(wanted)
        return self._take()

    def _expression(self) -> Node:
        self._descend()
        node = self._binary()
        if self._accept("?"):
            then = self._expression()
            self.expect(":", "the : that goes with ?")
            node = Conditional(node, then, self._expression())
        self._nesting -= 1
        return node

    def _binary(self) -> Node:
        """With a stack of its own, so that ten levels of precedence do not take ten of Python's frames."""
        waiting: list[tuple[str, list[Node]]] = []
        node = self._unary()
        while True:
            operator = _SPELLINGS.get(self._next.kind, self._next.kind)
            level = PRECEDENCE.get(operator, 0)
            continues_run = operator in ("&&", "||")
            while waiting and PRECEDENCE[waiting[-1][0]] >= level + continues_run:
                node = _combine(*waiting.pop(), node)
            if not level:
                return node
            if waiting and waiting[-1][0] == operator:
                waiting[-1][1].append(node)
            else:
                waiting.append((operator, [node]))
            self._take()
            node = self._unary()

    def _unary(self) -> Node:
        if self._next.kind in ("-", "+", "!", "~"):
            operator = self._take().kind
            if operator == "-" and self._next.kind == "number" and self._next.text == str(2**63):
                self._take()
                return Literal(-(2**63))
            return _prefixed(operator, self._operand())
        node = self._postfix(self._primary())
        return Binary(DEFAULT, node, self._operand()) if self._accept(DEFAULT) else node

    def _operand(self) -> Node:
        self._descend()
        node = self._unary()
        self._nesting -= 1
        return node

    def _postfix(self, node: Node) -> Node:
        while True:
            if self._accept("."):
                node = _selection(node, self.expect("name", "an attribute's name after the dot").text)
            elif self._accept("["):
                node = Subscript(node, self._expression())
                self.expect("]", "]")
            else:
                return node

    def _primary(self) -> Node:
        token = self._next
        if self._accept("name"):
            return Call(token.text, self._items(")")) if self._accept("(") else Reference(token.text)
        if self._accept("number"):
            return Literal(self._number(token))
        if token.kind == "string":
            return Literal(self._adjacent_strings())
        if token.kind in _CONSTANTS:
            return Literal(_CONSTANTS[self._take().kind])
        if self._accept("{"):
            return List(self._items("}"))
        if self._accept("["):
            return Record(self.attributes(outermost=False))
        self.expect("(", "a value")
        node = self._expression()
        self.expect(")", ")")
        return node

    def _items(self, closer: str) -> tuple[Node, ...]:
        if self._accept(closer):
            return ()
        items = [self._expression()]
        while self._accept(","):
            items.append(self._expression())
        self.expect(closer, f"a comma or {closer}")
        return tuple(items)

    def _adjacent_strings(self) -> str:
        parts = []
        while self._accept("string"):
            parts.append(self._last.text)
        return "".join(parts)

    def _number(self, token: Token) -> int | float:
        if not token.text.isdigit():
            return float(token.text)
        digits = token.text.lstrip("0") or "0"
        if len(digits) > 19 or int(digits) >= 2**63:
            self._fail("this integer does not fit in 64 bits; write it as a real, such as 1e20", token)
        return int(digits)

    def _descend(self) -> None:
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            self._fail(f"this is nested more than {MAX_NESTING} deep", self._next)

    def _accept(self, kind: str) -> bool:
        if self._next.kind != kind:
            return False
        self._take()
        return True

    def _take(self) -> Token:
        self._last, self._next = self._next, next(self._tokens, self._next)
        return self._last

    def _unexpected(self, wanted: str) -> NoReturn:
        last, found = self._last, self._next
        for token in (found, last):
            if token.kind == "name" and token.text.lower() in _WORDS:
                self._fail(f"write {_WORDS[token.text.lower()]}, not {token.text}", token)
        if found.kind == "=" and wanted != "a value":
            self._fail("write == to compare; a single = only defines an attribute", found)
        if found.kind == ";" and wanted == "an operator":
            self._fail("; only separates the attributes of an ad in brackets, as in [a = 1; b = 2]", found)
        if last.kind == "number" and found.kind == "name" and is_unit(found.text):
            self._fail(NO_UNITS, found)
        if found.kind == "end" and not last.kind:
            self._fail("the expression is empty", found)
        self._fail(f"expected {wanted}, but found {_shown(found)}", found)

    def _fail(self, problem: str, token: Token) -> NoReturn:
        raise ClassAdSyntaxError(problem, self._text, token.offset)


def _shown(token: Token) -> str:
    if token.kind in ("end", "string"):
        return "the end" if token.kind == "end" else "a string"
    return repr(token.text if len(token.text) <= 30 else f"{token.text[:30]}...")


def _selection(base: Node, name: str) -> Node:
    word = base.name.lower() if isinstance(base, Reference) and base.scope is Scope.ANY else ""
    return Reference(name, SCOPES[word]) if word in SCOPES else Selection(base, name)


def _combine(operator: str, earlier: list[Node], last: Node) -> Node:
    if operator not in ("&&", "||"):
        return Binary(operator, earlier[0], last)
    operands: list[Node] = []
    for each in (*earlier, last):
        operands.extend(each.operands if isinstance(each, Logical) and each.operator == operator else [each])
    return Logical(operator, tuple(operands))


def _prefixed(operator: str, operand: Node) -> Node:
    """A negative number is a literal, so that it counts as a constant."""
    value = operand.value if isinstance(operand, Literal) else None
    if operator == "-" and isinstance(value, int | float) and not isinstance(value, bool) and copysign(1, value) > 0:
        return Literal(-value)
    return Unary(operator, operand)
