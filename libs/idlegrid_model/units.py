"""Sizes and durations as people type them."""

import re

from idlegrid_model.errors import InvalidError

_NUMBER = r"(\d{1,15}(?:\.\d+)?|\.\d+)"
_SIZE = re.compile(rf"{_NUMBER}\s*(?:([KMGT])(?:i?B)?|B)", re.IGNORECASE | re.ASCII)
_DURATION_PART = re.compile(rf"{_NUMBER}\s*(ms|s|min|m|h|d)\s*", re.IGNORECASE | re.ASCII)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def parse_size(text: str) -> int:
    """Bytes, from `512M`, `2GB` or `2 GiB`; all are powers of 1024."""
    match = _SIZE.fullmatch(text.strip())
    if match is None:
        raise InvalidError(f"{text!r} is not a size: give a number and a unit, such as 512M or 2GB")
    power = "KMGT".index(match[2].upper()) + 1 if match[2] else 0
    return round(float(match[1]) * (1 << 10 * power))


def parse_duration(text: str) -> float:
    """Seconds, from `90s`, `10m`, `2h` or `1h30m`."""
    parts = _DURATION_PART.findall(text)
    if not parts or _DURATION_PART.sub("", text).strip():
        raise InvalidError(f"{text!r} is not a duration: give a number and a unit, such as 90s, 10m or 2h")
    return sum(float(number) * _SECONDS[unit.lower()] for number, unit in parts)


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{round(size, 1):g} {unit}"
        size /= 1024
    return f"{round(size, 1):g} TiB"


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{round(seconds, 2):g}s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return "".join(f"{count}{unit}" for count, unit in ((hours, "h"), (minutes, "m"), (whole_seconds, "s")) if count)


def format_time_left(seconds: float) -> str:
    """No finer than a prediction deserves."""
    unit = 1 if seconds < 60 else 10 if seconds < 600 else 60 if seconds < 36_000 else 3600
    return f"about {format_duration(max(1, round(seconds / unit)) * unit)}"
