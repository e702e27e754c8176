"""The frame that every service runs in: settings, logs, the bus, an HTTP port with health checks, and signals."""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from functools import cached_property

import structlog
from aiohttp import web

from idlegrid_model import VERSION
from idlegrid_model.errors import InvalidError, UnavailableError
from idlegrid_model.limits import MAX_REQUEST_BYTES
from idlegrid_runtime.bus import Bus, Duty
from idlegrid_runtime.directory import Directory
from idlegrid_runtime.garbage import collect_less_often
from idlegrid_runtime.logs import configure_logging
from idlegrid_runtime.problems import problem_middleware
from idlegrid_runtime.settings import Settings
from idlegrid_runtime.signing import Signer
from idlegrid_runtime.warehouses import Warehouses

log = structlog.get_logger()

_SHUTDOWN_SECONDS = 1.0


class Service:
    """A service's `setup` function adds its duties, routes and conditions of readiness to this."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self.settings = settings
        self.bus = Bus(settings.url("AMQP_URL", "amqp", "amqps"), name)
        self.directory = Directory(self.bus)
        self.duties: list[Duty] = [self.directory.run]
        self.readiness: dict[str, Callable[[], bool]] = {"the broker": lambda: self.bus.connected}
        self.on_stop: list[Callable[[], Awaitable[None]]] = []
        self.web = web.Application(middlewares=[problem_middleware], client_max_size=MAX_REQUEST_BYTES)
        self.web.add_routes([web.get("/healthz", self._health), web.get("/readyz", self._ready)])

    @cached_property
    def signer(self) -> Signer:
        return Signer(self.settings.secret("SIGNING_KEY"))

    def use_warehouses(self) -> Warehouses:
        """Also lets this service send and receive messages of any length."""
        warehouses = self.bus.codec.carrier = Warehouses(self.bus, self.directory, self.signer)
        self.readiness["a warehouse"] = lambda: self.directory.knows("warehouse")
        return warehouses

    async def serve_until(self, stop: asyncio.Event) -> None:
        host, port = self.settings.listen
        runner = web.AppRunner(self.web, access_log=None, shutdown_timeout=_SHUTDOWN_SECONDS)
        await runner.setup()
        site = web.TCPSite(runner, host, port, backlog=4096)
        try:
            await site.start()
        except OSError as error:
            raise InvalidError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        log.info("started", version=VERSION, listen=f"{host}:{port}")
        async with asyncio.TaskGroup() as tasks:
            connection = tasks.create_task(self.bus.run(self.duties))
            await stop.wait()
            await site.stop()
            for hook in self.on_stop:
                await hook()
            await runner.cleanup()
            # The broker's library turns a cancellation in the middle of its handshake into an ordinary error.
            while connection.cancel():
                await asyncio.wait([connection], timeout=_SHUTDOWN_SECONDS)
        log.info("stopped")

    async def _health(self, request: web.Request) -> web.Response:
        return web.json_response({"service": self.name})

    async def _ready(self, request: web.Request) -> web.Response:
        if missing := [need for need, is_met in self.readiness.items() if not is_met()]:
            raise UnavailableError(f"the {self.name} is waiting for {' and '.join(missing)}")
        return await self._health(request)


def run_service(name: str, setup: Callable[[Service], None]) -> None:
    """Runs until SIGTERM or SIGINT. A wrong setting exits with status 2."""
    try:
        settings = Settings(os.environ)
        configure_logging(name, settings.log_level)
        _allow_many_sockets()
        with asyncio.Runner(loop_factory=_new_loop) as runner:
            runner.run(_main(name, settings, setup))
    except InvalidError as error:
        print(f"idlegrid {name}: {error}", file=sys.stderr)
        sys.exit(2)


async def _main(name: str, settings: Settings, setup: Callable[[Service], None]) -> None:
    service = Service(name, settings)
    setup(service)
    collect_less_often()
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    await service.serve_until(stop)


def _allow_many_sockets() -> None:
    """The usual soft limit, 1,024 open files, would be a gateway's limit on workers."""
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
