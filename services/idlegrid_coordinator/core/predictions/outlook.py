"""What an application remembers between two reckonings of its time left."""

import math
from dataclasses import dataclass


@dataclass(slots=True)
class Outlook:
    """When it is expected to end. Its times are monotonic. Only `seconds_left` is stored."""

    seconds_left: float | None = None
    ends: float | None = None
    is_guess: bool = False
    made: float = -math.inf
    changes: int = 0
    """Since it was made."""

    cpus: int = 0
    """What it has been getting while it had jobs queued."""

    short_since: float | None = None
    idle_since: float | None = None
    """Since when it has had fewer than that, and none."""
