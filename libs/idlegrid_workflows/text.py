"""The user's text files, with warnings for what is odd in them."""

import logging

import idlegrid_model.text

log = logging.getLogger("idlegrid")


def decode(data: bytes, name: str) -> str:
    return idlegrid_model.text.decode(data, name, log.warning)


def read_lines(text: str, name: str) -> list[str]:
    """The lines that are not blank, as they are."""
    numbered = [(number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip()]
    if padded := next(((number, line) for number, line in numbered if line != line.strip()), None):
        warn_of_spaces(name, *padded)
    return [line for _, line in numbered]


def warn_of_spaces(name: str, line: int, value: str) -> None:
    log.warning("%s:%d: the spaces around values such as %r are kept", name, line, value[:60])
