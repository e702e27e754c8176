"""Small operations on files. They block."""

import os
from pathlib import Path


def length_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def creating(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o666)


def flush(path: Path) -> None:
    """A file or a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
