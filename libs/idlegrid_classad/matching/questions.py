"""What one party can ask about the other side, besides its partners."""

from collections.abc import Mapping

from idlegrid_classad.ads import ClassAd, Expression
from idlegrid_classad.limits import BudgetSpentError
from idlegrid_classad.matching.bitsets import members, set_of, without
from idlegrid_classad.matching.columns import StoredColumn
from idlegrid_classad.matching.costs import MAX_ALLOWANCE, TURN, allowance, attempt, own_share
from idlegrid_classad.matching.orders import highest
from idlegrid_classad.matching.party import Party
from idlegrid_classad.matching.plans import Plan
from idlegrid_classad.matching.roster import Roster
from idlegrid_classad.matching.surveys import Survey
from idlegrid_classad.values import truth


def best(plan: Plan, survey: Survey | None, scores: StoredColumn | None, others: Roster, among: int) -> int:
    """Evaluates nothing: `survey` has the rank's values, but for those that `Pairs` has put in `scores`."""
    paired = among if survey is None else among & others.live.under(plan.reads)
    tops = []
    if survey and (surveyed := (among ^ paired) & survey.column.known):
        tops.append(survey.column.top(surveyed))
    if scores and (scored := paired & scores.known):
        tops.append(scores.top(scored))
    return highest(tops)[1] if tops else among


def passing(ad: ClassAd, clause: Expression, surveys: Mapping[Expression, Survey], others: Roster, among: int) -> int:
    """Uses those of `surveys` that already have the answers."""
    floor, limit = others.meter.left - MAX_ALLOWANCE, allowance(len(others.parties))
    plan = Plan(Party(ad, (clause,), None, ""), others.meter)
    paired = among if plan.is_pairwise else among & others.live.under(plan.reads)
    passed = among ^ paired
    for residue in plan.residues:
        used = {}
        for source in dict.fromkeys(residue.sources):
            if not isinstance(source, str):
                known = surveys.get(source)
                used[source] = known if known and not known.missing(passed) else Survey(source, others)
                limit -= _complete(used[source], others, passed, floor, limit)
        passed = without(passed, others.refused(residue, passed, used))
    return passed | _one_by_one(ad, clause, others, paired, floor, limit)


def _complete(survey: Survey, others: Roster, among: int, floor: int, limit: int) -> int:
    before, is_complete = survey.spent, False
    while not is_complete:
        is_complete = survey.advance(among, others.meter.left - TURN)
        if survey.spent - before > limit or others.meter.left < floor:
            raise BudgetSpentError
    return survey.spent - before


def _one_by_one(ad: ClassAd, clause: Expression, others: Roster, among: int, floor: int, limit: int) -> int:
    passed = []
    for slot in members(among):
        value, cost = attempt(clause, ad, others.parties[slot].ad, others.meter)
        limit -= own_share(cost, clause, ad, others.parties[slot], others.meter)
        if limit < 0 or others.meter.left < floor:
            raise BudgetSpentError
        if truth(value) is True:
            passed.append(slot)
    return set_of(passed)
