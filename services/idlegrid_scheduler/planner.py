"""Moved. This stands in until tests/support imports it by its new name."""

import sys

from idlegrid_scheduler.plans import planner

sys.modules[__name__] = planner
