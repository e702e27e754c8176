"""Constraints on lists of jobs and workers. Imported only when one is given."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar
from urllib.parse import quote_plus

from idlegrid_classad import ClassAd, Special
from idlegrid_model.constraints import PROGRESS_ATTRIBUTES, unknown_attributes
from idlegrid_model.errors import InvalidError
from idlegrid_model.expressions import check_expression
from idlegrid_model.views import StepStatus, WorkerStatus

log = logging.getLogger("idlegrid")

T = TypeVar("T")

# Servers and proxies take about 8 KiB in a request's first line.
_LONGEST_IN_URL = 7000


class Constraint:
    def __init__(self, text: str) -> None:
        self._expression = check_expression(text, "the constraint")
        if len(quote_plus(text, errors="replace")) > _LONGEST_IN_URL:
            raise InvalidError(f"the limit on a constraint's length is {_LONGEST_IN_URL:,} characters, as a URL has it")

    def explain_no_workers(self, everyone: list[WorkerStatus]) -> None:
        if everyone:
            self._warn((name for worker in everyone for name in worker.attributes), "worker")
            if self._expression.evaluate(ClassAd(everyone[0].attributes)) is Special.ERROR:
                log.warning("the constraint is an error, as when a number is compared with a string")

    def explaining_no_jobs(self, found: Iterable[T], steps: Callable[[], list[StepStatus]]) -> Iterator[T]:
        is_empty = True
        for job in found:
            is_empty = False
            yield job
        if is_empty:
            self._warn([*PROGRESS_ATTRIBUTES, *(name for step in steps() for name in step.attributes)], "job")

    def _warn(self, known: Iterable[str], noun: str) -> None:
        for warning in unknown_attributes(self._expression, known, noun):
            log.warning("%s", warning)
