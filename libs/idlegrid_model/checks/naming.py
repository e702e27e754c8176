"""How a refusal names its step."""

from contextlib import AbstractContextManager

from idlegrid_model.errors import naming
from idlegrid_model.spec import MAIN_STEP


def naming_step(name: str) -> AbstractContextManager[None]:
    return naming(step_prefix(name))


def step_prefix(name: str) -> str:
    return "" if name == MAIN_STEP else f"step {name!r}: "
