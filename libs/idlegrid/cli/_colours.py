"""The colours of states. They only repeat what the words say, so nothing is lost without them."""

import os
import sys
from enum import StrEnum

import click

from idlegrid_model.terminals import can_colour

_WORDS = {
    "green": ("succeeded", "idle", "ok", "confirmed"),
    "cyan": ("running", "active", "busy", "started"),
    "yellow": ("held", "suspended", "owner", "paused", "draining", "evicted", "lost", "warning", "offered"),
    "red": ("failed", "quarantined", "broken", "refused"),
    "magenta": ("cancelled", "skipped", "offline", "lapsed"),
}
_COLOURS = {word: colour for colour, words in _WORDS.items() for word in words}


def painted(text: str, state: object) -> str:
    """For standard output. A name that happens to be `failed` is no state, and stays plain."""
    colour = _COLOURS.get(state) if isinstance(state, StrEnum) else None
    return click.style(text, fg=colour) if colour and can_colour(sys.stdout, os.environ) else text
