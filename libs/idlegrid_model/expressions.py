"""Checks of the ClassAd expressions that people type, for jobs and for workers."""

import re
import textwrap
from collections.abc import Collection, Iterator, Mapping

from idlegrid_classad import ClassAdSyntaxError, Expression, Reference, Scope, function_names, is_attribute_name, parse
from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import KIB, MAX_ATTRIBUTES
from idlegrid_model.words import suggestion

MAX_ATTRIBUTE_CHARACTERS = 64 * KIB
"""All the names and expressions of one step or worker."""

_SHOWN = 60
_DATE = re.compile(r"\d+([-/])\d+\1\d+")


def check_expression(text: str, what: str) -> Expression:
    """`what` starts the error's message, unless it is empty."""
    prefix = f"{what}: " if what else ""
    try:
        expression = parse(text)
    except ClassAdSyntaxError as error:
        raise InvalidError(f"{prefix}{error}\n{textwrap.indent(error.pointer(), '  ')}") from None
    for name in expression.unknown_functions():
        raise InvalidError(f"{prefix}there is no function {name[:_SHOWN]!r}{suggestion(name, function_names())}")
    return expression


def check_attributes(attr: Mapping[str, str], reserved: Mapping[str, str | None]) -> None:
    """`reserved` has the names that the grid sets, each with the option that decides it, if one does."""
    if len(attr) > MAX_ATTRIBUTES or sum(map(len, (*attr, *attr.values()))) > MAX_ATTRIBUTE_CHARACTERS:
        raise InvalidError(
            f"the limit on attributes is {MAX_ATTRIBUTES}, of {MAX_ATTRIBUTE_CHARACTERS:,} characters in all"
        )
    taken = {name.lower(): name for name in reserved}
    seen: dict[str, str] = {}
    for name, text in attr.items():
        if not is_attribute_name(name):
            raise InvalidError(
                f"{name[:_SHOWN]!r} cannot be an attribute's name: use letters, digits and _, start with a letter,"
                " and avoid the language's own words"
            )
        if own := taken.get(name.lower()):
            instead = f"use the option {reserved[own]!r} instead" if reserved[own] else "give yours another name"
            raise InvalidError(f"the grid sets the attribute {own}; {instead}")
        if seen.setdefault(name.lower(), name) != name:
            raise InvalidError(f"the attributes {seen[name.lower()]} and {name} are one, since names ignore case")
        _check_value(name, text)


def bare_word_warnings(attr: Mapping[str, str], known: Collection[str] = ()) -> Iterator[str]:
    """Of checked attributes that look like text without its quotes. `known` are other attributes that exist."""
    names = {name.lower() for name in (*attr, *known)}
    for name, text in attr.items():
        references = parse(text).references()
        unknown = {Reference(each.name, Scope.ANY) for each in references if each.name not in names - {name.lower()}}
        if references and references == unknown and _is_word(text):
            yield (
                f"{name}={text} refers to another attribute, and is undefined if there is none; {_quoting(name, text)}"
            )
        elif _DATE.fullmatch(text.strip()):
            yield f"{name}={text} is arithmetic, not a date; {_quoting(name, text)}"


def _check_value(name: str, text: str) -> None:
    try:
        check_expression(text, f"the attribute {name}")
    except InvalidError as error:
        if len(text) > _SHOWN or any(sign in text for sign in "\"'\u201c\u201d(){}[]<>=&|\n"):
            raise
        raise InvalidError(f"{error}\n{_quoting(name, text)}") from None


def _is_word(text: str) -> bool:
    """Single quotes make a name, not text."""
    return re.fullmatch(r"[\w./-]+|'[^']*'", text.strip()) is not None


def _quoting(name: str, text: str) -> str:
    quoted = Expression.of(text.strip().strip("'"))
    return f"for text, add double quotes: '{name}={quoted}' in a shell, or {name}: '{quoted}' in a file"
