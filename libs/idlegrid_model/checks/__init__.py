"""What makes a submit acceptable, beyond its types. The client and the services all ask here."""

from idlegrid_model.checks.combinations import check_can_be, check_together
from idlegrid_model.checks.features import Feature
from idlegrid_model.checks.naming import naming_step, step_prefix
from idlegrid_model.checks.steps import check_checkpoint_path, check_overrides, check_size
from idlegrid_model.checks.warnings import warnings_for
from idlegrid_model.checks.workflows import check_depth, check_step_count, check_workflow

__all__ = [
    "Feature",
    "check_can_be",
    "check_checkpoint_path",
    "check_depth",
    "check_overrides",
    "check_size",
    "check_step_count",
    "check_together",
    "check_workflow",
    "naming_step",
    "step_prefix",
    "warnings_for",
]
