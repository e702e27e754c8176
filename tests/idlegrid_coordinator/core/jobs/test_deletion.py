import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_coordinator.core.jobs import pins
from idlegrid_model.errors import ConflictError, NotFoundError
from idlegrid_model.messages import Expire, MoreToExpire, Reports, WorkerReport
from idlegrid_model.protocol import Acknowledgement, Ended, Progress, Report, Stop
from idlegrid_model.storage import Release
from idlegrid_model.tokens import Caller, Role
from tests.support.sim import START, A, Sim, file


def test_deleting_an_active_application_stops_its_jobs_and_leaves_no_record(sim):
    doomed = sim.submit(key="once", main={"array": "1-3"})
    waiter = sim.submit(main={"after": [str(doomed)]})
    running = sim.run()
    assert sim.delete(doomed) == 3
    assert [stop.jobs for stop in sim.take(Stop)] == [[0]]
    assert sim.take(Release) == [Release("receipt/researcher/once", doomed)]
    assert (sim.demand.backlogs, sim.partition.sessions, sim.states(waiter)) == ([], {}, ["skipped"])
    assert not [key for key in sim.records if f"/{doomed}" in key]
    sim.take(Acknowledgement)
    sim.end(running)
    assert len(sim.take(Acknowledgement)) == 1
    sim.restart()
    assert list(sim.partition.applications) == [waiter]
    assert sim.act("retry", waiter) == 0


def test_a_deleted_applications_key_cannot_be_used_again(sim):
    sim.delete(sim.submit(key="once", main={}))
    with pytest.raises(ConflictError, match="now deleted"):
        sim.submit(key="once", main={})


def test_nobody_deletes_another_users_application(sim):
    application = sim.submit(main={})
    with pytest.raises(NotFoundError):
        sim.delete(application, Caller("other", Role.USER))
    assert sim.delete(f"{application}_0", Caller("operator", Role.ADMIN)) == 1
    assert sim.states(application) == ["cancelled"]


def test_a_deleted_job_keeps_its_place_but_no_attempts_and_is_not_retried(sim):
    application = sim.submit(main={"array": "0-2"})
    for _ in range(3):
        sim.finish("failed")
    assert sim.delete(f"{application}_1") == 1
    assert [release.jobs for release in sim.take(Release)] == [(1, 2)]
    sim.restart()
    assert [len(job.attempts) for job in sim.jobs(application)] == [1, 0, 1]
    assert sim.act("retry", application) == 2
    assert sim.states(application) == ["queued", "failed", "queued"]


def test_outputs_that_a_later_step_still_needs_cannot_be_deleted(sim):
    application = sim.submit(make={"outputs": ["out"]}, use={"needs": ["make"]})
    sim.finish(outputs=[file("out")])
    with pytest.raises(ConflictError, match="step 'use' still needs"):
        sim.delete(f"{application}:make")
    sim.finish()
    assert sim.delete(f"{application}:make") == 1


def test_retention_takes_only_what_ended_long_enough_ago(sim):
    old, active = sim.submit(main={}), sim.submit(main={})
    sim.finish()
    sim.run(A)
    sim.wait(100)
    young = sim.submit(main={})
    sim.finish()
    sim.wait(10)
    sim.send(Expire(after=50))
    assert ([release.application for release in sim.take(Release)], sim.take(MoreToExpire)) == ([old], [])
    assert list(sim.partition.applications) == [active, young]


@given(st.lists(st.integers(0, 11), max_size=11))
def test_a_retry_passes_over_exactly_the_deleted_jobs(deleted):
    sim = Sim()
    application = sim.submit(first={"array": "0-3"}, second={"array": "0-7"})
    sim.act("cancel", application)
    for job in deleted:
        sim.delete(f"{application}_{job}")
    sim.act("retry", application)
    assert sim.states(application) == ["cancelled" if job in deleted else "queued" for job in range(12)]


def test_a_retry_does_not_wait_for_an_application_that_was_deleted_meanwhile(sim):
    first = sim.submit(main={})
    second = sim.submit(main={"after": [str(first)]})
    sim.act("cancel", second)
    sim.partition.waiters.clear()
    sim.delete(first)
    sim.act("retry", second)
    assert sim.states(second) == ["skipped"]


def test_what_a_deleted_job_reports_late_is_not_pinned(sim):
    application = sim.submit(main={"array": "0-1", "outputs": ["out"]})
    running = sim.run()
    ended = Ended(job=0, attempt=1, ago=0, outcome="succeeded", outputs=[file("out")])
    progress = Progress(assignment=running.id, application=application, ended=[ended])
    message = Reports([WorkerReport(A, START, Report(number=1, partition=0, progress=[progress]))])
    assert list(pins.claims_of(sim.partition, message))
    sim.delete(f"{application}_0")
    assert not list(pins.claims_of(sim.partition, message))
