"""The built-in functions. Importing a module declares its own."""

from idlegrid_classad.functions import (  # noqa: F401
    arguments,
    evaluation,
    kinds,
    lists,
    numbers,
    patterns,
    string_lists,
    strings,
    times,
    versions,
)
from idlegrid_classad.functions.registry import FUNCTIONS

__all__ = ["FUNCTIONS"]
