from idlegrid_coordinator.core.jobs import pins
from idlegrid_model.messages import Reports, Undeliverable, WorkerReport
from idlegrid_model.protocol import Acknowledgement, Ended, Progress, Report, Started, Stop
from idlegrid_model.states import Outcome
from tests.support.sim import START, A, B, Sim, file


def test_a_job_is_queued_until_its_worker_says_that_it_runs(sim):
    app = sim.submit(main={"array": "1-2"})
    sim.assign()
    sim.run(B)
    assert sim.states(app) == ["queued", "running"]
    assert [(each.worker, each.outcome) for each in sim.jobs(app)[1].attempts] == [("b", None)]


def test_a_success_is_stored_and_acknowledged(sim):
    app = sim.submit(main={})
    assignment = sim.run()
    sim.take(Acknowledgement)
    sim.wait(3)
    sim.end(assignment, seconds=2.0, exit_code=0, result={"score": 1})
    sim.restart()
    (job,) = sim.jobs(app)
    assert (job.state, job.exit_code, job.result, job.accepted) == ("succeeded", 0, {"score": 1}, 1)
    assert (job.attempts[0].ended - job.attempts[0].started).total_seconds() == 2
    assert len(sim.take(Acknowledgement)) == 1
    assert sim.status(app).state == "succeeded"


def test_a_repeated_result_is_acknowledged_and_changes_nothing(sim):
    app = sim.submit(main={"retries": 1})
    failed = sim.finish("failed")
    sim.take(Acknowledgement)
    sim.end(failed, "failed")
    assert sim.states(app) == ["queued"]
    assert len(sim.take(Acknowledgement)) == 1


def test_only_failures_use_up_retries(sim):
    app = sim.submit(main={"retries": 1})
    for outcome in ["evicted"] * 6 + ["lost", "failed"]:
        sim.finish(outcome)
        assert sim.states(app) == ["queued"]
    sim.finish("failed")
    (job,) = sim.jobs(app)
    assert (job.state, job.reason, job.exit_code, len(job.attempts)) == ("failed", "exit-code", 3, 9)


def test_a_returned_job_keeps_its_attempt_number(sim):
    app = sim.submit(main={})
    (first,) = sim.assign()
    sim.report(first, returned=[0])
    second = sim.run()
    sim.report(first, returned=[0])
    assert second.tasks[0].attempt == 1
    assert sim.states(app) == ["running"]


def test_an_assignment_that_the_gateway_rejects_costs_nothing(sim):
    app = sim.submit(main={})
    (assignment,) = sim.assign()
    sim.send(Undeliverable(A.session, assignment.id))
    assert sim.jobs(app)[0].attempts == []
    assert sim.run(B).tasks[0].attempt == 1


def test_a_rejected_repeat_of_an_assignment_leaves_its_running_job_alone(sim):
    app = sim.submit(main={})
    sim.send(Undeliverable(A.session, sim.run().id))
    assert sim.states(app) == ["running"]


def test_a_late_success_wins_and_the_other_attempt_is_stopped(sim):
    app = sim.submit(main={})
    written_off = sim.run(A)
    sim.lose(A)
    rival = sim.run(B)
    sim.end(written_off, on=A)
    assert sim.take(Stop) == [Stop(assignment=rival.id, jobs=[0])]
    sim.end(rival, on=B)
    assert sim.jobs(app)[0].accepted == 1


def test_a_late_failure_does_not_fail_the_job(sim):
    app = sim.submit(main={})
    written_off = sim.run(A)
    sim.lose(A)
    sim.run(B)
    sim.end(written_off, "failed", on=A)
    assert sim.states(app) == ["running"]


def test_a_result_from_before_a_retry_is_not_accepted(sim):
    app = sim.submit(main={})
    stale = sim.run()
    sim.act("cancel", app)
    sim.act("retry", app)
    sim.end(stale)
    assert sim.states(app) == ["queued"]
    sim.finish()
    assert sim.jobs(app)[0].accepted == 2


def test_a_return_from_before_a_retry_does_not_reuse_a_retired_number(sim):
    app = sim.submit(main={})
    (stale,) = sim.assign()
    sim.act("cancel", app)
    sim.act("retry", app)
    sim.report(stale, returned=[0])
    sim.finish()
    assert sim.states(app) == ["succeeded"]


def test_jobs_are_handed_ahead_only_once_they_are_known_to_be_short(sim):
    sim.submit(main={"array": "1-5000"})
    (first,) = sim.assign(slots=2, spare_seconds=1.0, count=500)
    assert len(first.tasks) == 2
    sim.end(first, seconds=0.009)
    (second,) = sim.assign(slots=2, spare_seconds=1.005, count=500)
    assert len(second.tasks) == 102
    sim.end(second, seconds=20.0, tasks=second.tasks[:1])
    assert sim.assign(slots=0, spare_seconds=1.0, count=500) == []


def test_one_proposal_is_filled_from_several_applications_oldest_first(sim):
    apps = [sim.submit(main={}) for _ in range(3)]
    assert [each.application for each in sim.assign(slots=2)] == apps[:2]


def test_a_result_whose_files_are_not_in_the_warehouse_is_lost(sim):
    app = sim.submit(main={"outputs": ["out"]})
    assignment = sim.run()
    ended = Ended(job=0, attempt=1, ago=0, outcome=Outcome.SUCCEEDED, outputs=[file("out")])
    progress = Progress(assignment=assignment.id, application=app, ended=[ended])
    message = Reports([WorkerReport(A, START, Report(number=1, partition=sim.number, progress=[progress]))])
    (pin,) = pins.pins_for(pins.claims_of(sim.partition, message))
    assert pin.hashes == [file("out").sha256]
    pins.lose(message, set(pin.hashes))
    sim.send(message)
    assert (sim.states(app), sim.outcomes(app)) == (["queued"], ["lost"])


def test_a_result_kept_from_before_the_grid_was_wiped_is_not_taken_for_a_new_jobs(sim):
    wiped = Sim()
    wiped.submit(main={})
    old = wiped.run()
    sim.wait(1)
    app = sim.submit(main={})
    new = sim.run()
    sim.end(old)
    assert (old.application, sim.states(app)) == (app, ["running"])
    assert new.id.sequence > old.id.sequence


def test_a_result_whose_copies_are_not_made_waits_unacknowledged_while_the_others_count(sim):
    application = sim.submit(main={"array": "0-1", "outputs": ["out"], "replicas": 2})
    (assignment,) = sim.assign(slots=2)
    ends = [Ended(job=job, attempt=1, ago=0, outcome="succeeded", outputs=[file("out", str(job))]) for job in (0, 1)]
    progress = Progress(assignment=assignment.id, application=application, ended=ends)
    message = Reports([WorkerReport(A, sim.partition.now.wall, Report(number=1, partition=0, progress=[progress]))])
    (pin,) = pins.pins_for(pins.claims_of(sim.partition, message))
    assert (pin.jobs, pin.replicas) == ([0, 1], 2)
    pins.put_off(message, {pin.hashes[0]})
    sim.send(message)
    assert (sim.states(application), sim.take(Acknowledgement)) == (["queued", "succeeded"], [])
    progress.ended = ends
    assert [claim.job for claim in pins.claims_of(sim.partition, message)] == [0]


def test_an_assignment_is_stored_as_new_only_the_first_time(sim):
    def are_new():
        return [record.is_new for key, record in sim.records.items() if key.startswith("assignment/")]

    sim.submit(main={})
    (assignment,) = sim.assign()
    assert are_new() == [True]
    sim.report(assignment, started=[Started(0, 1, 0)])
    assert are_new() == [False]
