from idlegrid_model.messages import Announcement, GatewayLost, Notice, RollCall, SocketsClosed, Tick, Undeliverable
from idlegrid_model.protocol import Assignment, Inventory, Stop
from idlegrid_model.routes import Grace
from tests.support.sim import A, B, worker


def test_a_notice_queues_the_workers_jobs_again(sim):
    app = sim.submit(main={"array": "1-2"})
    sim.run(A)
    sim.run(B)
    sim.lose(A)
    assert sim.states(app) == ["queued", "running"]
    assert sim.outcomes(app) == ["lost"]
    assert sim.run(B).tasks[0].attempt == 2


def test_a_notice_does_not_apply_to_a_session_announced_since(sim):
    app = sim.submit(main={})
    held = sim.run(A)
    sim.announce(worker("a", connection=2), held)
    sim.lose(A)
    assert sim.states(app) == ["running"]


def test_an_older_announcement_cannot_undo_a_newer(sim):
    app = sim.submit(main={})
    held = sim.run(A)
    sim.announce(worker("a", connection=2), held)
    sim.send(Announcement("g1", 100, [(A, Inventory(version=0, seen={sim.number: 9}))]))
    sim.lose(A)
    assert sim.states(app) == ["running"]


def test_a_lost_gateway_takes_only_the_sessions_that_have_not_moved(sim):
    app = sim.submit(main={"array": "1-2"})
    held = sim.run(A)
    sim.run(B)
    sim.announce(worker("a", gateway="g2"), held)
    sim.send(GatewayLost(Grace.LONG, "g1"))
    assert sim.states(app) == ["running", "queued"]


def test_a_notice_goes_round_again_until_a_gateway_has_been_up_for_a_grace_period(sim):
    app = sim.submit(main={})
    sim.run(A)
    notice = GatewayLost(Grace.LONG, "g1")
    for uptime in (None, 29):
        if uptime:
            sim.send(Announcement("g2", uptime, []))
        sim.send(notice)
        assert sim.sent[-1][0].through is Grace.LONG
        assert (sim.take(Notice), sim.states(app)) == ([notice], ["running"])
    sim.wait(2, gateway=None)
    sim.send(notice)
    assert (sim.take(Notice), sim.states(app)) == ([], ["queued"])


def test_a_notice_goes_round_again_just_after_the_partition_was_loaded(sim):
    app = sim.submit(main={})
    sim.run(A)
    sim.restart()
    sim.wait(1)
    sim.lose(A)
    assert (len(sim.take(SocketsClosed)), sim.states(app)) == (1, ["running"])


def test_a_notice_about_nobody_does_not_go_round(sim):
    sim.restart()
    sim.lose(A)
    assert sim.take(Notice) == []


def test_after_loading_only_the_sessions_that_are_not_announced_are_lost(sim):
    app = sim.submit(main={"array": "1-2"})
    held = sim.run(A)
    sim.run(B)
    sim.restart()
    (notice,) = sim.take(Notice)
    assert sim.take(RollCall)
    sim.announce(A, held)
    sim.wait(30)
    sim.send(notice)
    assert sim.states(app) == ["running", "queued"]


def test_an_earlier_owners_notice_means_nothing(sim):
    app = sim.submit(main={})
    sim.run(A)
    sim.restart()
    (notice,) = sim.take(Notice)
    sim.restart()
    sim.wait(30)
    sim.send(notice)
    assert sim.states(app) == ["running"]


def test_a_session_whose_notice_went_astray_gets_another(sim):
    app = sim.submit(main={})
    sim.run(A)
    sim.wait(40)
    sim.send(Tick())
    assert sim.states(app) == ["running"]
    (notice,) = sim.take(Notice)
    sim.wait(30)
    sim.send(notice)
    assert sim.states(app) == ["queued"]


def test_five_losses_hold_a_job_and_name_the_machines(sim):
    app = sim.submit(main={})
    for at in (A, B, A, B, A):
        assert sim.states(app) == ["queued"]
        sim.run(at)
        sim.lose(at)
    (job,) = sim.jobs(app)
    assert (job.state, job.reason) == ("held", "worker-lost")
    assert "on a, b" in job.message
    sim.act("release", app)
    sim.run(A)
    sim.lose(A)
    assert sim.states(app) == ["queued"]


def test_a_job_that_was_only_handed_ahead_is_not_blamed(sim):
    app = sim.submit(main={})
    for _ in range(6):
        sim.assign(A)
        sim.lose(A)
    assert sim.states(app) == ["queued"]


def test_a_written_off_attempt_is_adopted_if_the_job_has_not_moved(sim):
    app = sim.submit(main={})
    held = sim.run(A)
    for connection in range(2, 9):
        sim.lose(worker("a", connection - 1))
        sim.announce(worker("a", connection), held)
        assert (sim.states(app), sim.outcomes(app), sim.take(Stop)) == (["running"], [None], [])
    sim.end(held)
    assert sim.outcomes(app) == ["succeeded"]


def test_a_written_off_attempt_is_stopped_if_the_job_has_moved(sim):
    sim.submit(main={})
    held = sim.run(A)
    sim.lose(A)
    sim.run(B)
    sim.announce(worker("a", connection=2), held)
    assert sim.take(Stop) == [Stop(assignment=held.id, jobs=[0])]


def test_an_old_inventory_does_not_revive_an_attempt_that_failed(sim):
    app = sim.submit(main={"retries": 1})
    sim.announce(A, sim.finish("failed"))
    assert sim.states(app) == ["queued"]


def test_a_restarted_worker_keeps_the_results_that_it_has_on_disk(sim):
    app = sim.submit(main={"array": "1-2"})
    (held,) = sim.assign(A, slots=2)
    del held.tasks[1]
    restarted = worker("a", session="new")
    sim.announce(restarted, held, seen=0)
    sim.lose(A)
    assert [sim.outcomes(app, job) for job in (0, 1)] == [[], ["lost"]]
    assert [task.job for task in sim.assign(B, slots=2)[0].tasks] == [1]
    sim.end(held, on=restarted)
    assert sim.states(app)[0] == "succeeded"


def test_an_assignment_that_never_arrived_is_sent_again_but_not_while_it_may_be_on_its_way(sim):
    sim.submit(main={})
    (assignment,) = sim.assign(A)
    sim.announce(A)
    assert sim.take(Assignment) == []
    sim.announce(worker("a", connection=2))
    assert sim.take(Assignment) == [assignment]
    sim.wait(11)
    sim.announce(worker("a", connection=2))
    assert sim.take(Assignment) == [assignment]


def test_an_assignment_that_was_overtaken_is_queued_again_at_no_cost(sim):
    sim.submit(main={"array": "1-2"})
    sim.assign(A)
    sim.announce(A, *sim.assign(A))
    assert [(task.job, task.attempt) for task in sim.run(B).tasks] == [(0, 1)]


def test_a_lost_stop_is_sent_again(sim):
    app = sim.submit(main={})
    held = sim.run(A)
    sim.act("cancel", app)
    (stop,) = sim.take(Stop)
    sim.restart()
    sim.announce(A, held)
    assert sim.take(Stop) == [stop]


def test_a_rejected_resend_does_not_prove_that_the_job_never_started(sim):
    sim.submit(main={})
    (held,) = sim.assign(A)
    sim.restart()
    sim.announce(A)
    assert sim.take(Assignment) == [held]
    sim.send(Undeliverable(A.session, held.id))
    sim.announce(worker("a", connection=2), held)
    assert (sim.take(Stop), sim.demand.backlogs) == ([], [])


def test_a_written_off_attempt_is_adopted_after_an_assignment_that_came_to_nothing(sim):
    app = sim.submit(main={})
    held = sim.run(A)
    sim.lose(A)
    sim.report(*sim.assign(B), B, returned=[0])
    sim.announce(worker("a", connection=2), held)
    assert (sim.take(Stop), sim.states(app)) == ([], ["running"])
