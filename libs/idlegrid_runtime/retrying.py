"""Outages are waited out in place."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from idlegrid_model.errors import UnavailableError

log = structlog.get_logger()

_PAUSE = 0.25

T = TypeVar("T")


async def despite_outages(operation: Callable[[], Awaitable[T]]) -> T:
    reported = False
    while True:
        try:
            return await operation()
        except UnavailableError as error:
            if not reported:
                log.warning("waiting out an outage", cause=str(error), detail=str(error.__cause__ or ""))
            reported = True
        await asyncio.sleep(_PAUSE)
