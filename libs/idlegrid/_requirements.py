"""Several requirements as one."""

from collections.abc import Iterable

from idlegrid_model.errors import InvalidError


def all_of(requirements: Iterable[str | None]) -> str | None:
    clauses = list(dict.fromkeys(filter(None, requirements)))
    if len(clauses) < 2:
        return next(iter(clauses), None)
    return " && ".join(f"({_written_again(clause)})" for clause in clauses)


def _written_again(clause: str) -> str:
    """A comment at its end would swallow the bracket."""
    from idlegrid_classad import ClassAdSyntaxError, parse

    try:
        return str(parse(clause))
    except ClassAdSyntaxError as error:
        raise InvalidError(f"requirements: {error}") from None
