"""A volunteer can cost a job nothing but time."""

import pytest

from idlegrid_coordinator.core.registry import Registry
from idlegrid_coordinator.core.strangers import SETBACKS_BEFORE_QUARANTINE
from idlegrid_model.messages import Outvoted, Quarantine
from idlegrid_model.requests import GetRules
from tests.support.sim import START, USER, A, B, file, worker

TAB, OTHER_TAB = worker("volunteer-0123456789"), worker("volunteer-9876543210")


@pytest.mark.parametrize("quorum", [1, 2])
@pytest.mark.parametrize(("loser", "state"), [(TAB, "queued"), (A, "held")])
def test_only_a_machines_losses_hold_a_job(sim, quorum, loser, state):
    application = sim.submit(main={"volunteers": True, "quorum": quorum})
    for turn in range(20):
        if sim.states(application) == ["queued"]:
            assignment = sim.run(loser)
            sim.lose(loser) if turn % 2 else sim.end(assignment, "lost", on=loser)
    assert sim.states(application) == [state]


@pytest.mark.parametrize(("seconds_apart", "quarantined"), [(0, [TAB.worker]), (10, [])])
def test_a_volunteer_that_keeps_dropping_jobs_is_quarantined(sim, seconds_apart, quarantined):
    sim.submit(main={"volunteers": True, "quorum": 1, "array": "1-21"})
    for _ in range(SETBACKS_BEFORE_QUARANTINE // 21 + 1):
        [assignment] = sim.assign(TAB, slots=21)
        sim.end(assignment, "evicted", on=TAB)
        sim.wait(21 * seconds_apart)
    assert [each.worker for each in sim.take(Quarantine)] == quarantined


def test_a_volunteer_cannot_charge_for_more_time_than_it_had(sim):
    application = sim.submit(main={"volunteers": True, "quorum": 1})
    sim.wait(500)
    assignment = sim.run(TAB)
    sim.wait(7)
    sim.end(assignment, on=TAB, seconds=1e8, cpu_seconds=1e8)
    [attempt] = sim.jobs(application)[0].attempts
    assert (attempt.seconds, attempt.cpu_seconds) == (7, 7)


@pytest.mark.parametrize(
    ("path", "outcome"),
    [
        *(("1.txt", "succeeded"), ("main/1/plots/deep/a.png", "succeeded")),
        *(("2.txt", "lost"), ("plots/a.png", "lost"), (".bashrc", "lost"), ("main/1/plots/../../../x", "lost")),
    ],
)
def test_a_volunteer_cannot_choose_its_outputs_names(sim, path, outcome):
    step = {"volunteers": True, "quorum": 1, "array": "1-2", "outputs": ["{index}.txt", "plots"]}
    application = sim.submit(main=step)
    sim.end(sim.run(TAB), on=TAB, outputs=[file(path)])
    assert sim.outcomes(application) == [outcome]


@pytest.mark.parametrize(
    ("loser", "winners", "flagged"), [(A, (TAB, OTHER_TAB), []), (A, (TAB, B), ["a"]), (TAB, (A, B), [TAB.worker])]
)
def test_volunteers_alone_cannot_discredit_a_machine(sim, loser, winners, flagged):
    sim.submit(main={"volunteers": True, "quorum": 2})
    for at in (loser, *winners):
        sim.end(sim.run(at), on=at, result={"right": at is not loser})
    assert [each.worker for each in sim.take(Outvoted)] == flagged


def test_one_user_can_have_many_volunteers_quarantined_and_still_one_machine():
    registry = Registry(1, START, [])
    for name in (TAB.worker, "a", OTHER_TAB.worker, "b"):
        registry.handle(Outvoted(name, USER.user, "1_0", again=True))
    assert registry.handle(GetRules()).barred() == {TAB.worker, OTHER_TAB.worker, "a"}
