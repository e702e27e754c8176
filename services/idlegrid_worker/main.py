"""A worker's process, from its first log line to its exit."""

import asyncio
import contextlib
import os
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

import structlog

from idlegrid_model.errors import UnauthorizedError
from idlegrid_model.protocol import Posting
from idlegrid_model.units import format_size
from idlegrid_runtime.garbage import collect_less_often
from idlegrid_runtime.logs import configure_logging, without_secrets
from idlegrid_runtime.trust import Trust
from idlegrid_worker import system
from idlegrid_worker.agent import Agent, Settings
from idlegrid_worker.tasks import spawn
from idlegrid_worker.web import new_session

if TYPE_CHECKING:
    from idlegrid_worker.promotion.career import Career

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
    career: Career | None = None

    def on_posting(posting: Posting) -> None:
        nonlocal career
        if career is None and not stop.is_set():
            # Imported late: most workers are never promoted or recruited.
            from idlegrid_worker.promotion.career import Career

            career = Career(settings, trust, agent, stop)
        if career is not None:
            career.on_posting(posting)

    if os.path.isdir(settings.folder.own_grid):
        from idlegrid_worker.promotion.reigning import tidy

        spawn(tidy(settings.folder.own_grid))
    settings = replace(settings, owner=settings.owner._replace(role=lambda: career.role() if career else None))
    async with new_session(trust) as http:
        agent = Agent(settings, http, on_posting)
        await agent.run(stop)
    if career is not None:
        await career.go_on()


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
