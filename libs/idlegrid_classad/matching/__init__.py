"""Which jobs and machines accept each other, kept up to date without evaluating every pair.

A `party`'s clauses are folded against its own ad (`folding`, `plans`), which leaves comparisons of the other side's
attributes with constants (`shapes`). Those are answered for a whole side at once, from `columns` of `bitsets`. A clause
then takes one of three ways:

- `families`: it is small, and made only of such comparisons. It is answered when a party is admitted.
- `checks`: it needs the values of some other expression, which `surveys` evaluate once for parties that look alike.
- `pairs`: it does not fold, or reads an attribute that depends on the reader. It is evaluated pair by pair.

The last two are done in owners' `turns`, within the allowances of `costs`. `table` and `side` are the public face.
"""

from idlegrid_classad.matching.bitsets import members
from idlegrid_classad.matching.side import Side
from idlegrid_classad.matching.table import MatchTable, Settled

__all__ = ["MatchTable", "Settled", "Side", "members"]
