"""A warehouse's own settings."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import MIB
from idlegrid_model.units import parse_duration, parse_size
from idlegrid_runtime.settings import Settings

_HOUR = 3600.0


@dataclass(frozen=True)
class Options:
    name: str
    collect_after: float
    collect_uploads_after: float
    gone_after: float
    scrub_every: float
    scrub_rate: float

    @classmethod
    def from_settings(cls, settings: Settings) -> "Options":
        def amount(name: str, default: float, parse: Callable[[str], float] = parse_duration) -> float:
            try:
                value = parse(text) if (text := settings.get(name)) else default
            except InvalidError as error:
                raise InvalidError(f"IDLEGRID_{name}: {error}") from None
            if value <= 0:
                raise InvalidError(f"IDLEGRID_{name} must be more than zero")
            return value

        name = settings.get("WAREHOUSE_NAME", "main")
        if not re.fullmatch(r"[a-z0-9_-]{1,20}", name):
            raise InvalidError(f"IDLEGRID_WAREHOUSE_NAME has up to 20 small letters, digits, - and _, unlike {name!r}")
        collect_after = amount("COLLECT_AFTER", _HOUR)
        return cls(
            name=name,
            collect_after=collect_after,
            collect_uploads_after=amount("COLLECT_UPLOADS_AFTER", 12 * collect_after),
            gone_after=amount("WAREHOUSE_GONE_AFTER", 600),
            scrub_every=amount("SCRUB_EVERY", 24 * _HOUR),
            scrub_rate=amount("SCRUB_RATE", 16 * MIB, parse_size),
        )
