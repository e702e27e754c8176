"""Which jobs and machines accept each other."""

from idlegrid_classad.matching.bitsets import members
from idlegrid_classad.matching.table import MatchTable, Settled, Side

__all__ = ["MatchTable", "Settled", "Side", "members"]
