"""A volunteer can cost a job nothing but time."""

import pytest

from idlegrid_coordinator.core.grid.registry import Registry
from idlegrid_coordinator.core.workers.volunteers import SETBACKS_BEFORE_QUARANTINE
from idlegrid_model.messages import Outvoted, Quarantine, Tick
from idlegrid_model.predictions import Basis
from idlegrid_model.protocol import Stop
from idlegrid_model.requests import GetRules
from idlegrid_model.volunteers import MOST_JOBS_IN_A_TAB
from tests.idlegrid_coordinator.core.workers.test_quarantine import play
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


def sit(sim, at, assignment, seconds):
    """It keeps saying that it has the jobs."""
    sim.send(Tick())
    for passed in range(0, seconds, 35):
        sim.wait(min(35, seconds - passed), gateway=None)
        sim.announce(at, assignment)
        sim.send(Tick())


@pytest.mark.parametrize(
    ("step", "has_started", "allowed"),
    [
        *(({"timeout": 9, "quorum": quorum}, has_started, 618) for quorum in (1, 2) for has_started in (True, False)),
        *(({}, True, 4200), ({"estimate": 200}, True, 4600)),
    ],
)
def test_a_volunteer_cannot_keep_a_job_for_ever(sim, step, has_started, allowed):
    application = sim.submit(main={"volunteers": True, **step})
    assignment = sim.run(TAB) if has_started else sim.assign(TAB)[0]
    sit(sim, TAB, assignment, allowed - 1)
    assert (sim.take(Stop), sim.take(Quarantine)) == ([], [])
    sit(sim, TAB, assignment, 2)
    assert [each.worker for each in sim.take(Quarantine)] == [TAB.worker]
    sim.announce(TAB, assignment)
    assert (sim.states(application), [each.jobs for each in sim.take(Stop)]) == (["queued"], [[0]])
    assert sim.outcomes(application) == ["lost"] * has_started


def test_a_new_session_wins_a_volunteer_no_time(sim):
    application = sim.submit(main={"volunteers": True, "timeout": 100})
    assignment = sim.run(TAB)
    for at in (TAB, worker(TAB.worker, session="reloaded")):
        sit(sim, at, assignment, 500)
    assert sim.states(application) == ["queued"]


def test_a_machine_is_left_to_time_its_own_jobs(sim):
    application = sim.submit(main={"volunteers": True, "timeout": 9})
    sit(sim, A, sim.run(A), 700)
    assert sim.states(application) == ["running"]


def test_an_outage_of_the_grid_is_not_held_against_a_volunteer(sim):
    application = sim.submit(main={"volunteers": True, "timeout": 100})
    assignment = sim.run(TAB)
    sim.send(Tick())
    for _ in range(30):
        sim.wait(40, gateway=None)
        sim.send(Tick())
    sit(sim, TAB, assignment, 10)
    assert (sim.states(application), sim.take(Quarantine)) == (["running"], [])


def test_a_volunteer_cannot_take_a_whole_sweep(sim):
    application = sim.submit(main={"volunteers": True, "quorum": 1, "array": "1-1000"})
    taken = sum(len(each.tasks) for _ in range(12) for each in sim.assign(TAB, slots=32))
    assert taken == MOST_JOBS_IN_A_TAB
    sim.send(Tick())
    assert [each.worker for each in sim.take(Quarantine)] == [TAB.worker]
    assert sim.status(application).counts == {"queued": 1000}


@pytest.mark.parametrize(("on", "basis"), [(A, Basis.TIMED), (TAB, Basis.ASSUMED)])
def test_a_volunteers_times_predict_nothing(sim, on, basis):
    application = sim.submit(main={"volunteers": True, "array": "1-2"})
    sim.end(sim.run(on), on=on)
    [step] = sim.partition.applications[application].steps.values()
    assert step.prediction(sim.partition.predictor, 1).basis is basis


def test_a_volunteers_successes_do_not_convict_a_machine(sim):
    application = sim.submit(main={"volunteers": True, "quorum": 1, "array": "0-59"})
    play(sim, application, [*[A] * 20, TAB], lambda on, index: on is A)
    assert sim.take(Quarantine) == []
