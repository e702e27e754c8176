"""A worker's process, from its first log line to its exit."""

import asyncio
import os
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn

import structlog

from idlegrid_model.protocol import Posting
from idlegrid_model.units import format_size
from idlegrid_runtime.logs import configure_logging
from idlegrid_runtime.trust import Trust
from idlegrid_worker import system
from idlegrid_worker.agent import Agent
from idlegrid_worker.connection.web import new_session
from idlegrid_worker.lifetime import run_and_exit
from idlegrid_worker.settings import Settings
from idlegrid_worker.tasks import spawn

if TYPE_CHECKING:
    from idlegrid_worker.promotion.career import Career

log = structlog.get_logger()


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
    run_and_exit(_run(settings, trust))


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
