from types import SimpleNamespace

import pytest

from idlegrid._watching import queued
from idlegrid_model.errors import UnavailableError
from idlegrid_model.explanations import Explanation
from idlegrid_model.states import JobState, Obstacle


@pytest.fixture
def said(monkeypatch, caplog):
    monkeypatch.setattr(queued, "_PATIENCE", 0)
    monkeypatch.setattr(queued, "_BETWEEN_LOOKS", 0)

    def said(*answers, explained=(), state=JobState.QUEUED):
        """What is logged while the grid gives these answers, one at each look."""
        left = list(answers)

        def get_once(*_):
            if (reason := left.pop(0)) is None:
                raise UnavailableError("the scheduler is down")
            return Explanation(reason=reason, message=f"it is {reason}")

        notice = queued.QueueNotice(SimpleNamespace(get_once=get_once, explained=set(explained)))
        for _ in range(1 + len(answers)):
            notice.look(SimpleNamespace(id="17", revision=1, counts={state: 1}))
        return caplog.messages

    return said


def test_the_first_obstacle_that_is_not_ordinary_is_told_once(said):
    told = said(Obstacle.BUSY, None, Obstacle.FAIR_SHARE, Obstacle.HOURS, Obstacle.MEMORY)
    assert told == ["application 17 is waiting: it is hours. See `idlegrid why 17`"]


def test_a_job_that_stays_suspended_is_told_of_too(said):
    assert len(said(Obstacle.SUSPENDED, state=JobState.SUSPENDED)) == 1


def test_what_submit_warned_of_is_not_told_again(said):
    assert said(Obstacle.MEMORY, explained=["17"]) == []
