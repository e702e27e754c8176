"""What a partition makes of the attempts that run in another grid."""

import pytest
from msgspec.structs import replace

from idlegrid_coordinator.core.views import job_reasons
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.ids import Target
from idlegrid_model.limits import LOSSES_BEFORE_HOLD
from idlegrid_model.protocol import Standing, Started, Stop
from idlegrid_model.views import where_run
from tests.idlegrid_coordinator.core.workers.test_quarantine import play, quarantined
from tests.support.sim import A, B, file, worker

AWAY = replace(worker("away"), bridge="flock")


@pytest.mark.parametrize("quorum", [1, 2])
@pytest.mark.parametrize("is_let_go", [False, True])
def test_no_job_is_held_for_a_link(sim, is_let_go, quorum):
    application = sim.submit(main={"quorum": quorum})
    for _ in range(2 * LOSSES_BEFORE_HOLD):
        assignment = sim.run(AWAY)
        sim.restart()
        sim.wait(100)
        if is_let_go:
            sim.announce(AWAY, seen=assignment.id.sequence)
        else:
            sim.lose(AWAY)
    assert sim.states(application) == ["queued"] and sim.outcomes(application) == ["lost"] * 2 * LOSSES_BEFORE_HOLD


@pytest.mark.parametrize("quorum", [1, 2])
@pytest.mark.parametrize("is_cut", [False, True])
def test_a_job_that_kills_the_hosts_workers_is_held_even_if_the_link_breaks_too(sim, is_cut, quorum):
    application = sim.submit(main={"quorum": quorum})
    for _ in range(LOSSES_BEFORE_HOLD + quorum - 1):
        assignment = sim.run(AWAY)
        if is_cut:
            sim.announce(AWAY, seen=assignment.id.sequence)
            sim.announce(AWAY, assignment)
        sim.end(assignment, "lost", AWAY)
    assert sim.states(application) == ["held"]


def test_a_job_that_is_cancelled_during_a_cut_is_stopped_after_it_and_stays_cancelled(sim):
    application = sim.submit(main={})
    assignment = sim.run(AWAY)
    sim.announce(AWAY, seen=assignment.id.sequence)
    sim.act("cancel", application)
    sim.announce(AWAY, assignment)
    assert [stop.jobs for stop in sim.take(Stop)] == [[0]]
    sim.end(assignment, on=AWAY)
    assert sim.states(application) == ["cancelled"]


@pytest.mark.parametrize("kind", ["flock", "master"])
def test_jobs_that_fail_only_beyond_a_bridge_keep_away_from_it_and_close_it_to_no_others(sim, kind):
    application, bridge = sim.submit(main={"array": "0-59"}), replace(AWAY, bridge=kind)
    play(sim, application, [*[bridge] * 20, A, B], lambda on, index: on is bridge)
    assert (sim.status(application).state, quarantined(sim)) == ("succeeded", [])


@pytest.mark.parametrize(
    ("pattern", "path", "is_accepted"),
    [
        ("out", "main/3/out", True),
        ("out", "main/3/out/.inner/file", True),
        ("r{index}.*", "r3.txt", True),
        ("**/*.csv", "main/3/a/b/c.csv", True),
        ("run[1]/*.txt", "main/3/run[1]/a.txt", True),
        ("run[1]/*.txt", "main/3/run1/a.txt", True),
        ("r{index}[a]", "r3[a]", True),
        ("out", "out", False),
        ("out", "main/4/out", False),
        ("r{index}.*", "r4.txt", False),
        ("r{index}.*", "Makefile", False),
        ("*", "main/3/.git/hooks/pre-commit", False),
    ],
)
def test_a_host_can_send_home_only_the_outputs_that_were_asked_for(sim, pattern, path, is_accepted):
    application = sim.submit(main={"array": "3-3", "outputs": [pattern]})
    sim.end(sim.run(AWAY), on=AWAY, outputs=[file(path)])
    (attempt,) = sim.jobs(application)[0].attempts
    assert (attempt.outcome, attempt.outputs) == (("succeeded", [file(path)]) if is_accepted else ("lost", []))


@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.parametrize(
    ("saved", "path", "is_kept"),
    [("state", "state", True), ("s{index}", "s0/a", True), ("auto", "image", True), ("state", "simulate", False)],
)
def test_a_host_can_put_only_the_checkpoints_own_files_into_the_next_attempt(sim, saved, path, is_kept, is_running):
    sim.submit(main={"array": "0-0", "checkpoint": [saved]})
    assignment, checkpoint = sim.run(AWAY), Checkpoint(1, 1, [file(path)])
    if is_running:
        sim.report(assignment, AWAY, started=[Started(0, 1, 0, Standing(1, checkpoint=checkpoint))])
    sim.end(assignment, "evicted", AWAY, checkpoint=None if is_running else checkpoint)
    assert sim.run(A).tasks[0].checkpoint == (checkpoint if is_kept else None)


def test_a_job_that_a_bridge_lets_go_says_that_the_grid_was_out_of_reach(sim):
    application = sim.submit(main={})
    assignment = sim.run(AWAY)
    assert job_reasons.explain(sim.partition.applications[application], Target(application))[1] == "away"
    sim.announce(AWAY, seen=assignment.id.sequence)
    assert sim.jobs(application)[0].attempts[0].message == "the grid away could not be reached"


def test_where_it_ran_is_in_the_attempt_and_its_events_and_is_no_note(sim):
    application = sim.submit(main={})
    sim.end(sim.run(AWAY), on=AWAY, ran_on="host-1")
    sim.restart()
    (job,) = sim.jobs(application)
    assert [(where_run(each), each.notes) for each in job.attempts] == [("host-1 via away", [])]
    events = [(each.event, where_run(each)) for each in sim.events(job.id) if each.attempt]
    assert events == [("started", "host-1 via away"), ("succeeded", "host-1 via away")]
