"""Why a gang's attempt did not succeed. One fault brings on others, and the first to be heard of need not be it."""

from collections.abc import Collection
from typing import NamedTuple

from idlegrid_model import words
from idlegrid_model.gangs import Gang
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.template import Template
from idlegrid_model.units import format_size
from idlegrid_worker.results.verdicts import outcome_of, status_fault
from idlegrid_worker.runner.messages import RankNews

OF_A_RANK = (Reason.EXIT_CODE, Reason.SIGNAL)
_OF_THE_WHOLE = (Reason.CANCELLED, Reason.TIMEOUT)

# MPICH aborts with such codes itself, as when a connection is reset.
_FIRST_MPI_ERROR = 1 << 16


class Cause(NamedTuple):
    reason: Reason
    message: str
    status: int | None = None
    doubt: int = 0
    """Among ranks: below 0 if no peer's end could have brought it on, and above if one probably did."""

    @property
    def is_failure(self) -> bool:
        """The job's own, rather than the grid's."""
        return outcome_of(self.reason) is Outcome.FAILED

    @property
    def remoteness(self) -> tuple[bool, bool, int]:
        """Ranks crash when a peer goes, so they are blamed last."""
        return self.is_failure, self.reason in OF_A_RANK, self.doubt


def of_member(gang: Gang, member: int, reason: Reason, message: str) -> Cause:
    if reason in _OF_THE_WHOLE:
        return Cause(reason, message)
    # The leader reports it, and is not the machine at fault.
    reason = Reason.RANK_LOST if member and reason is Reason.WORKER_ERROR else reason
    return Cause(reason, f"{_seat(gang, member)}: {message}")


def loss(gang: Gang, member: int, how: str) -> Cause:
    return Cause(Reason.RANK_LOST, f"it lost {_seat(gang, member)}: {how}")


def absence(gang: Gang, members: Collection[int], what: str) -> Cause:
    workers = words.listing(gang.members[member].worker for member in sorted(members))
    return Cause(Reason.RANK_LOST, f"its ranks could not start, since {workers} {what}")


def of_rank(gang: Gang, template: Template, news: RankNews) -> Cause | None:
    rank, status = _rank(gang, news["rank"]), news.get("status")
    if (code := news.get("aborted")) is not None:
        message = f"{rank} aborted the job with code {code}; see its stderr"
        return Cause(Reason.EXIT_CODE, message, code % 256, doubt=int(code >= _FIRST_MPI_ERROR))
    if status is not None and (fault := status_fault(template, status, subject=rank)):
        return Cause(fault.reason, str(fault), status)
    if news.get("unfinalized"):
        message = f"the program of {rank} ended without calling MPI_Finalize"
        return Cause(Reason.EXIT_CODE, message, 1, doubt=0 if status is None else -1)
    return None


def desertion(gang: Gang, rank: int) -> Cause:
    message = f"{_rank(gang, rank)} ended while others were waiting for it; every rank must run the same MPI programs"
    return Cause(Reason.EXIT_CODE, message, 1)


def excess(limit: int) -> Cause:
    return Cause(Reason.EXIT_CODE, f"its ranks tried to share more than {format_size(limit)} at once through PMI", 1)


def _rank(gang: Gang, rank: int) -> str:
    return f"rank {rank} on {gang.members[gang.member_of(rank)].worker}"


def _seat(gang: Gang, member: int) -> str:
    ranks = gang.ranks_of(member)
    named = f"rank {ranks[0]}" if len(ranks) == 1 else f"ranks {ranks[0]}-{ranks[-1]}"
    return f"{named} on {gang.members[member].worker}"
