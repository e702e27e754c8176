"""Runs the bridges of those flocks that fall to this gateway, and tells the coordinator how they stand."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

import structlog

from idlegrid_model import routes
from idlegrid_model.bridges import BridgeStatus, FlockOrders, Shore
from idlegrid_model.errors import GridError
from idlegrid_model.flock_messages import FlocksChanged, KeptFlock, TendFlocks
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.messages import Message
from idlegrid_model.presence import Presence
from idlegrid_model.timing import TICK
from idlegrid_model.tokens import Token
from idlegrid_runtime.listeners import internal_url
from idlegrid_runtime.logs import keep_secret
from idlegrid_runtime.placement import ranked
from idlegrid_runtime.service import Service
from idlegrid_security.cipher import DecryptionError
from idlegrid_security.flock_keys import bridge_identity, grid_id, unseal_token
from idlegrid_worker_gateway.flocks.bridge_process import BridgeProcess

log = structlog.get_logger()

_REST = 0.2
_UNSEALABLE = BridgeStatus(state="refused", message="its token was not stored with this master key; add it again")


def keeper_of(machine: str, gateways: Iterable[str]) -> str:
    """A gateway that comes or goes moves only the bridges that are its own."""
    return ranked(machine, gateways)[0]


class FlockKeeper:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._flocks: list[KeptFlock] = []
        self._bridges: dict[str, BridgeProcess] = {}
        """By machine."""

        self._unsealable: set[str] = set()
        self._news = asyncio.Event()
        service.directory.listeners.append(self._on_event)

    async def run(self) -> None:
        """With no flock, it asks once. Bridges go on while the coordinator does not answer."""
        # Long enough to have heard the other gateways, whose bridges are not to be started here too.
        await asyncio.sleep(5 * _REST)
        while not self._service.stopping.is_set():
            self._news.clear()
            await self._report()
            await self._adjust()
            await asyncio.sleep(_REST)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), TICK / 2 if self._flocks else None)
        await asyncio.Future()

    async def stop(self) -> None:
        await asyncio.gather(*(bridge.leave() for bridge in self._bridges.values()))

    def _on_event(self, message: Message) -> None:
        is_gateway_leaving = isinstance(message, Presence) and message.leaving and message.service == self._service.name
        if isinstance(message, FlocksChanged) or (self._flocks and is_gateway_leaving):
            self._news.set()

    async def _report(self) -> None:
        statuses = dict.fromkeys(self._unsealable, _UNSEALABLE)
        statuses |= {id: each.status for id, each in self._bridges.items()}
        withdrawn = [id for id, each in self._bridges.items() if each.is_withdrawing and each.has_ended]
        try:
            request = TendFlocks(statuses, withdrawn)
            self._flocks = await self._service.bus.ask(routes.partition(GRID_PARTITION), request, TICK / 2)
        except GridError as error:
            log.debug("no news of the flocks", cause=str(error))

    async def _adjust(self) -> None:
        service, self._unsealable = self._service, set()
        present = (each.presence.instance for each in service.directory.sightings(service.name) if each.is_present)
        gateways, wanted = {service.instance, *present}, {}
        for kept in self._flocks:
            if kept.removed is not None and (bridge := self._bridges.get(kept.machine)):
                bridge.withdraw()
                wanted[kept.machine] = bridge.orders
            elif kept.removed is None and keeper_of(kept.machine, gateways) == service.instance:
                try:
                    wanted[kept.machine] = self._orders(kept)
                except DecryptionError:
                    self._unsealable.add(kept.machine)
        for id, bridge in list(self._bridges.items()):
            if wanted.get(id) != bridge.orders or (bridge.has_ended and not bridge.is_withdrawing):
                await bridge.leave()
                del self._bridges[id]
        for id in () if service.stopping.is_set() else wanted.keys() - self._bridges.keys():
            self._bridges[id] = BridgeProcess(wanted[id], self._news.set)

    def _orders(self, kept: KeptFlock) -> FlockOrders:
        master_key, settings, flock = self._service.master_key, self._service.settings, kept.flock
        identity, trust, url = bridge_identity(master_key, kept.nonce), settings.trust, internal_url(settings)
        keep_secret(token := unseal_token(master_key, flock.url, kept.sealed_token))
        return FlockOrders(
            name=flock.name,
            home_id=grid_id(master_key),
            # The services' own addresses are as safe as the operator has made them for each other.
            home=Shore(url, str(Token(identity.token, url, trust.pin)), trust.ca_file, plain_http=True),
            seed=identity.seed,
            host=Shore(flock.url, token, trust.ca_file, flock.plain_http),
            host_id=flock.host,
            log_level=settings.log_level,
        )
