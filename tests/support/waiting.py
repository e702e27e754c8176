"""Waiting on conditions instead of sleeping."""

import asyncio
import inspect
import time

_PAUSE = 0.02


def wait_until(condition, timeout=30, what=None):
    """Call `condition` until it returns something true, and return that."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (outcome := condition()):
        _check(deadline, timeout, what or condition)
        time.sleep(_PAUSE)
    return outcome


async def wait_until_async(condition, timeout=30, what=None):
    """The same for async tests. `condition` may return an awaitable."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        outcome = condition()
        if outcome := await outcome if inspect.isawaitable(outcome) else outcome:
            return outcome
        _check(deadline, timeout, what or condition)
        await asyncio.sleep(_PAUSE)


def _check(deadline, timeout, what):
    __tracebackhide__ = True
    if time.monotonic() > deadline:
        raise AssertionError(f"waited {timeout} s for {what}")
