"""A service's process: from its command line and environment to its exit status."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Coroutine, Mapping
from pathlib import Path
from typing import Any

from idlegrid_model.errors import GridError, InvalidError, UnavailableError, first_error
from idlegrid_runtime.garbage import collect_less_often
from idlegrid_runtime.logs import configure_logging
from idlegrid_runtime.service import Service
from idlegrid_runtime.settings import Settings

Tool = Callable[[Settings, Path], Coroutine[Any, Any, None]]
"""What `python -m SERVICE TOOL FOLDER` does in place of serving, such as a backup."""


def run_service(name: str, setup: Callable[[Service], None], tools: Mapping[str, Tool] = {}) -> None:
    """Runs until SIGTERM or SIGINT. A wrong setting or format exits with status 2; a tool's outage, with 3."""
    try:
        settings = Settings(os.environ)
        configure_logging(name, settings.log_level)
        _allow_many_sockets()
        with asyncio.Runner(loop_factory=_new_loop) as runner:
            runner.run(_use_tool(tools, settings, *sys.argv[1:]) if sys.argv[1:] else _serve(name, settings, setup))
    except* GridError as errors:
        error = first_error(errors)
        print(f"idlegrid {name}: {error}", file=sys.stderr)
        sys.exit(3 if isinstance(error, UnavailableError) else 2)


async def _use_tool(tools: Mapping[str, Tool], settings: Settings, tool: str, *folder: str) -> None:
    if tool not in tools or len(folder) != 1:
        raise InvalidError(f"its only arguments are: {', '.join(f'{name} FOLDER' for name in tools) or 'none'}")
    await tools[tool](settings, Path(*folder))


async def _serve(name: str, settings: Settings, setup: Callable[[Service], None]) -> None:
    service = Service(name, settings)
    setup(service)
    collect_less_often()
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(service.stopping.set))
    await service.serve()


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
