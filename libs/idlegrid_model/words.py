"""Phrases for messages to people."""

from collections.abc import Iterable

_LISTED = 5


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listing(words: Iterable[str], conjunction: str = "and") -> str:
    """`a, b and c`; of many, the first few and how many more."""
    every = list(words)
    shown = every if len(every) <= _LISTED else [*every[:_LISTED], f"{len(every) - _LISTED:,} more"]
    return f" {conjunction} ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))
