"""Looks for text where it should not be."""

import base64
import os
from contextlib import suppress
from pathlib import Path


def spellings(secret):
    """As it is, and as JSON has bytes: in base64, wherever it starts."""
    return [secret, *(base64.b64encode(secret[skip:])[:-4] for skip in range(3))]


def has(data, secret):
    return any(spelling in data for spelling in spellings(secret))


def files_with(secret, folder):
    """By their paths in the folder. Files may come and go meanwhile."""
    found = []
    for path in (Path(place, name) for place, _, names in os.walk(folder) for name in names):
        with suppress(FileNotFoundError):
            if path.is_file() and has(path.read_bytes(), secret):
                found.append(path.relative_to(folder).as_posix())
    return sorted(found)
