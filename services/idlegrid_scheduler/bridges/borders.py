"""Which jobs may cross which bridge, and what they look like beyond it. The rounds and `why` both ask here."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from idlegrid_classad import BudgetSpentError
from idlegrid_model.guests import MAX_HOPS
from idlegrid_model.messages import Rules
from idlegrid_model.policies import UserPolicy
from idlegrid_model.protocol import Ad
from idlegrid_model.shapes import Guest, Shape
from idlegrid_model.states import Obstacle
from idlegrid_model.words import listing
from idlegrid_scheduler import volunteers
from idlegrid_scheduler.bridges.registry import Bridge
from idlegrid_scheduler.hosting import admission
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.wants import Want


def kept_from(pool: Pool, want: Want, bridge: Bridge) -> str | None:
    """Why its jobs may not cross this bridge, which is genuine."""
    return (
        kept_from_flock(pool, want, bridge.name) if bridge.is_flock else kept_from_master(pool, want, bridge.offer.ad)
    )


def kept_from_flock(pool: Pool, want: Want, name: str) -> str | None:
    """Whether or not its bridge is connected."""
    assert pool.fleet.rules is not None
    return kept_home(want) or _refused_by_flock(_as_priced(pool, want), name, pool.fleet.rules)


def kept_from_master(pool: Pool, want: Want, ad: Ad) -> str | None:
    assert pool.fleet.rules is not None
    return kept_home(want) or _refused_by_master(_as_priced(pool, want), want.user.policy, ad, pool.fleet.rules)


def kept_home(want: Want) -> str | None:
    """Why they can run only on this grid's own workers."""
    shape = want.shape
    if shape.volunteers and volunteers.needs_a_tab(want.party):
        return "it is only for this grid's volunteers"
    if not shape.bridgeable:
        return "it has a mount" if shape.needs_fuse else "it is encrypted"
    if shape.ranks:
        return "it is an MPI job"
    if shape.reservation is not None:
        return "it names a reservation"
    if shape.spare:
        return "it is only a second attempt"
    if shape.guest is not None and shape.guest.hops >= MAX_HOPS:
        return f"it has crossed {MAX_HOPS} bridges already"
    return None


def as_guest(shape: Shape, policy: UserPolicy, *, flocking: bool) -> Shape:
    """What names this grid's workers and applications is left out, and so is what the home alone sees to."""
    shape = admission.with_policy(shape, policy)
    if shape.guest is None:
        guest = Guest(shape.owner, tuple(policy.groups), flocked=flocking)
    else:
        guest = replace(shape.guest, hops=shape.guest.hops + 1)
    # Below a master, workers have the names that they have here.
    shape = replace(shape, guest=guest, shunned=() if flocking else shape.shunned)
    return replace(shape, voters=(), quorum=1, volunteers=False, application=None, groups=None)


def _refused_by_flock(shape: Shape, name: str, rules: Rules) -> str | None:
    flock = rules.flocks[name]
    if shape.guest is not None:
        return "it has come from another grid"
    if not shape.flocks:
        return "it is marked not to flock"
    if shape.prefers_criu:
        return "its checkpoint is auto, and no grid takes a process image from another"
    # HTCondor's users opt out with this attribute.
    if any((name.lower(), text.lower()) == ("wantflocking", "false") for name, text in shape.attr):
        return "its WantFlocking is false"
    if flock.users is not None and shape.owner not in flock.users:
        return f"that flock is not for {shape.owner}'s jobs"
    # Two ways into one grid may lead to one machine.
    names = {other for other, each in rules.flocks.items() if each.host == flock.host}
    return _shunned(shape, names) or (None if _is_no_dearer_abroad(shape, rules) else _priced_out(shape, None))


def _refused_by_master(shape: Shape, policy: UserPolicy, ad: Ad, rules: Rules) -> str | None:
    # A recruit could vote once under its master's name, and again under its own.
    if shape.quorum > 1:
        return "each vote of its quorum must be one machine's"
    owner, user_groups = _known_as(shape, policy)
    group = rules.groups.get(ad.group or "")
    if ad.only_user not in (None, owner):
        return f"it takes only {ad.only_user}'s jobs"
    if group is not None and group.allowed is not None and not set(group.allowed).intersection(user_groups):
        return f"its group is only for {listing(group.allowed, 'or') or 'nobody'}"
    return admission.kept_from(shape, policy.guests, ad) or _priced_out(shape, ad.group)


def _known_as(shape: Shape, policy: UserPolicy) -> tuple[str, Sequence[str]]:
    """The Owner and UserGroups of their ad."""
    if (guest := shape.guest) is not None and (above := guest.sponsor if guest.flocked else guest.owner):
        return above, guest.groups
    return shape.owner, policy.groups


def _shunned(shape: Shape, names: set[str]) -> str | None:
    if names.intersection(shape.voters):
        return "it counts as one machine in a quorum, and has had its turn"
    return "such jobs have failed there" if names.intersection(shape.shunned) else None


def _is_no_dearer_abroad(shape: Shape, rules: Rules) -> bool:
    """Than in some group that was chosen for its deadline or budget. No flock is ever among the choices."""
    abroad = rules.prices.of(shape.resources, 1.0)
    return any(abroad <= rules.prices_of(group).of(shape.resources, 1.0) for group in shape.groups or ())


def _priced_out(shape: Shape, group: str | None) -> str | None:
    if shape.groups is not None and group not in shape.groups:
        return "the workers that were chosen for its deadline or budget are elsewhere"
    return None


def _as_priced(pool: Pool, want: Want) -> Shape:
    shape = want.shape
    return replace(shape, groups=None) if shape.groups == () and not _has_candidates(pool, want) else shape


def _has_candidates(pool: Pool, want: Want) -> bool:
    """For its service level to choose among. With none, no choice will ever be made."""
    workers = pool.fleet.usable
    with suppress(BudgetSpentError):
        for condition in want.party.conditions:
            if workers and condition.obstacle is not Obstacle.SERVICE_LEVEL:
                workers = pool.queue.side.passing(want.slot, condition.expression, workers)
    return bool(workers)
