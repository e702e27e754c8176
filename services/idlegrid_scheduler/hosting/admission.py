"""The host's policy for guests: as clauses of their ads, and as it follows them down to a master."""

from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from idlegrid_classad import Expression, Scope, parse
from idlegrid_classad.syntax import Logical
from idlegrid_model.ads import JOB_ATTRIBUTES, Condition, Party, job_party
from idlegrid_model.policies import GuestPolicy, UserPolicy
from idlegrid_model.protocol import Ad, Load
from idlegrid_model.shapes import Guest, Shape
from idlegrid_model.states import Obstacle

SOURCE = "the policy for guests"

_OTHER_GROUPS = "the host's policy keeps guests to other groups of workers"
_NEVER = parse("false")
_SET_BY_THE_GRID = {name.lower() for name in JOB_ATTRIBUTES} - {"signedby"}


def is_guest(load: Load) -> bool:
    return load.guest is not None and load.guest.flocked


def policy_under(sponsor: UserPolicy, *, is_guest: bool) -> UserPolicy:
    if not is_guest:
        return UserPolicy(max_running=sponsor.max_running)
    limits = (each for each in (sponsor.max_running, sponsor.guests.max_running) if each is not None)
    return replace(sponsor, max_running=min(limits, default=None))


def party_of(shape: Shape, policy: UserPolicy) -> Party:
    party = job_party(shape, policy.groups)
    if not shape.has_flocked:
        return party
    return party._replace(conditions=(*_conditions(shape, policy.guests), *party.conditions))


def refusal(shape: Shape, policy: GuestPolicy) -> str | None:
    """Why these guests may run on no worker at all."""
    if shape.guest is None or not shape.guest.flocked:
        return None
    if not policy.allowed:
        return f"the host's policy takes no guests with the token of {shape.owner}"
    if not _is_invited(shape.guest, policy):
        return f"the host's policy does not take the jobs of {shape.guest.owner}"
    # In a job's clause its own attributes come first, so it could answer for the worker.
    asked = _read(policy.requirements).references() if policy.requirements else ()
    names = {each.name for each in asked if each.scope is Scope.ANY} - _SET_BY_THE_GRID
    if clash := next((name for name, _ in shape.attr if name.lower() in names), None):
        return f"the host's policy asks its workers for {clash}, so a guest may not have an attribute of that name"
    return None


def may_stay(guest: Guest, policy: GuestPolicy, ad: Ad) -> bool:
    return policy.allowed and _is_invited(guest, policy) and _is_lent(ad, policy)


def kept_from(shape: Shape, policy: GuestPolicy, master: Ad) -> str | None:
    """Why the policy does not let them go down to that master, whose recruits are all in its group."""
    if shape.has_flocked and not _is_lent(master, policy):
        return _OTHER_GROUPS
    return refusal(shape, policy)


def with_policy(shape: Shape, policy: UserPolicy) -> Shape:
    """For a master, which knows neither the token's user nor what is set for them."""
    if (guest := shape.guest) is None or not guest.flocked or guest.sponsor is not None:
        return shape
    guest = replace(guest, sponsor=shape.owner, groups=tuple(policy.groups))
    return replace(shape, guest=guest, requirements=_both(policy.guests.requirements, shape.requirements))


def _conditions(shape: Shape, policy: GuestPolicy) -> Iterator[Condition]:
    if (cause := refusal(shape, policy)) is not None:
        yield Condition(_NEVER, Obstacle.REFUSED, SOURCE, cause)
        return
    if policy.groups is not None:
        lent = _read(" || ".join(f"TARGET.WorkerGroup =?= {Expression.of(each)}" for each in policy.groups) or "false")
        yield Condition(lent, Obstacle.REFUSED, SOURCE, _OTHER_GROUPS)
    if policy.requirements is not None:
        meaning = "the host's policy keeps guests to other workers"
        yield Condition(_read(policy.requirements), Obstacle.REFUSED, SOURCE, meaning)


def _is_invited(guest: Guest, policy: GuestPolicy) -> bool:
    return policy.users is None or guest.owner in policy.users


def _is_lent(ad: Ad, policy: GuestPolicy) -> bool:
    return policy.groups is None or ad.group in policy.groups


def _both(one: str | None, other: str | None) -> str | None:
    if one is None or other is None:
        return one or other
    return str(Expression(Logical("&&", (_read(one).node, parse(other).node))))


@lru_cache(maxsize=256)
def _read(text: str) -> Expression:
    return parse(text)
