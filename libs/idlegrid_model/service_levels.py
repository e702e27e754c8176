"""An application's deadline and budget, and how it stands with them."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from idlegrid_model.spec import Amount, Moment
from idlegrid_model.words import listing

Groups = tuple[str | None, ...]
"""Of workers, with None for those that are in no group."""


class Prospect(StrEnum):
    UNKNOWN = "unknown"
    REACHABLE = "reachable"
    AT_RISK = "at-risk"
    """It is predicted to be violated."""

    VIOLATED = "violated"
    MET = "met"

    @property
    def is_worrying(self) -> bool:
        return self in (Prospect.AT_RISK, Prospect.VIOLATED)


class ServiceLevel(Struct, kw_only=True):
    deadline: datetime | None = None
    budget: float | None = None
    reserve: bool = False
    deadline_state: Annotated[Prospect, Meta(description="Null if it has no deadline")] | None = None
    budget_state: Annotated[Prospect, Meta(description="Null if it has no budget")] | None = None
    message: Annotated[str, Meta(description="For people: how it stands with both")] = ""
    spent: Annotated[float, Meta(description="With the attempts that are running, and its reservations")] = 0.0
    held: Annotated[bool, Meta(description="Its jobs are held until the budget is raised")] = False
    predicted_end: datetime | None = None
    predicted_cost: Annotated[float, Meta(description="In all, with what is spent")] | None = None
    assumptions: list[str] = []
    groups: (
        Annotated[Groups, Meta(description="Those chosen; null is any, and a null among them is no group")] | None
    ) = None
    reservations: Annotated[list[str], Meta(description="The ids of those that it holds")] = []
    reserving: Annotated[str, Meta(description="With `reserve`: what it got, or why not")] | None = None
    pending: Annotated[bool, Meta(description="The planner or the book of reservations has yet to answer")] = False

    @property
    def is_worrying(self) -> bool:
        return any(state is not None and state.is_worrying for state in (self.deadline_state, self.budget_state))


class Amendment(Struct, kw_only=True, forbid_unknown_fields=True):
    """What is left out stays as it is, and null lifts it."""

    deadline: Annotated[Moment, Meta(description="A relative one counts from now")] | UnsetType | None = UNSET
    budget: Annotated[Amount, Meta(description="In all, with what is spent")] | UnsetType | None = UNSET
    reserve: bool | UnsetType = UNSET


def name_groups(groups: Groups | None) -> str:
    if groups is None:
        return "any worker"
    named = [group for group in groups if group is not None]
    words = [f"the group{'s' * (len(named) > 1)} {listing(named)}"] * bool(named)
    return " and ".join(words + ["the workers in no group"] * (None in groups))
