"""The built-in functions. Importing a module declares its own."""

from idlegrid_classad.functions import evaluation, kinds  # noqa: F401
from idlegrid_classad.functions.registry import FUNCTIONS

__all__ = ["FUNCTIONS"]
