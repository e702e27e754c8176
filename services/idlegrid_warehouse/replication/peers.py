"""The other warehouses. They are remembered in the catalogue, since one that is down cannot announce itself."""

import asyncio
import time

import msgspec
import structlog
from msgspec.structs import replace

from idlegrid_model.storage import Peer, Survey
from idlegrid_runtime.contacts import Contacts
from idlegrid_warehouse.stock import Stock

log = structlog.get_logger()


class Peers:
    def __init__(self, stock: Stock, contacts: Contacts) -> None:
        self.contacts = contacts
        self._stock = stock
        self._peers: dict[str, Peer] = {}
        self._heard: dict[str, float] = {}
        self._turn = asyncio.Lock()

    def all(self) -> list[Peer]:
        newcomers = self.contacts.present() - self._peers.keys() - {self._stock.options.name}
        return [*self._peers.values(), *map(Peer, newcomers)]

    def expected(self) -> set[str]:
        """Those whose copies count."""
        return {peer.name for peer in self.all() if not peer.gone}

    def sound(self) -> set[str]:
        return self.contacts.sound() - {self._stock.options.name}

    def generations(self) -> dict[str, str]:
        return {peer.name: peer.generation for peer in self._peers.values() if not peer.gone}

    async def load(self) -> None:
        """Time for which this warehouse was cut off is not held against the others."""
        self._peers, self._heard = await self._stored(), {}

    async def watch(self) -> None:
        # If this fails, all start afresh: the fault may be this warehouse's own.
        heard, self._heard = self._heard, {}
        answers = await self.contacts.ask_each(dict.fromkeys(self.sound(), Survey()))
        async with self._turn:
            stored = await self._stored()
            # Merged, so that a catalogue that has been wiped does not make this forget them.
            self._peers |= stored
            now = time.monotonic()
            self._heard = {each.name: now if each.name in answers else heard.get(each.name, now) for each in self.all()}
            for peer in self.all():
                answer = answers.get(peer.name)
                self._peers[peer.name] = Peer(peer.name, answer.generation) if answer else self._as_absent(peer, now)
            if self._peers != stored:
                await self._save()

    async def forget(self, name: str) -> None:
        async with self._turn:
            self._peers[name] = Peer(name, stopped=True, gone=True)
            await self._save()

    def _as_absent(self, peer: Peer, now: float) -> Peer:
        if peer.gone:
            return peer
        if gone := now - self._heard.get(peer.name, now) > self._stock.options.gone_after:
            log.warning("a warehouse is taken to be gone", warehouse=peer.name)
        return replace(peer, stopped=peer.stopped or peer.name in self.contacts.stopped(), gone=gone)

    async def _stored(self) -> dict[str, Peer]:
        return {peer.name: peer for peer in msgspec.convert(await self._stock.catalogue.note("peers", []), list[Peer])}

    async def _save(self) -> None:
        await self._stock.catalogue.write_note("peers", msgspec.to_builtins(list(self._peers.values())))
        self._stock.needs_repair.set()
