"""Phrases for messages to people."""

from collections.abc import Iterable

_LISTED = 5
_QUOTED = 120


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listing(words: Iterable[str], conjunction: str = "and", *, of: int = 0) -> str:
    """`a, b and c`; of many, the first few and how many more. `of` is their number, if only some are given."""
    every = list(words)
    shown = every[:_LISTED]
    if (more := max(of, len(every)) - len(shown)) > 0:
        shown.append(f"{more:,} more")
    return f" {conjunction} ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def sentence(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."


def shortened(text: object) -> str:
    whole = str(text)
    return whole if len(whole) <= _QUOTED else f"{whole[: _QUOTED - 3]}..."


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A tail for an error message that names the nearest right word, if one is near."""
    import difflib

    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""
