"""Moved. This stands in until tests/support imports it by its new name."""

import sys

from idlegrid_scheduler.why import job

sys.modules[__name__] = job
