"""Moved to checks.modules."""

from idlegrid_model.checks.modules import check_modules as check_wasm_steps
from idlegrid_model.checks.modules import suits_browsers

__all__ = ["check_wasm_steps", "suits_browsers"]
