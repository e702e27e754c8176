"""Moved to checks.visits."""

from idlegrid_model.checks.visits import admitted, workflow_of

__all__ = ["admitted", "workflow_of"]
