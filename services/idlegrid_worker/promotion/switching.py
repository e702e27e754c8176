"""Takes a worker from grid to grid. In each it is a new agent, with the same folder, policy and sandbox."""

import asyncio
import time
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

import structlog

from idlegrid_model.errors import UnauthorizedError
from idlegrid_model.promotions import ALLOWS_RECRUITMENT, Seat, Station
from idlegrid_model.protocol import Capacity, Posting
from idlegrid_runtime.trust import Trust
from idlegrid_worker import system
from idlegrid_worker.agent import Agent
from idlegrid_worker.connection.web import new_session
from idlegrid_worker.jobs import WORKER_STOPPED
from idlegrid_worker.promotion.course import OwnerPatience, destination
from idlegrid_worker.promotion.keeper_control import KeeperControl
from idlegrid_worker.promotion.membership import SILENT_FOR, Membership
from idlegrid_worker.promotion.messages import ROOT, Uplink
from idlegrid_worker.promotion.root_link import RootLink
from idlegrid_worker.settings import Settings
from idlegrid_worker.tasks import spawn

log = structlog.get_logger()

_REVIEW_EVERY = 0.5
_NOTICE = 0.4
"""For the assignments that are on their way to come, and be returned."""

_LONGEST_TRANSIT = 30.0
_STRAYS_PATIENCE = 10.0
_MASTER_GONE = WORKER_STOPPED._replace(message="its worker's master was demoted, or no longer led it")


class GridSwitcher:
    def __init__(self, settings: Settings, trust: Trust, agent: Agent, stop: asyncio.Event) -> None:
        """The agent is running at the root, until `stop` is set."""
        self._settings, self._trust = settings, trust
        self._agent, self._stop = agent, stop
        self._tasks: set[asyncio.Task[None]] = set()
        self._keeper = KeeperControl(settings, self._start, self._review)
        self._memberships: dict[str, Membership] = {}
        """By term."""

        self._at: Membership | None = None
        self._parent: Membership | None = None
        self._own: Membership | None = None
        self._leaving_since: float | None = None
        self._in_transit_until = 0.0
        self._patience = OwnerPatience(settings.owner.policy.evict_after)
        self._last_told: Capacity | None = None
        """By the last agent. The root goes by its readings until the next has its own."""

        self._is_quitting = False
        self._timer: asyncio.TimerHandle | None = None
        system.on_stop_signal(self._quit)

    async def go_on(self) -> None:
        """Once the first agent has stopped. Raises UnauthorizedError if the root refuses the worker."""
        try:
            while not self._is_quitting:
                await self._end_strays()
                self._last_told = self._agent.state.told or self._last_told
                self._at, self._leaving_since = destination(self._at, self._own, self._parent), None
                self._stop = asyncio.Event()
                self._in_transit_until = time.monotonic() + _LONGEST_TRANSIT if self._at is None else 0.0
                if not self._is_quitting:
                    await (self._work_at_the_root() if self._at is None else self._work_for(self._at))
        finally:
            await self._keeper.end()

    def on_posting(self, posting: Posting) -> None:
        if self._is_quitting:
            return
        for term in self._memberships.keys() & posting.dismissed:
            self._memberships[term].is_over = True
        # The owner has the last word, whatever the root believes.
        consents = self._settings.ad.attributes.get(ALLOWS_RECRUITMENT) is True
        self._parent = self._membership_at(posting.seat) if posting.seat and consents else None
        if self._parent is not None and self._parent.key is not None:
            self._parent.is_admitted |= posting.admitted
        self._keeper.on_charter(posting.charter)
        self._review()

    def role(self) -> str | None:
        reign, parts = self._keeper.reign(), []
        if reign is not None:
            place = (
                f" at {reign.seat.address}, with its files in {self._settings.folder.own_grid}" if reign.seat else ""
            )
            parts.append(f"promoted by {reign.by}: {reign.state}{place}{f'; {reign.message}' if reign.message else ''}")
        if above := next((each.master for each in self._station().enlistments if each.joined), None):
            parts.append(f"it works for the promoted worker {above}")
        return "; ".join(parts) or None

    async def _work_at_the_root(self) -> None:
        log.info("working for the grid itself again", url=self._settings.url)
        async with new_session(self._trust) as http:
            self._agent = Agent(self._settings, http, self.on_posting)
            self._review()
            await self._agent.run(self._stop)

    async def _work_for(self, place: Membership) -> None:
        log.info("working for a master", master=place.seat.master, url=place.url)
        settings, stop, place.heard = self._settings, self._stop, time.monotonic()
        disk = self._keeper.disk if place is self._own else settings.disk
        folder = settings.folder.for_a_master()
        there = replace(settings, url=place.url, identity=place.identity(), folder=folder, disk=disk)
        async with new_session(self._trust) as to_the_root, new_session(place.trust) as http:
            self._agent = Agent(there, http)
            self._review()
            root_link = asyncio.create_task(RootLink(settings, to_the_root, self._observe, self.on_posting).run())
            root_link.add_done_callback(lambda _: stop.set())
            try:
                await self._agent.run(stop)
            except UnauthorizedError as error:
                log.warning("its master has refused it", master=place.seat.master, cause=str(error))
                place.is_over = True
            place.is_connected = False
            if not root_link.cancel():
                root_link.result()
            await asyncio.wait([root_link])

    def _review(self) -> None:
        now = time.monotonic()
        self._keeper.review(self._owners_objection(now))
        self._review_own_place()
        self._review_memberships(now)
        self._instruct_keeper()
        self._steer_agent(now)
        if self._timer is not None:
            self._timer.cancel()
        if self._at or self._memberships or self._keeper.reign():
            self._timer = asyncio.get_running_loop().call_later(_REVIEW_EVERY, self._review)

    def _owners_objection(self, now: float) -> str | None:
        state = self._agent.state
        # An agent that has yet to speak has not looked either.
        if state.told is not None or state.stance.withheld is not None:
            self._patience.observe(state.stance, now, has_jobs=bool(state.packer.placed))
        return self._patience.objection

    def _review_own_place(self) -> None:
        seat = self._keeper.seat
        if self._own is not None and self._own.seat != seat:
            self._own.is_over = True
        own = self._own = self._membership_at(seat) if seat else None
        if own is not None and own.key is not None:
            own.is_admitted |= own.key[1] in self._keeper.account.admitted

    def _review_memberships(self, now: float) -> None:
        for term, each in list(self._memberships.items()):
            each.is_connected = each is self._at and self._agent.state.connected
            if each.is_connected or not (each is self._at or each.trouble):
                each.heard = now
            elif now > each.heard + SILENT_FOR and not each.is_over:
                log.warning("its master is silent", master=each.seat.master)
                each.is_over = True
            if each.is_over or not (self._has_joined(each) or each in (self._parent, self._own)):
                self._memberships.pop(term).is_over = True

    def _instruct_keeper(self) -> None:
        if self._keeper.reign() is None:
            return
        own, in_use = self._own, self._keeper.account.uplink
        parent = destination(self._memberships.get(in_use or ROOT), self._parent)
        # A bridge that is on its way to a parent takes nothing from the root meanwhile.
        waits = parent is None and in_use != ROOT and self._parent is not None and not self._parent.is_over
        self._keeper.instruct(
            own.key if own else None,
            None if waits else self._uplink_to(parent),
            frozenset({ROOT, *self._memberships}),
        )

    def _uplink_to(self, parent: Membership | None) -> Uplink:
        if parent is None:
            identity = self._settings.identity
            return Uplink(term=ROOT, token=str(identity.token), seed=identity.seed, trust=self._trust)
        return Uplink(term=parent.seat.term, token=str(parent.token), seed=parent.seed, trust=parent.trust)

    def _steer_agent(self, now: float) -> None:
        state, at = self._agent.state, self._at
        is_leaving = destination(at, self._own, self._parent) is not at
        self._leaving_since = (self._leaving_since or now) if is_leaving else None
        station = self._station() if at is None else Station()
        told = None if station == Station() else station
        refuses = is_leaving or self._is_in_transit(now)
        if (told, refuses) != (state.station, state.leaving) and not self._stop.is_set():
            self._agent.on_station(told, leaving=refuses)
        has_finished = not (state.jobs() or len(state.outbox)) and now >= (self._leaving_since or now) + _NOTICE
        if is_turned_out := at is not None and at.is_over:
            self._agent.why_stopped = _MASTER_GONE
        if has_finished or is_turned_out:
            self._stop.set()

    def _is_in_transit(self, now: float) -> bool:
        """From a master that has gone to the next. A job from the root would hold it up, and fetch its inputs again."""
        parent = self._parent
        return now < self._in_transit_until and parent is not None and not (parent.is_over or parent.trouble)

    def _station(self) -> Station:
        others = [each for each in self._memberships.values() if each is not self._own and not each.is_over]
        return Station(
            away=self._at is not None or self._leaving_since is not None or self._is_in_transit(time.monotonic()),
            enlistments=tuple(each.enlistment(joined=self._has_joined(each)) for each in others[-3:]),
            reign=self._keeper.reign(),
        )

    def _observe(self) -> tuple[Station, Capacity | None]:
        return self._station(), self._agent.state.told or self._last_told

    def _has_joined(self, place: Membership) -> bool:
        return place is self._at or place.seat.term == self._keeper.account.uplink

    def _membership_at(self, seat: Seat) -> Membership:
        known = self._memberships.get(seat.term)
        if known is None or known.is_over:
            known = self._memberships[seat.term] = Membership(self._settings.ad.name, seat)
            self._start(known.keep_probing(self._review))
        return known

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """A task that outlasts each agent."""
        task = spawn(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _end_strays(self) -> None:
        """An agent leaves its transfers and watches to the end of the process."""
        if strays := asyncio.all_tasks() - self._tasks - {asyncio.current_task()}:
            for task in strays:
                task.cancel()
            await asyncio.wait(strays, timeout=_STRAYS_PATIENCE)

    def _quit(self) -> None:
        self._is_quitting = True
        self._stop.set()
