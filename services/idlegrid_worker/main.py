"""A worker's process, from its first log line to its exit."""

import asyncio
import contextlib
import os
import sys
from typing import Any, NoReturn

import structlog

from idlegrid_model.errors import UnauthorizedError
from idlegrid_model.units import format_size
from idlegrid_runtime.garbage import collect_less_often
from idlegrid_runtime.logs import configure_logging, without_secrets
from idlegrid_runtime.trust import Trust
from idlegrid_worker import system
from idlegrid_worker.agent import Agent, Settings
from idlegrid_worker.web import new_session

log = structlog.get_logger()

EXIT_REFUSED = 3


def work(settings: Settings, trust: Trust, log_level: str) -> NoReturn:
    configure_logging("worker", log_level)
    ad = settings.ad
    log.info(
        "waiting for the grid",
        url=settings.url,
        name=ad.name,
        cpus=ad.cpus,
        memory=format_size(ad.memory),
        gpus=ad.gpus,
        folder=settings.folder.root,
        policy=settings.owner.policy.name,
    )
    log.info(
        "what jobs can reach",
        sandbox=settings.isolation.name,
        summary=settings.isolation.summary,
        containers=settings.engine.summary,
    )
    if settings.gpus.failure is not None:
        log.warning("no GPUs are offered", cause=settings.gpus.failure)
    system.share_one_heap()
    collect_less_often()
    loop = system.new_event_loop()
    loop.set_exception_handler(_crash)
    try:
        loop.run_until_complete(_run(settings, trust))
    except UnauthorizedError as error:
        print(without_secrets(f"Error: {error}"), file=sys.stderr)
        _exit(EXIT_REFUSED)
    _exit(0)


async def _run(settings: Settings, trust: Trust) -> None:
    stop = asyncio.Event()
    system.on_stop_signal(stop.set)
    async with new_session(trust) as http:
        await Agent(settings, http).run(stop)


def _crash(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """After a bug, a worker that went on could hold a job for ever. One that exits is noticed, and loses no result."""
    error = context.get("exception")
    if error is None or "future" in context or ("transport" in context and isinstance(error, OSError)):
        log.debug(context["message"], exc_info=error)
        return
    log.critical("stopping after an internal error", exc_info=error)
    _exit(1)


def _exit(status: int) -> NoReturn:
    """Without waiting for threads, which may be hashing or unpacking something large that nobody wants now."""
    with contextlib.suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)
