"""Answers that are shared for a moment, so that many open consoles cost the grid as much as one."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class SharedAnswers:
    def __init__(self) -> None:
        self._answers: dict[Hashable, asyncio.Task[Any]] = {}

    async def get(self, key: Hashable, seconds: float, ask: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """The answer that is on its way, or came within so many seconds. Callers must not change it."""
        if (task := self._answers.get(key)) is None:
            task = self._answers[key] = asyncio.create_task(ask())
            task.add_done_callback(lambda done: self._keep(key, done, seconds))
        answer: T = await asyncio.shield(task)
        return answer

    def _keep(self, key: Hashable, done: asyncio.Task[Any], seconds: float) -> None:
        if done.cancelled() or done.exception():
            del self._answers[key]
        else:
            asyncio.get_running_loop().call_later(seconds, self._answers.pop, key)
