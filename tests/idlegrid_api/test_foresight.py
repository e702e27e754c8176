import asyncio

import pytest

from idlegrid_api.submitting import foresight
from idlegrid_api.submitting.foresight import Foresight, step_shapes
from idlegrid_model.errors import UnavailableError
from idlegrid_model.explanations import Explanation
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.states import Obstacle


class Scheduler:
    """In the place of the bus. It has 4 CPUs on offer."""

    def __init__(self, fault=None):
        self.asked = []
        self.fault = fault

    async def ask(self, route, request, timeout):
        self.asked.append([shape.cpus for shape in request.shapes])
        if self.fault == "hangs":
            await asyncio.Event().wait()
        if self.fault:
            raise self.fault
        return [Explanation(reason=Obstacle.CPUS, message="too big", never=each.cpus > 4) for each in request.shapes]


async def warnings(seer, **cpus):
    workflow = Workflow(steps={name: Step(run=["true"], cpus=each) for name, each in cpus.items()})
    return await seer.ask(step_shapes("physics", workflow, {})).warnings(17)


async def test_hopeless_steps_are_warned_of_each_time_and_fine_ones_cost_one_question():
    seer = Foresight(scheduler := Scheduler())
    for _ in range(2):
        assert await warnings(seer, a=1, b=8, c=8) == [
            f"step '{step}': too big. It stays queued; see `idlegrid why 17:{step}`" for step in "bc"
        ]
    assert await warnings(seer, a=1) == []
    assert scheduler.asked == [[1, 8], [8]]


async def test_a_fine_shape_is_asked_about_again_later(monkeypatch):
    monkeypatch.setattr(foresight, "_QUIET_SECONDS", 0)
    seer = Foresight(scheduler := Scheduler())
    await warnings(seer, a=1)
    await warnings(seer, a=1)
    assert scheduler.asked == [[1], [1]]


async def test_questions_and_warnings_are_bounded():
    seer = Foresight(scheduler := Scheduler())
    found = await warnings(seer, **{f"s{number}": 5 + number % 30 for number in range(60)})
    assert (len(scheduler.asked[0]), len(found)) == (20, 21)
    assert found[-1] == "and likewise for 20 more steps"


@pytest.mark.parametrize("fault", [UnavailableError("down"), ValueError("a bug")])
async def test_a_failing_scheduler_fails_no_submit_and_is_left_alone(fault):
    seer = Foresight(scheduler := Scheduler(fault))
    assert await warnings(seer, a=8) == await warnings(seer, a=8) == []
    assert scheduler.asked == [[8]]


async def test_a_submit_does_not_wait_for_a_question_that_hangs(monkeypatch):
    monkeypatch.setattr(foresight, "_PATIENCE", 0.01)
    assert await warnings(Foresight(Scheduler("hangs")), a=8) == []
