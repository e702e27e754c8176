"""The text files on this machine."""

from pathlib import Path

from idlegrid_workflows.text import decode


def read_text(path: Path, name: str) -> str:
    return decode(path.read_bytes(), name)
