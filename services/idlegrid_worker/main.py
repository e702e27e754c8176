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
    from idlegrid_worker.promotion.switching import GridSwitcher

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
    switcher: GridSwitcher | None = None

    def on_posting(posting: Posting) -> None:
        nonlocal switcher
        if switcher is None and not stop.is_set():
            # Imported late: most workers are never promoted or recruited.
            from idlegrid_worker.promotion.switching import GridSwitcher

            switcher = GridSwitcher(settings, trust, agent, stop)
        if switcher is not None:
            switcher.on_posting(posting)

    if os.path.isdir(settings.folder.own_grid):
        from idlegrid_worker.promotion.keeper_control import tidy

        spawn(tidy(settings.folder.own_grid))
    settings = replace(settings, owner=settings.owner._replace(role=lambda: switcher.role() if switcher else None))
    async with new_session(trust) as http:
        agent = Agent(settings, http, on_posting)
        await agent.run(stop)
    if switcher is not None:
        await switcher.go_on()
