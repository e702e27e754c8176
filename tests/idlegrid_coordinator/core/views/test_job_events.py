from idlegrid_model.limits import LOSSES_BEFORE_HOLD


def story(sim, job):
    return [(event.event, event.attempt or event.user) for event in sim.events(job)]


def steps(sim, *doings):
    for doing in doings:
        sim.wait(1)
        doing()


def test_a_jobs_events_tell_its_whole_life_and_survive_a_takeover(sim):
    application = sim.submit(first={}, second={"needs": ["first"]})
    steps(
        sim,
        lambda: sim.finish("failed"),
        lambda: sim.act("retry", application),
        lambda: sim.act("hold", f"{application}:second"),
        sim.finish,
        sim.restart,
        lambda: sim.wait(60),
        lambda: sim.act("release", application),
        sim.run,
        sim.lose,
        sim.run,
    )
    assert story(sim, f"{application}:first") == [
        *[("submitted", "researcher"), ("started", 1), ("failed", 1)],
        *[("retried", "researcher"), ("started", 2), ("succeeded", 2)],
    ]
    assert story(sim, f"{application}:second") == [
        *[("submitted", "researcher"), ("skipped", None), ("retried", "researcher"), ("held", "researcher")],
        *[("released", "researcher"), ("started", 1), ("lost", 1), ("started", 2)],
    ]


def test_an_action_shows_only_for_the_jobs_that_it_changed(sim):
    application = sim.submit(main={"array": "0-2"})
    steps(sim, sim.finish, lambda: sim.act("cancel", f"{application}_1"), lambda: sim.act("hold", application))
    assert [story(sim, f"{application}_{job}")[-1][0] for job in range(3)] == ["succeeded", "cancelled", "held"]


def test_a_step_is_queued_once_however_often_it_is_loaded(sim):
    application = sim.submit(first={}, second={"needs": ["first"]})
    steps(sim, sim.finish, sim.restart, sim.restart)
    assert story(sim, f"{application}_1") == [("submitted", "researcher"), ("queued", None)]
    assert len(sim.notes[application]) == 1


def test_the_hold_after_too_many_losses_is_an_event(sim):
    application = sim.submit(main={})
    steps(sim, *[sim.run, sim.lose] * LOSSES_BEFORE_HOLD)
    assert story(sim, f"{application}_0")[-2:] == [("lost", LOSSES_BEFORE_HOLD), ("held", None)]


def test_a_job_that_follows_an_item_is_queued_or_skipped_by_its_own_item(sim):
    application = sim.submit(lead={"array": "0-1"}, follow={"needs": ["lead"], "each_job": "lead"})
    steps(sim, sim.finish, sim.finish, lambda: sim.finish("failed"))
    assert [event for event, _ in story(sim, f"{application}:follow[1]")] == ["submitted", "skipped"]
    submitted, queued, *_ = sim.events(f"{application}:follow[0]")
    assert (queued.event, (queued.time - submitted.time).seconds) == ("queued", 1)


def test_a_loop_that_runs_out_has_that_as_an_event(sim):
    application = sim.submit(loop={"until": "false", "max_iterations": 1})
    steps(sim, sim.finish)
    assert story(sim, f"{application}:loop.2") == [("submitted", "researcher"), ("failed", None)]
