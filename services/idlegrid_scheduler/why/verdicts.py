"""The heart of an answer to `why`."""

from typing import NamedTuple

from idlegrid_model.states import Obstacle

NEVER = "it can never run on this grid as it is"


class Verdict(NamedTuple):
    reason: Obstacle
    message: str
    never: bool = False
