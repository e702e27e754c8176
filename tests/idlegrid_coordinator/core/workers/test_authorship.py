"""A worker is believed only about its own attempts."""

import pytest
from msgspec.structs import replace

from idlegrid_coordinator.core.jobs import pins
from idlegrid_coordinator.core.workers import authorship
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.messages import Reports, WorkerReport
from idlegrid_model.protocol import Ended, Progress, Report, Standing, Started, Stop
from idlegrid_model.states import Outcome
from tests.support.sim import START, A, B, file, worker

SAVED = Standing(1, suspended=True, checkpoint=Checkpoint(1, 1, [file("state")]))
IN_A_SESSION_OF_ANOTHER = worker("b", connection=2, session=A.session)

CLAIMS = {
    "success": lambda sim, held, at: sim.end(held, on=at),
    "failure": lambda sim, held, at: sim.end(held, "failed", on=at),
    "eviction": lambda sim, held, at: sim.end(held, "evicted", on=at, checkpoint=SAVED.checkpoint),
    "standing": lambda sim, held, at: sim.report(held, at, started=[Started(0, 1, 0, SAVED)]),
    "return": lambda sim, held, at: sim.report(held, at, returned=[0]),
    "inventory": lambda sim, held, at: sim.announce(at, held),
    "empty inventory": lambda sim, held, at: sim.announce(at, seen=held.id.sequence),
}


@pytest.mark.parametrize("claim", CLAIMS)
@pytest.mark.parametrize("other", [B, IN_A_SESSION_OF_ANOTHER], ids=["own session", "borrowed session"])
@pytest.mark.parametrize("is_written_off", [False, True], ids=["open", "written off"])
def test_another_workers_word_changes_nothing(sim, claim, other, is_written_off):
    app = sim.submit(main={"checkpoint": "state"})
    held = sim.run(A)
    if is_written_off:
        sim.lose(A)
    sim.restart()
    before = dict(sim.records), sim.jobs(app)
    CLAIMS[claim](sim, held, other)
    assert (sim.records, sim.jobs(app)) == before
    sim.end(held, on=worker("a", session="restarted"))
    assert (sim.states(app), sim.jobs(app)[0].deciding_attempt.worker) == (["succeeded"], "a")
    assert not any(key.startswith("absent/") for key in sim.records)


def test_a_worker_that_claims_anothers_attempt_is_told_to_stop(sim):
    sim.submit(main={})
    held = sim.run(A)
    sim.announce(B, held)
    assert sim.sent[-1] == (B.session, Stop(assignment=held.id, jobs=[0]))


def test_its_own_attempt_gives_a_worker_no_say_about_others_of_the_job_or_of_the_step(sim):
    app = sim.submit(main={"array": "1-2", "retries": 1})
    first = sim.run(A)
    sim.lose(A)
    second, neighbour = sim.run(B), sim.run(A)
    sim.end(second, on=B, tasks=[*first.tasks, *neighbour.tasks, replace(first.tasks[0], attempt=3)])
    sim.end(first, on=A, tasks=second.tasks)
    assert sim.states(app) == ["running", "running"]


@pytest.mark.parametrize("outcome", ["failed", "evicted"])
def test_an_attempt_that_has_ended_cannot_end_again(sim, outcome):
    app = sim.submit(main={"retries": 1})
    sim.end(sim.finish(outcome))
    assert (sim.states(app), sim.outcomes(app)) == (["queued"], [outcome])


def test_a_job_that_was_returned_is_no_longer_the_workers(sim):
    app = sim.submit(main={})
    (returned,) = sim.assign(A)
    sim.report(returned, returned=[0])
    assert sim.run(B).tasks == returned.tasks
    sim.end(returned)
    sim.lose(B)
    sim.end(returned)
    assert sim.states(app) == ["queued"]


def test_each_of_several_written_off_attempts_stays_its_workers(sim):
    app = sim.submit(main={})
    first = sim.run(A)
    sim.lose(A)
    second = sim.run(B)
    sim.lose(B)
    sim.restart()
    sim.end(first, on=B)
    sim.end(second, on=A)
    assert sim.states(app) == ["queued"]
    sim.end(first, on=A)
    assert sim.jobs(app)[0].accepted == 1


def test_nothing_is_pinned_on_another_workers_word(sim):
    app = sim.submit(main={"outputs": ["out"]})
    held = sim.run(A)
    ended = Ended(job=0, attempt=1, ago=0, outcome=Outcome.SUCCEEDED, outputs=[file("out")])
    report = Report(
        number=1, partition=sim.number, progress=[Progress(assignment=held.id, application=app, ended=[ended])]
    )

    def pinned_for(at):
        own = authorship.own_reports(sim.partition, Reports([WorkerReport(at, START, report)]))
        return [claim.sha256 for claim in pins.claims_of(sim.partition, own)]

    assert (pinned_for(A), pinned_for(B)) == ([file("out").sha256], [])
