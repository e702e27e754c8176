"""Options that change a setting, or lift it."""

from collections.abc import Iterable
from typing import Any

import click

from idlegrid._grid import Grid
from idlegrid.cli._output import say
from idlegrid_model.words import suggestion

_NONE = "none"


# The words that lift a setting, and what each stands for.
_LIFTING: dict[str, tuple[str, object]] = {
    "max_running": (_NONE, None),
    "max_queued": (_NONE, None),
    "max_stored": (_NONE, None),
    "max_reserved": (_NONE, None),
    "groups": (_NONE, []),
    "administrators": (_NONE, []),
    "hours": ("always", None),
    "disk": (_NONE, None),
    "allowed": ("everyone", None),
    "preferred": (_NONE, []),
    "prices": ("default", None),
}


def read_change(options: dict[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in options.items() if value is not None}
    lifted = {key: value for key, (word, value) in _LIFTING.items() if str(given.get(key, "")).lower() == word}
    return given | lifted


def read_count(ctx: click.Context, change: dict[str, Any], key: str, forms: str = "a whole number") -> None:
    if (text := change.get(key)) is not None:
        if not (text.isdecimal() and len(text) < 20):
            ctx.fail(f"--{key.replace('_', '-')} takes {forms} or none, not {text!r}")
        change[key] = int(text)


def warn_of_strangers(grid: Grid, names: Iterable[str]) -> None:
    known = {token.user for token in grid.tokens()} | {grid.info().user}
    for name in names:
        if name not in known:
            say(f"warning: no token stands for the user {name!r} yet{suggestion(name, known)}")
