"""Moved. This stands in until tests/support imports it by its new name."""

import sys

from idlegrid_scheduler.reservations import census

sys.modules[__name__] = census
