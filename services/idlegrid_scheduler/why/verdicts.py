"""The heart of an answer to `why`."""

from typing import NamedTuple

from idlegrid_model.states import Obstacle


class Verdict(NamedTuple):
    reason: Obstacle
    message: str
    never: bool = False
