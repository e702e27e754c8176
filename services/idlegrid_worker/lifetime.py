"""The event loop of a worker's or a bridge's process, and how that process ends."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Coroutine
from typing import Any, NoReturn

import structlog

from idlegrid_model.errors import UnauthorizedError
from idlegrid_runtime.garbage import collect_less_often
from idlegrid_runtime.logs import without_secrets
from idlegrid_worker import system

log = structlog.get_logger()

EXIT_REFUSED = 3


def run_and_exit(work: Coroutine[Any, Any, None]) -> NoReturn:
    system.share_one_heap()
    collect_less_often()
    loop = system.new_event_loop()
    loop.set_exception_handler(_crash)
    try:
        loop.run_until_complete(work)
    except UnauthorizedError as error:
        print(without_secrets(f"Error: {error}"), file=sys.stderr)
        _exit(EXIT_REFUSED)
    _exit(0)


def _crash(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """After a bug, a worker that went on could hold a job for ever. One that exits is noticed, and loses no result."""
    error = context.get("exception")
    if error is None or "future" in context or ("transport" in context and _is_of_a_lost_connection(error)):
        log.debug(context["message"], exc_info=error)
        return
    log.critical("stopping after an internal error", exc_info=error)
    _exit(1)


def _is_of_a_lost_connection(error: BaseException) -> bool:
    """On a busy machine, uvloop's TLS may write to a socket that has just been closed under it."""
    return isinstance(error, OSError) or (isinstance(error, RuntimeError) and str(error).endswith("handler is closed"))


def _exit(status: int) -> NoReturn:
    """Without waiting for threads, which may be hashing or unpacking something large that nobody wants now."""
    with contextlib.suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)
