"""The frame that every service runs in: the bus, an HTTP port with health checks and metrics, and a clean stop."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property, partial

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import Gauge, Info

from idlegrid_model import VERSION
from idlegrid_model.addresses import TLS_AUTHORITY_PATH
from idlegrid_model.errors import InvalidError, UnavailableError
from idlegrid_model.limits import MAX_REQUEST_BYTES
from idlegrid_model.messages import Message
from idlegrid_model.presence import Migrate, Presence
from idlegrid_model.timing import DRAIN, TICK
from idlegrid_runtime import metrics
from idlegrid_runtime.bus import Bus, Duty
from idlegrid_runtime.directory import Directory
from idlegrid_runtime.listeners import ADVERTISED_HOST, Listener, own_address, plan_listeners, server_context
from idlegrid_runtime.migrations import FormatKeeper
from idlegrid_runtime.problems import problem_middleware
from idlegrid_runtime.retrying import despite_outages
from idlegrid_runtime.settings import Settings
from idlegrid_runtime.signing import Signer
from idlegrid_runtime.warehouses import Warehouses
from idlegrid_security.master_key import MasterKey

log = structlog.get_logger()

_CANCEL_AGAIN_AFTER = 1.0
_LOOK_EVERY = 0.05

_BUILD = Info("idlegrid_build", "The service and its version")
_READY = Gauge("idlegrid_ready", "1 while /readyz answers 200")


class Service:
    """A service's `setup` function adds its duties, routes and conditions of readiness to this."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self.settings = settings
        self.instance = _instance(*settings.listen)
        self._listeners = plan_listeners(settings)
        self._tls = server_context(settings)
        self.bus = Bus(settings.url("AMQP_URL", "amqp", "amqps"), name)
        self.directory = Directory(self.bus, self._describe)
        self.duties: list[Duty] = [self.directory.run]
        self.readiness: dict[str, Callable[[], bool]] = {"the broker": lambda: self.bus.connected}
        self.advertised: dict[str, str] = {}
        """The `name`, `public_url` and `internal_url` of its Presence."""

        self.stopping = asyncio.Event()
        self.on_stop: list[Callable[[], Awaitable[None]]] = []
        self.web = web.Application(
            middlewares=[self._note_bodies, metrics.counting_middleware, problem_middleware],
            client_max_size=MAX_REQUEST_BYTES,
        )
        pages = {"/healthz": self._health, "/readyz": self._ready, "/metrics": self._metrics}
        if settings.get("TLS_AUTHORITY"):
            pages[TLS_AUTHORITY_PATH] = self._authority
        self.web[ADVERTISED_HOST] = settings.get("ADVERTISE")
        self.web.add_routes(web.get(path, handler) for path, handler in pages.items())
        self._bodies_under_way = 0
        self._keepers: list[FormatKeeper] = []
        _BUILD.info({"service": name, "version": VERSION})
        _READY.set_function(lambda: not self._waiting_for())

    @cached_property
    def signer(self) -> Signer:
        return Signer(self.settings.secret("SIGNING_KEY"))

    @cached_property
    def master_key(self) -> MasterKey:
        return MasterKey(self.settings.secret("MASTER_KEY"))

    def use_warehouses(self) -> Warehouses:
        """Also lets this service send and receive messages of any length."""
        warehouses = self.bus.codec.carrier = Warehouses(self.bus, self.directory, self.signer, self.settings.trust)
        self.readiness["a warehouse"] = lambda: self.directory.knows("warehouse")
        return warehouses

    def keep_format(self, keeper: FormatKeeper) -> None:
        """Wait for the keeper's `opened` before using its store. The service ends if the format is too new."""
        allowed = asyncio.Event()

        def on_event(message: Message) -> None:
            if message == Migrate(self.instance, keeper.name):
                allowed.set()

        async def keep() -> None:
            while True:
                was_allowed = allowed.is_set()
                allowed.clear()
                await despite_outages(partial(keeper.open, allowed=was_allowed))
                # Another replica may migrate the store meanwhile.
                with suppress(TimeoutError):
                    async with asyncio.timeout(TICK):
                        await allowed.wait()

        self._keepers.append(keeper)
        self.directory.listeners.append(on_event)
        self.duties.append(keep)

    async def serve(self) -> None:
        """Until `stopping` is set, and the requests under way have been answered."""
        runner = web.AppRunner(self.web, access_log=None, shutdown_timeout=DRAIN / 2)
        await runner.setup()
        sites = [await _listen(runner, each, self._tls if each.tls else None) for each in self._listeners]
        log.info("started", version=VERSION, instance=self.instance)
        async with asyncio.TaskGroup() as tasks:
            connection = tasks.create_task(self.bus.run(self.duties))
            await self.stopping.wait()
            for site in sites:
                await site.stop()
            with suppress(TimeoutError):
                async with asyncio.timeout(DRAIN):
                    await self.directory.introduce()
                    for hook in self.on_stop:
                        await hook()
                    # Once its cleanup has begun, aiohttp throws away whatever arrives, even for a request under way.
                    while self._bodies_under_way:
                        await asyncio.sleep(_LOOK_EVERY)
            await runner.cleanup()
            # The broker's library turns a cancellation in the middle of its handshake into an ordinary error.
            while connection.cancel():
                await asyncio.wait([connection], timeout=_CANCEL_AGAIN_AFTER)
        log.info("stopped")

    @web.middleware
    async def _note_bodies(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.content.is_eof():
            return await handler(request)
        self._bodies_under_way += 1
        try:
            return await handler(request)
        finally:
            self._bodies_under_way -= 1

    def _waiting_for(self) -> list[str]:
        return [need for need, is_met in self.readiness.items() if not is_met()]

    def _describe(self) -> Presence:
        return Presence(
            service=self.name,
            instance=self.instance,
            version=VERSION,
            name=self.advertised.get("name", ""),
            public_url=self.advertised.get("public_url", ""),
            internal_url=self.advertised.get("internal_url", ""),
            waiting_for=self._waiting_for(),
            stores=[keeper.status() for keeper in self._keepers if keeper.opened.is_set()],
            leaving=self.stopping.is_set(),
        )

    async def _health(self, request: web.Request) -> web.Response:
        return web.json_response({"service": self.name})

    async def _metrics(self, request: web.Request) -> web.Response:
        if not any(each.shows_metrics and each.port in (0, own_address(request)[1]) for each in self._listeners):
            raise web.HTTPNotFound
        return await metrics.show_metrics(request)

    async def _authority(self, request: web.Request) -> web.Response:
        return web.Response(text=self.settings.get("TLS_AUTHORITY") + "\n", content_type="application/x-pem-file")

    async def _ready(self, request: web.Request) -> web.Response:
        if self.stopping.is_set():
            raise UnavailableError(f"the {self.name} is stopping")
        if missing := self._waiting_for():
            raise UnavailableError(f"the {self.name} is waiting for {' and '.join(missing)}")
        return await self._health(request)


def _instance(host: str, port: int) -> str:
    """Processes of one machine may have one port, each at its own address."""
    address = "" if host in ("0.0.0.0", "::", "127.0.0.1") else f"/{host}"
    return f"{socket.gethostname()}{address}:{port}"


async def _listen(runner: web.AppRunner, listener: Listener, tls: ssl.SSLContext | None) -> web.TCPSite:
    host, port = listener.host, listener.port
    site = web.TCPSite(runner, host, port, ssl_context=tls, backlog=4096, reuse_port=listener.shared or None)
    try:
        await site.start()
    except OSError as error:
        raise InvalidError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    return site
