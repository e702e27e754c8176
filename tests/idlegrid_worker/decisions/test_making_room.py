"""A gang's share of a worker, and clearing room for a reservation."""

import time

import pytest

from idlegrid_model.checkpoints import Saving
from idlegrid_model.gangs import Gang, Member
from idlegrid_model.ids import AssignmentId
from idlegrid_model.protocol import Assignment, Task, Vacate
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.template import Template
from idlegrid_worker.decisions.vacating import Stage
from tests.idlegrid_worker.decisions.test_state import Sim

GANG = Gang(b"secret", (Member("other", 1), Member("pc", 3)), own=1)


def assign(sim, sequence, *, gang=None, reservation=None, expected=None, **step):
    template = Template(step="main", ranks=gang.size if gang else 0, **step)
    fields = {"gang": gang, "reservation": reservation, "expected_seconds": expected, "tasks": [Task(5, 1, 0)]}
    assignment = Assignment(id=AssignmentId(2, sequence), application=18, owner="ada", template=template, **fields)
    return sim.state.on_assignment(assignment, sim.now)


def vacate(sim, *jobs, within=10.0):
    return sim.state.on_vacate(Vacate(loads=[job.number for job in jobs], within=within, reservation="7"), sim.now)


def test_a_gang_takes_its_own_ranks_share_and_nothing_is_handed_ahead_for_it():
    sim = Sim(cpus=6, devices="abcd")
    [job] = assign(sim, 1, gang=GANG, reservation="7", expected=0.01, cpus=2, memory=10, gpus=1, disk=5)
    sim.settle()
    capacity = sim.capacity(1)
    [load] = capacity.loads
    assert (load.cpus, load.memory, load.gpus, load.disk) == (6, 30, 3, 15)
    assert (load.key, load.reservation, load.ranks, load.application, load.job) == (1, "7", 4, 18, 5)
    assert (job.devices, capacity.free_cpus, capacity.spare_seconds) == (("a", "b", "c"), 0, 0)


@pytest.mark.parametrize("others_have_started", [True, False])
def test_a_gang_that_cannot_start_at_once_goes_back_at_once(others_have_started):
    sim = Sim(cpus=4)
    sim.assign(2)
    if others_have_started:
        sim.settle()
    assert assign(sim, 1, gang=GANG) == []
    assert ("returned", 5) in sim.news()


def test_a_job_runs_until_it_must_leave_and_one_that_saves_gets_its_grace():
    sim = Sim()
    sim.state = type(sim.state)(2, 100, grace=5.0)
    [plain], [saver] = sim.assign(), sim.assign(saving=Saving(paths=["state"]))
    sim.settle()
    vacate(sim, plain, saver)
    vacating, steps = sim.state.vacating, []
    while (now := vacating.next_deadline()) < 100:
        steps += [(round(now), job, stage) for job, stage in vacating.take_due(now)]
    assert steps[:2] == [(5, saver, Stage.ASK), (8, plain, Stage.ASK)]
    assert steps[2:] == [(10, job, stage) for stage in (Stage.KILL, Stage.RELEASE) for job in (plain, saver)]


def test_a_repeated_order_can_only_bring_the_time_forward():
    sim = Sim()
    victim, _ = sim.assign(2)
    sim.settle(1)
    vacate(sim, victim, within=5)
    assert [load.left for load in sim.capacity().loads] == [5, None]
    vacate(sim, victim, within=9)
    assert sim.state.vacating.take_due(sim.now + 3) == [(victim, Stage.ASK)]
    vacate(sim, victim, within=0)
    assert sim.state.vacating.take_due(sim.now) == [(victim, Stage.KILL), (victim, Stage.RELEASE)]
    vacate(sim, victim, within=0)
    assert sim.state.vacating.take_due(sim.now) == []
    sim.end(victim)
    [successor] = assign(sim, 1)
    sim.settle()
    vacate(sim, victim)
    assert successor.number != victim.number
    assert not sim.state.vacating.jobs


def test_only_the_reservations_jobs_wait_for_the_room():
    sim = Sim()
    victim, _, *ahead = sim.assign(4, expected=0.1)
    sim.settle()
    [reserved] = assign(sim, 1, reservation="7")
    assert vacate(sim, victim) == ahead
    sim.state.give_back([*ahead, reserved])
    assert sim.capacity().spare_seconds == 0
    assert assign(sim, 2) == []
    assert assign(sim, 3, reservation="7")


@pytest.mark.slow
async def test_victims_are_gone_in_time_with_what_they_could_save(scripted):
    await scripted.start_worker("--cpus", "3")
    spin = "echo up; while :; do sleep 0.05; done"
    [stubborn] = await scripted.assign(f"trap '' TERM; echo old >state; {spin}", saving=Saving(paths=["state"]))
    [willing] = await scripted.assign(f"trap 'echo new >state; exit' TERM; {spin}", saving=Saving(paths=["state"]))
    [spared] = await scripted.assign(spin)
    await scripted.until(lambda: sum(map(bool, scripted.warehouse.logs.values())) == 3)
    keys = [load.key for load in scripted.capacity.loads if load.job != spared]
    asked = time.monotonic()
    for _ in range(2):
        await scripted.send(Vacate(loads=[*keys, 999], within=3, reservation="7"))
    for job, saved in ((stubborn, b"old\n"), (willing, b"new\n")):
        ended = await scripted.result(job)
        assert (ended.outcome, ended.reason) == (Outcome.EVICTED, Reason.RESERVED)
        assert "reservation 7" in ended.message
        assert scripted.contents(ended.checkpoint) == {"state": saved}
    assert time.monotonic() - asked < 25, "it was given the policy's whole grace"
    await scripted.until(lambda: [load.job for load in scripted.capacity.loads] == [spared])
    assert scripted.capacity.free_cpus == 2
