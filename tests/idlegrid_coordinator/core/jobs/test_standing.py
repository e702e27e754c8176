import pytest

from idlegrid_model.messages import Answer, Proposal, Proposals, Shape
from idlegrid_model.protocol import Assignment
from idlegrid_model.timing import STANDING_FOR
from tests.support.sim import PLATFORM, USER, A


@pytest.fixture
def sim(sim):
    sim.send(Proposals([Proposal("standing", Shape(USER.user), A, PLATFORM, 1, 0.0, 1, standing=True)]))
    return sim


def test_a_standing_proposal_takes_one_job_with_the_submit(sim):
    sim.submit(main={"array": "1-3"})
    (assignment,) = sim.take(Assignment)
    assert (sim.demand.answers, sim.demand.backlogs[0].count) == ([Answer("standing", assignment.id.sequence)], 2)
    sim.submit(main={})
    assert sim.take(Assignment) == []


def test_it_lapses(sim):
    sim.wait(STANDING_FOR)
    sim.submit(main={})
    assert sim.take(Assignment) == []


def test_it_never_jumps_another_job_and_ends_when_its_worker_is_given_one(sim):
    sim.submit(plain={}, urgent={"priority": 1})
    assert sim.take(Assignment) == []
    assert [each.template.step for each in sim.assign(A)] == ["urgent"]
