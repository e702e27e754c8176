"""Keeps a search that was long and found nothing from being made again at once, whoever asks and however often."""

from collections.abc import Collection, Hashable
from typing import Generic, NamedTuple, TypeVar

from idlegrid_scheduler.workers import Worker

Answer = TypeVar("Answer")
Candidates = Collection[tuple[Worker, int]]

_LONG = 2000
_KEPT_FOR_A_STEP = 100e-6
"""Some twenty times what one takes."""

_KEPT_AT_MOST = 10.0
_MUCH_THE_SAME = 0.9


class _Memo(NamedTuple, Generic[Answer]):
    question: Hashable
    candidates: frozenset[tuple[Worker, int]]
    until: float
    answer: Answer


class Memos(Generic[Answer]):
    def __init__(self) -> None:
        self._memos: list[_Memo[Answer]] = []

    def keep(self, question: Hashable, candidates: Candidates, answer: Answer, steps: int, now: float) -> None:
        if steps >= _LONG:
            until = now + min(steps * _KEPT_FOR_A_STEP, _KEPT_AT_MOST)
            self._memos.append(_Memo(question, frozenset(candidates), until, answer))

    def recall(self, question: Hashable, candidates: Candidates, now: float) -> Answer | None:
        """On a busy grid, the candidates are never quite the same twice."""
        self.forget(now)
        for memo in self._memos:
            if memo.question == question:
                common = len(memo.candidates.intersection(candidates))
                if common >= _MUCH_THE_SAME * max(len(candidates), len(memo.candidates)):
                    return memo.answer
        return None

    def forget(self, now: float) -> None:
        self._memos = [memo for memo in self._memos if now < memo.until]
