"""Expressions and ads from text."""

import re
from collections.abc import Iterator
from functools import lru_cache

from idlegrid_classad.ads import ClassAd, Expression
from idlegrid_classad.errors import ClassAdSyntaxError
from idlegrid_classad.limits import MAX_AD_LENGTH
from idlegrid_classad.parser import parse_bracketed, parse_tree
from idlegrid_classad.syntax import KEYWORDS, Node

_SHORT = 256


def parse(text: str, *, escapes: bool = True) -> Expression:
    """Without `escapes`, a backslash in a string is itself, as in a submit file."""
    return (_parse_short if len(text) <= _SHORT else _parse_long)(text, escapes)


def _parse(text: str, escapes: bool) -> Expression:
    return Expression(parse_tree(text, escapes=escapes))


# Two caches, so that both what they hold and the memory that it takes are bounded.
_parse_short = lru_cache(maxsize=4096)(_parse)
_parse_long = lru_cache(maxsize=32)(_parse)


def parse_ad(text: str) -> ClassAd:
    """Either `[a = 1; b = 2]`, or `name = expression` on each line. The latter's strings have no escapes."""
    if len(text) > MAX_AD_LENGTH:
        raise ClassAdSyntaxError(f"an ad can have at most {MAX_AD_LENGTH:,} characters", text, MAX_AD_LENGTH)
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff").rstrip("\x1a"))
    text = re.sub(r"(?m)^[^\S\n]*+(#|//).*", "", text)
    is_bracketed = text.lstrip().startswith(("[", "/*"))
    attributes = parse_bracketed(text) if is_bracketed else _lines(text)
    return ClassAd({name: Expression(node) for name, node in {n.lower(): (n, e) for n, e in attributes}.values()})


def _lines(text: str) -> Iterator[tuple[str, Node]]:
    definition = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)\s*=(?![=?]|!=)")
    for line in re.finditer(r"\S.*", text):
        head = definition.match(text, line.start(), line.end())
        if head is None or head[1].lower() in KEYWORDS:
            raise ClassAdSyntaxError("expected an attribute, as in Memory = 2048", text, line.start())
        yield head[1], parse_tree(text, head.end(), line.end(), escapes=False)
