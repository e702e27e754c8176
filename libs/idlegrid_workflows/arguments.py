"""A guess at the files that a script names, good enough for a warning."""

import shlex
from itertools import pairwise


def script_words(script: str) -> list[str]:
    """Its words, except for those that it redirects output to."""
    lexer = shlex.shlex(script, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        words = script.split()
    return [word for before, word in pairwise(["", *words]) if not before.endswith(">")]
