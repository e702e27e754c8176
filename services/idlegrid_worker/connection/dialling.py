"""Finds a gateway that answers, when some addresses are dead and some replicas behind one address are frozen."""

import asyncio
import itertools
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

HEAD_START = 1.0
"""How long a dial goes unanswered before the next starts beside it, once a freeze is suspected."""

CROWDED_HEAD_START = 3.0
"""Likewise, while none is."""

_FURTHER_DIALS = 8


async def first_to_answer(
    urls: Sequence[str], dial: Callable[[str], Coroutine[Any, Any, T]], discard: Callable[[T], object], *, again: bool
) -> T:
    """Dials each in turn. No dial is cut short for being slow. If all fail, it raises the error of the earliest.

    With `again`, it hurries, and goes round again while any is silent: the same address may lead to another replica.
    That would swamp a gateway that is only slow because all of its workers are dialling at once.
    """
    dials: list[asyncio.Task[T]] = []
    winner, head_start = None, HEAD_START if again else CROWDED_HEAD_START
    try:
        for url in itertools.islice(itertools.cycle(urls), len(urls) + (_FURTHER_DIALS if again else 0)):
            dials.append(asyncio.create_task(dial(url)))
            # Only an address that has not been tried yet is worth hurrying on to.
            winner = await _await_success(dials, head_start, or_failure=len(dials) < len(urls))
            if winner or (len(dials) >= len(urls) and all(each.done() for each in dials)):
                break
        winner = winner or await _await_success(dials, None, or_failure=False)
        return (winner or dials[0]).result()
    finally:
        for each in dials:
            if not each.cancel() and _succeeded(each) and each is not winner:
                discard(each.result())


async def _await_success(
    dials: list[asyncio.Task[T]], timeout: float | None, *, or_failure: bool
) -> asyncio.Task[T] | None:
    """Until one succeeds, all have failed or the time is up; with `or_failure`, also until the latest fails."""
    while not (winner := next(filter(_succeeded, dials), None)):
        pending = [each for each in dials if not each.done()]
        if not pending or (or_failure and dials[-1].done()):
            break
        done, _ = await asyncio.wait(pending, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if not done:
            break
    return winner


def _succeeded(dial: asyncio.Task[Any]) -> bool:
    return dial.done() and not dial.cancelled() and dial.exception() is None
