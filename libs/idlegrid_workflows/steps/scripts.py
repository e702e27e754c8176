"""A guess at the files that a script names, good enough for a warning."""

import shlex
from itertools import pairwise

_BEFORE_COMMANDS = {";", "|", "&", "&&", "||", "(", "{", "!", "if", "then", "else", "do", "while", "time", "exec"}


def script_words(script: str) -> list[str]:
    """Its words, except for those that it redirects output to."""
    lexer = shlex.shlex(script, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        words = script.split()
    return [word for before, word in pairwise(["", *words]) if not before.endswith(">")]


def script_commands(script: str) -> set[str]:
    """The words that begin a command."""
    pairs = (pair for line in script.splitlines() for pair in pairwise([";", *_unassigning(script_words(line))]))
    return {word for before, word in pairs if before in _BEFORE_COMMANDS}


def _unassigning(words: list[str]) -> list[str]:
    return [word for word in words if "=" not in word]
