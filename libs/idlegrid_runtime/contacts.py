"""The warehouses that a process knows of, and which of them are worth asking first."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from idlegrid_model import routes
from idlegrid_model.errors import UnavailableError
from idlegrid_model.presence import Presence
from idlegrid_model.requests import AnswerT, Request
from idlegrid_model.storage import Survey
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.directory import Directory, Sighting
from idlegrid_runtime.placement import weight

_TIMEOUT = 4.0
# With no other to turn to, nothing is gained by giving up early.
_TIMEOUT_OF_THE_ONLY_ONE = 8.0
_PROBE_PAUSE = 0.5


class Contacts:
    def __init__(self, bus: Bus, directory: Directory) -> None:
        self._bus = bus
        self._directory = directory
        self._probes: dict[str, asyncio.Task[None]] = {}
        """One for each that has failed to answer, until it does."""

    def known(self) -> set[str]:
        return {each.presence.name for each in self._sightings()}

    def present(self) -> set[str]:
        return {each.presence.name for each in self._sightings() if each.is_present}

    def sound(self) -> set[str]:
        """Those that are present and ready, and have not just failed to answer."""
        return {each.presence.name for each in self._sightings() if self._is_sound(each)}

    def stopped(self) -> set[str]:
        """Those whose last word was that they were stopping."""
        latest = {each.presence.name: each.presence for each in sorted(self._sightings(), key=lambda each: each.heard)}
        return {name for name, presence in latest.items() if presence.leaving} - self.present()

    def in_order(self, key: str) -> list[Presence]:
        """Every process, in the order in which to try them for this file or log."""

        def rank(each: Sighting) -> tuple[bool, bool, bytes]:
            return not self._is_sound(each), not each.is_present, weight(key, each.presence.name)

        if sightings := self._sightings():
            return [each.presence for each in sorted(sightings, key=rank)]
        return [self._directory.locate("warehouse")]

    async def ask(self, name: str, request: Request[AnswerT]) -> AnswerT:
        timeout = _TIMEOUT if len(self.known() | {name}) > 1 else _TIMEOUT_OF_THE_ONLY_ONE
        try:
            answer = await self._bus.ask(routes.warehouse(name), request, timeout)
        except UnavailableError:
            if name not in self._probes and self._bus.connected:
                self._probes[name] = asyncio.create_task(self._probe(name))
            raise
        return answer

    async def ask_each(self, requests: Mapping[str, Request[AnswerT]]) -> dict[str, AnswerT]:
        """Side by side. Those that do not answer are left out."""
        answers: dict[str, AnswerT] = {}

        async def ask(name: str) -> None:
            with suppress(UnavailableError):
                answers[name] = await self.ask(name, requests[name])

        await asyncio.gather(*map(ask, requests))
        return answers

    async def ask_around(self, request: Request[AnswerT]) -> dict[str, AnswerT]:
        """Asks the sound ones, and the rest only if none of those answers. At least one has answered."""
        sound = self.sound()
        for names in (sound, self.known() - sound):
            if answers := await self.ask_each(dict.fromkeys(names, request)):
                return answers
        raise UnavailableError("the grid's warehouse is not answering; try again shortly")

    def _sightings(self) -> list[Sighting]:
        return self._directory.sightings("warehouse")

    def _is_sound(self, sighting: Sighting) -> bool:
        presence = sighting.presence
        return sighting.is_present and not presence.waiting_for and presence.name not in self._probes

    async def _probe(self, name: str) -> None:
        try:
            while name in self.known():
                with suppress(UnavailableError):
                    await self._bus.ask(routes.warehouse(name), Survey(), _TIMEOUT)
                    return
                await asyncio.sleep(_PROBE_PAUSE)
        finally:
            del self._probes[name]
