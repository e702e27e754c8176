"""A bad machine is told from bad jobs."""

import itertools
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from idlegrid_coordinator.core.grid.registry import Registry
from idlegrid_model.messages import Quarantine, Tick
from idlegrid_model.requests import DrainWorker, GetRules, ResumeWorker
from idlegrid_model.timing import QUARANTINE
from tests.support.sim import START, USER, A, B, Sim, worker

BAD = worker("bad")


def play(sim, application, turns, fails, until=lambda: False):
    """The workers take jobs by turns, as the scheduler would let them, until the application ends."""
    for on in itertools.islice(itertools.cycle(turns), 10_000):
        if sim.status(application).state != "active" or until():
            return
        if on.worker not in sim.demand.backlogs[0].shape.shunned:
            assignment = sim.run(on)
            sim.end(assignment, "failed" if fails(on, assignment.tasks[0].index) else "succeeded", on)
    raise AssertionError("the application does not end")


def quarantined(sim):
    return [message.worker for message in sim.take(Quarantine)]


def fail_on_bad(sim, count):
    for _ in range(count):
        sim.end(sim.run(BAD), "failed", BAD)


@pytest.mark.parametrize("retries", [0, 2])
def test_a_worker_that_fails_every_job_is_quarantined_and_costs_no_job_anything(sim, retries):
    application = sim.submit(main={"array": "0-59", "retries": retries}, last={"needs": ["main"]})
    play(
        sim,
        application,
        [*[BAD] * 20, A, B],
        lambda on, index: on is BAD and sim.status(application).counts.get("waiting"),
    )
    assert (sim.status(application).state, quarantined(sim)) == ("succeeded", ["bad"])
    assert "refunded" in [event.event for event in sim.events(f"{application}_0")]


def test_a_worker_that_takes_the_whole_queue_is_found_out_while_the_other_jobs_still_run(sim):
    application = sim.submit(main={"array": "0-9"})
    sim.run(A)
    fail_on_bad(sim, 9)
    assert all(job.provisional for job in sim.jobs(application)[1:])

    def tick():
        sim.wait(11)
        sim.send(Tick())

    tick()
    sim.run(B)
    tick()
    assert sim.status(application).counts == {"running": 2, "queued": 8}
    fail_on_bad(sim, 1)
    sim.run(A)
    tick()
    assert (quarantined(sim), sim.status(application).counts) == (["bad"], {"running": 3, "queued": 7})


@pytest.mark.parametrize(
    ("kind", "broken", "found", "state"),
    [("master", "pc", ["pc"], "succeeded"), ("master", "hub", [], "succeeded"), ("flock", "pc", [], "failed")],
)
def test_a_broken_machine_below_a_master_is_judged_by_itself(sim, kind, broken, found, state):
    application, hub = sim.submit(main={"array": "0-59"}), replace(worker("hub"), bridge=kind)
    for machine in itertools.islice(itertools.cycle(["sound", *[broken] * 6]), 1000):
        if sim.status(application).state != "active":
            break
        if machine not in sim.demand.backlogs[0].shape.shunned:
            sim.end(sim.run(hub), "failed" if machine == broken else "succeeded", hub, machine=machine)
    assert (sim.status(application).state, quarantined(sim)) == (state, found)


def test_a_passing_outage_is_refunded_and_quarantines_nobody(sim):
    application, turns = sim.submit(main={"array": "0-29"}), itertools.count()
    first = sim.run(A)
    play(sim, application, [B, BAD], lambda on, index: True, until=lambda: next(turns) == 29)
    sim.end(first)
    play(sim, application, [A, B, BAD], lambda on, index: False)
    assert (sim.status(application).state, quarantined(sim)) == ("succeeded", [])


def test_a_refund_does_not_undo_a_hold(sim):
    application = sim.submit(main={"array": "0-9"})
    sim.finish()
    fail_on_bad(sim, 5)
    probe = sim.run(A)
    sim.act("hold", application)
    sim.end(probe)
    assert sim.status(application).counts == {"succeeded": 2, "held": 8}


def test_two_bad_workers_do_not_clear_each_other(sim):
    application, worse = sim.submit(main={"array": "0-59"}), worker("worse")
    play(sim, application, [*[BAD, worse] * 8, A], lambda on, index: on is not A)
    assert (sim.status(application).state, sorted(quarantined(sim))) == ("succeeded", ["bad", "worse"])


def test_a_worker_that_goes_bad_midway_is_found_out(sim):
    application = sim.submit(main={"array": "0-99"})
    play(sim, application, [*[BAD] * 5, A], lambda on, index: on is BAD and index > 20)
    assert (sim.status(application).state, quarantined(sim)) == ("succeeded", ["bad"])


def test_jobs_that_fail_everywhere_quarantine_nobody_and_run_once(sim):
    application = sim.submit(main={"array": "1-200"})
    play(sim, application, [A, A, B, BAD], lambda on, index: True)
    assert quarantined(sim) == []
    assert {(len(job.attempts), job.provisional) for job in sim.jobs(application)} == {(1, False)}


@given(st.sets(st.integers(0, 39)), st.lists(st.sampled_from([A, B, BAD]), max_size=12))
def test_jobs_that_fail_by_themselves_quarantine_nobody_and_few_run_twice(failing, turns):
    sim = Sim()
    application = sim.submit(main={"array": "0-39"})
    play(sim, application, [*turns, A, B, BAD], lambda on, index: index in failing)
    jobs = sim.jobs(application)
    assert quarantined(sim) == []
    assert {job.index for job in jobs if job.state == "failed"} == failing
    assert sum(len(job.attempts) - 1 for job in jobs) <= 6


def test_a_suspect_that_is_the_only_worker_left_gets_the_job_in_the_end(sim):
    application = sim.submit(main={"array": "0-5"})
    sim.finish()
    fail_on_bad(sim, 5)
    assert sim.demand.backlogs[0].shape.shunned == ("bad",)
    sim.wait(QUARANTINE)
    sim.send(Tick())
    fail_on_bad(sim, 1)
    assert (sim.status(application).counts, quarantined(sim)) == ({"succeeded": 1, "failed": 5}, [])


def test_a_quarantine_lapses_and_a_drain_lasts_until_it_is_lifted():
    registry = Registry(1, START, [])
    for name in ("bad", "drained"):
        registry.handle(Quarantine(name, "it failed"))
    registry.handle(DrainWorker(USER, "drained"))
    registry = Registry(2, START, {record.key: record for record in registry.take_changes().records}.values())

    def restricted(seconds):
        registry.desk.now = START + timedelta(seconds=seconds)
        registry.handle(Tick())
        return {name: each.state for name, each in registry.handle(GetRules()).restricted.items()}

    assert restricted(QUARANTINE - 1) == {"bad": "quarantined", "drained": "draining"}
    assert restricted(QUARANTINE) == {"drained": "draining"}
    assert registry.handle(ResumeWorker("drained")).restricted == {}
