"""Warns at submit of steps that could never run, or that look mistyped. It never fails or holds up a submit."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Mapping
from typing import NamedTuple

import structlog

from idlegrid_model import routes
from idlegrid_model.checks import step_prefix
from idlegrid_model.errors import UnavailableError
from idlegrid_model.explanations import Explanation
from idlegrid_model.ids import Target
from idlegrid_model.modules import Module
from idlegrid_model.requests import ExplainShapes
from idlegrid_model.shapes import Shape, shape_of
from idlegrid_model.spec import MAIN_STEP, Workflow
from idlegrid_model.words import count, sentence
from idlegrid_runtime.bus import Bus

log = structlog.get_logger()

_MOST_SHAPES = 20
_MOST_WARNINGS = 20
_PATIENCE = 0.5
_QUIET_SECONDS = 10.0
_MOST_REMEMBERED = 4096


class Foresight:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._quiet_until: OrderedDict[int, float] = OrderedDict()
        """By hash, the shapes that lately drew no warning, so that submitting them again costs no message."""

        self._questions: set[asyncio.Task[dict[Shape, Explanation]]] = set()

    def ask(self, shapes: Mapping[str, Shape]) -> "Question":
        """Returns at once, so that the scheduler thinks while the application is stored."""
        now = time.monotonic()
        unknown = [shape for shape in dict.fromkeys(shapes.values()) if self._quiet_until.get(hash(shape), 0) <= now]
        if not unknown:
            return Question(shapes, None, now)
        task = asyncio.create_task(self._worrying(unknown))
        self._questions.add(task)
        task.add_done_callback(self._questions.discard)
        return Question(shapes, task, now + _PATIENCE)

    async def _worrying(self, shapes: list[Shape]) -> dict[Shape, Explanation]:
        worrying = {}
        try:
            explanations = await self._bus.ask(routes.SCHEDULER, ExplainShapes(shapes, brief=True), timeout=_PATIENCE)
            worrying = {
                shape: each for shape, each in zip(shapes, explanations, strict=True) if each.never or each.doubts
            }
        except UnavailableError:
            pass
        except Exception:
            log.exception("shapes not explained")
        for shape in shapes:
            if shape not in worrying:
                self._remember(hash(shape))
        return worrying

    def _remember(self, key: int) -> None:
        self._quiet_until[key] = time.monotonic() + _QUIET_SECONDS
        self._quiet_until.move_to_end(key)
        if len(self._quiet_until) > _MOST_REMEMBERED:
            self._quiet_until.popitem(last=False)


class Question(NamedTuple):
    shapes: Mapping[str, Shape]
    answer: asyncio.Task[dict[Shape, Explanation]] | None
    deadline: float

    async def warnings(self, application: int) -> list[str]:
        if self.answer is None:
            return []
        if not self.answer.done():
            await asyncio.wait([self.answer], timeout=max(0, self.deadline - time.monotonic()))
        worrying = self.answer.result() if self.answer.done() else {}
        steps = [step for step, shape in self.shapes.items() if shape in worrying]
        shown = steps[:_MOST_WARNINGS]
        warnings = [each for step in shown for each in _warnings(application, step, worrying[self.shapes[step]])]
        if more := len(steps[_MOST_WARNINGS:]):
            warnings.append(f"and likewise for {count(more, 'more step')}")
        return warnings


def step_shapes(owner: str, workflow: Workflow, modules: Mapping[str, Module]) -> dict[str, Shape]:
    """Of the steps that have one of the first few shapes."""
    shapes, distinct = {}, set[Shape]()
    for name, step in workflow.walk():
        if step.workflow is not None or step.node is not None:
            continue
        shape = shape_of(owner, step, workflow.platform, modules[step.module] if step.module else None)
        if shape in distinct or len(distinct) < _MOST_SHAPES:
            distinct.add(shape)
            shapes[name] = shape
    return shapes


def _warnings(application: int, step: str, why: Explanation) -> list[str]:
    target = Target(application, step=None if step == MAIN_STEP else step.partition(".")[0])
    never = [f"{sentence(why.message)} It stays queued; see `idlegrid why {target}`"] * why.never
    return [step_prefix(step) + each for each in (*never, *why.doubts)]
