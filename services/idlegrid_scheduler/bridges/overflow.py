"""After each round: proposes what is left over to the bridges that have room, and tells them what is left then."""

import itertools
import math
import secrets
from collections import defaultdict
from collections.abc import Iterator

from idlegrid_model.bridges import MAX_SHAPES_ASKED
from idlegrid_model.limits import BATCH_BYTES
from idlegrid_model.messages import Outgoing, Proposal
from idlegrid_model.prices import Tariff
from idlegrid_model.protocol import Overflow, Terms, Wanted
from idlegrid_model.timing import LOOKAHEAD, TICK
from idlegrid_scheduler.bridges import borders
from idlegrid_scheduler.bridges.registry import Ask, Bridge
from idlegrid_scheduler.outgoing import Addressed, to_gateways, to_partitions
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.wants import User, Want

_TELL_EVERY = 0.1
_NEWS_EVERY = 0.01
_WANTS_EXAMINED = 10 * MAX_SHAPES_ASKED
_CHARACTERS = BATCH_BYTES // 2


class Overflowing:
    def __init__(self, pool: Pool) -> None:
        self._pool, self._bridges = pool, pool.bridges
        self._keys = itertools.count(secrets.randbits(52))
        self._told_at = self._repeated_at = -math.inf
        self._known = 0
        """The wants that were left over when the bridges were last told."""

        self._due = math.inf

    def next_work(self) -> float:
        return self._due

    def rest(self) -> None:
        """In place of a round."""
        self._due = math.inf

    def work(self, now: float) -> list[Outgoing]:
        self._due = math.inf
        if not self._bridges.online:
            return []
        bridges = list(self._bridges.genuine().values())
        outgoing = self._propose(bridges, now)
        is_news = self._pool.queue.active & ~self._known or any(bridge.told is None for bridge in bridges)
        if now < (due := self._told_at + (_NEWS_EVERY if is_news else _TELL_EVERY)):
            self._due = due
            return outgoing
        return outgoing + self._tell(bridges, now)

    def _is_left_over(self, want: Want) -> bool:
        """A job that passes up a free worker for its plan's sake could start here."""
        queue = self._pool.queue
        return bool(want.bit & queue.active) and want not in self._pool.waits and not queue.side.is_pending(want.slot)

    def _propose(self, bridges: list[Bridge], now: float) -> list[Outgoing]:
        takers: defaultdict[Want, list[Bridge]] = defaultdict(list)
        for bridge in bridges:
            for want in bridge.roomy if bridge.roomy and self._bridges.is_usable(bridge) else ():
                is_wanted = self._is_left_over(want) and bridge.asks[want].left > 0
                if is_wanted and not borders.kept_from(self._pool, want, bridge):
                    takers[want].append(bridge)
        proposals: defaultdict[int, list[Proposal]] = defaultdict(list)
        among = sum(want.bit for want in takers)
        while first := self._pool.queue.order.first(among):
            among ^= first.bit
            for bridge, jobs in _shares(first, takers[first]):
                proposals[first.user.partition].append(self._proposal(bridge, first, jobs, now))
        return to_partitions(proposals)

    def _proposal(self, bridge: Bridge, want: Want, jobs: int, now: float) -> Proposal:
        pool, ask, group = self._pool, bridge.asks[want], bridge.offer.ad.group
        assert ask.room is not None and pool.fleet.rules is not None
        id, platform = pool.new_proposal_id(), ask.room.platform or next(iter(want.shape.platforms or ()), "")
        proposal = Proposal(id, want.shape, bridge.offer.of, platform, jobs, 0.0, jobs, abroad=ask.shape)
        proposal.limit, proposal.cpus = want.user.policy.max_running, ask.room.slots * want.need.cpus
        proposal.tariff = Tariff(group, pool.fleet.rules.prices_of(group))
        self._bridges.ship(id, bridge, want, jobs, now)
        return proposal

    def _tell(self, bridges: list[Bridge], now: float) -> list[Outgoing]:
        self._told_at, self._known = now, self._pool.queue.active
        if repeat := now - self._repeated_at >= TICK:
            self._repeated_at = now
        left_over = self._in_turn()
        return [each for bridge in bridges for each in to_gateways(self._orders(bridge, left_over, repeat, now))]

    def _orders(self, bridge: Bridge, left_over: list[Want], repeat: bool, now: float) -> Iterator[Addressed]:
        wanted = self._wanted(bridge, left_over, now) if self._bridges.is_open(bridge) else []
        if repeat or wanted != bridge.told:
            bridge.told, offer = wanted, bridge.offer
            if (terms := self._pool.fleet.terms_of(offer.ad.group or "")) != (offer.capacity.terms or Terms()):
                yield offer.of, terms
            yield offer.of, Overflow(wanted=wanted)

    def _in_turn(self) -> list[Want]:
        """Each user's first by fair share, then each one's second, so that nobody's many shapes crowd another's out."""
        queue, among = self._pool.queue, self._pool.queue.active
        lines: list[Iterator[Want]] = []
        while len(lines) < _WANTS_EXAMINED and (first := queue.order.first(among)):
            among &= ~first.user.bits
            lines.append(want for lane in first.user.lanes for want in lane.wants if self._is_left_over(want))
        mixed = (want for rank in itertools.zip_longest(*lines) for want in rank if want is not None)
        return sorted(itertools.islice(mixed, _WANTS_EXAMINED), key=lambda want: want.user.is_guest)

    def _wanted(self, bridge: Bridge, left_over: list[Want], now: float) -> list[Wanted]:
        """A master is also asked about what other grids would send here, whose room may lie below it."""
        queued, inquired = set(left_over), {} if bridge.is_flock else dict(self._pool.inquiries.wants(now))
        every = dict.fromkeys([*left_over, *inquired])
        wants = _affordable(bridge, [want for want in every if not borders.kept_from(self._pool, want, bridge)], now)
        asks = {want: self._ask(bridge, want) for want in wants}
        rivals = {want.user for want, ask in asks.items() if want in queued and not ask.is_hopeless}
        parts = _parts({user for user in rivals if not user.is_guest} or rivals)
        wanted = []
        for want, ask in asks.items():
            jobs = _portion(want, ask, parts.get(want.user, 1)) if want in queued else 0
            wanted.append(Wanted(ask.key, ask.shape, jobs + inquired.get(want, 0), want.backlog.expected_seconds))
        return wanted

    def _ask(self, bridge: Bridge, want: Want) -> Ask:
        policy = want.user.policy
        if (ask := bridge.asks.get(want)) is None or ask.policy != policy:
            shape = borders.as_guest(want.shape, policy, flocking=bridge.is_flock)
            if ask is None or ask.shape != shape:
                ask = bridge.asks[want] = Ask(next(self._keys), shape, policy)
            ask.policy = policy
        return ask


def _shares(want: Want, bridges: list[Bridge]) -> Iterator[tuple[Bridge, int]]:
    """The grid's own machines come before another's. Among bridges of a kind, each gets its part by size."""
    for is_flock in (False, True):
        asks = {bridge: bridge.asks[want] for bridge in bridges if bridge.is_flock is is_flock}
        sizes = {bridge: max(1, ask.room.slots if ask.room else 0) for bridge, ask in asks.items()}
        total = sum(sizes.values())
        # Those that can take least go first, so that the others share what they leave.
        for bridge in sorted(asks, key=lambda each: asks[each].left / sizes[each]):
            if (jobs := min(asks[bridge].left, math.ceil(want.placeable * sizes[bridge] / total))) > 0:
                yield bridge, jobs
            total -= sizes[bridge]


def _affordable(bridge: Bridge, wants: list[Want], now: float) -> list[Want]:
    """As many as one message holds. Those that the host could never run go last, and take turns from tick to tick."""
    if len(wants) > MAX_SHAPES_ASKED:
        hopeless = [want for want in wants if want in bridge.asks and bridge.asks[want].is_hopeless]
        start = int(now / TICK) * MAX_SHAPES_ASKED % max(1, len(hopeless))
        known = set(hopeless)
        wants = [*(want for want in wants if want not in known), *hopeless[start:], *hopeless[:start]]
    sizes = itertools.accumulate(want.shape.characters for want in wants[:MAX_SHAPES_ASKED])
    return [want for want, size in zip(wants, sizes, strict=False) if size <= _CHARACTERS or want is wants[0]]


def _parts(rivals: set[User]) -> dict[User, float]:
    total = sum(1 / user.cost for user in rivals)
    return {user: 1 / user.cost / total for user in rivals} if len(rivals) > 1 else {}


def _portion(want: Want, ask: Ask, part: float) -> int:
    """The host gives its room to the first in line, so where users contend none asks for more than a fair part."""
    if part == 1:
        return want.placeable
    seconds = want.backlog.expected_seconds if want.backlog.is_short else None
    turns = 2 * LOOKAHEAD / seconds if seconds else 1
    return min(want.placeable, max(1, math.ceil(part * turns * (ask.room.slots if ask.room else 0))))
