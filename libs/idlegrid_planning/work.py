"""Effort is counted, never timed, so that a plan does not depend on how busy the computer is."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

# A computation that pauses after each slice of work.
Sliced = Generator[None, None, T]

# A unit is about the work of trying one task on one machine. A slice takes a millisecond or two.
SLICE = 4_000


class Meter:
    def __init__(self) -> None:
        self.spent = 0
        self._pause_at = SLICE

    def spend(self, units: int) -> bool:
        """Whether it is time to pause."""
        self.spent += units
        if self.spent < self._pause_at:
            return False
        self._pause_at = self.spent + SLICE
        return True
