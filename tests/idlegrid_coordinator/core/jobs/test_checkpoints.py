"""Which checkpoint a job keeps, and what becomes of the others."""

import time
from functools import partial

import pytest

from idlegrid_coordinator.core.jobs import pins
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.ids import checkpoint_holder, partition_of_holder
from idlegrid_model.messages import Orders, Proposal, Proposals, Reports, Tick, WorkerReport
from idlegrid_model.protocol import Acknowledgement, Assignment, Ended, Progress, Report, Standing, Started
from idlegrid_model.requests import Submit
from idlegrid_model.shapes import Shape
from idlegrid_model.spec import Overrides
from idlegrid_model.storage import FindReleased, Unpin
from idlegrid_model.timing import IMAGE_WAITS
from tests.support.sim import PLATFORM, START, USER, A, B, file, workflow

SAVING = {"checkpoint": "state"}


def saved(assignment, number=1, platform=None):
    task = assignment.tasks[0]
    return Checkpoint(task.attempt, number, [file("state", f"{task.job} {task.attempt} {number}")], platform)


def running(assignment, checkpoint):
    task = assignment.tasks[0]
    return Started(task.job, task.attempt, 0, Standing(checkpoint.number, checkpoint=checkpoint))


def save(sim, assignment, number=1, on=A, platform=None):
    checkpoint = saved(assignment, number, platform)
    sim.report(assignment, on, started=[running(assignment, checkpoint)])
    return checkpoint


def reports(assignment, **news):
    progress = Progress(assignment=assignment.id, application=assignment.application, **news)
    return Reports([WorkerReport(A, START, Report(number=1, partition=0, progress=[progress]))])


def unpinned(sim):
    return [tuple(map(int, holder.split("/")[2:])) for each in sim.take(Unpin) for holder in each.holders]


def next_start(sim):
    return sim.run(B).tasks[0].checkpoint


def test_the_next_attempt_gets_the_latest_in_whatever_order_they_came_and_after_a_takeover(sim):
    app = sim.submit(main=SAVING)
    first = sim.run()
    checkpoints = [save(sim, first, number) for number in (1, 3, 2, 3, 1)]
    assert set(unpinned(sim)) == {(0, 1, 1), (0, 1, 2)}
    sim.restart()
    shown = sim.jobs(app)[0].checkpoint
    assert (shown.attempt, shown.size, shown.time) == (1, 5, sim.partition.now.wall)
    sim.end(first, "evicted")
    assert next_start(sim) == checkpoints[1]


def test_a_written_off_attempts_checkpoint_counts_until_a_later_attempt_has_one(sim):
    sim.submit(main=SAVING)
    first = sim.run()
    sim.lose()
    sim.end(first, "evicted", checkpoint=saved(first, 7))
    second = sim.run(B)
    assert second.tasks[0].checkpoint == saved(first, 7)
    newer = save(sim, second, 1, on=B)
    save(sim, first, 9)
    sim.end(second, "evicted", on=B)
    assert next_start(sim) == newer


def test_it_is_pinned_with_the_steps_replicas_under_its_own_holder_and_only_once(sim):
    app = sim.submit(main=SAVING | {"replicas": 3})
    first = sim.run()
    message = reports(first, started=[running(first, saved(first))])
    (pin,) = pins.pins_for(pins.claims_of(sim.partition, message))
    assert (pin.holder, pin.replicas, pin.hashes) == (
        checkpoint_holder(app, 0, 1, 1),
        3,
        [saved(first).files[0].sha256],
    )
    assert partition_of_holder(pin.holder) == sim.number
    sim.send(message)
    assert list(pins.claims_of(sim.partition, message)) == []


def test_one_that_lacks_its_copies_replaces_nothing_and_is_not_acknowledged(sim):
    sim.submit(main=SAVING)
    first = sim.run()
    good, unsafe = save(sim, first), saved(first, 2)
    sim.take(Acknowledgement)
    ended = Ended(job=0, attempt=1, ago=0, outcome="evicted", checkpoint=unsafe)
    for news in ({"started": [running(first, unsafe)]}, {"ended": [ended]}):
        pins.put_off(message := reports(first, **news), {unsafe.files[0].sha256})
        sim.send(message)
    assert (sim.take(Acknowledgement), unpinned(sim)) == ([], [])
    sim.lose()
    assert next_start(sim) == good


def test_one_with_a_missing_file_is_ignored_and_the_attempt_is_not_lost(sim):
    app = sim.submit(main=SAVING)
    first = sim.run()
    good, torn = save(sim, first), saved(first, 2)
    ended = Ended(job=0, attempt=1, ago=0, outcome="evicted", checkpoint=torn)
    for news, outcome in (({"started": [running(first, torn)]}, None), ({"ended": [ended]}, "evicted")):
        pins.lose(message := reports(first, **news), {torn.files[0].sha256})
        sim.send(message)
        assert sim.outcomes(app) == [outcome]
    assert "does not have all of its files" in sim.events(f"{app}_0")[-2].message
    assert next_start(sim) == good


@pytest.mark.parametrize("end", ["success", "job deleted", "application deleted"])
def test_it_is_released_when_the_job_needs_it_no_more_and_a_late_one_does_not_stay(sim, end):
    app = sim.submit(main=SAVING)
    first = sim.run()
    save(sim, first)
    sim.end(first) if end == "success" else sim.delete(f"{app}_0" if end == "job deleted" else app)
    assert unpinned(sim) == [(0, 1, 1)]
    save(sim, first, 2)
    assert [key for key in sim.records if key.startswith(("checkpoint/", "standing/"))] == []


def test_jobs_without_checkpoints_leave_no_record_of_them_and_a_stray_one_is_not_pinned(sim):
    sim.submit(main={})
    first = sim.run()
    message = reports(first, ended=[Ended(job=0, attempt=1, ago=0, outcome="evicted", checkpoint=saved(first))])
    assert list(pins.claims_of(sim.partition, message)) == []
    sim.send(message)
    assert (next_start(sim), unpinned(sim)) == (None, [])
    assert [key for key in sim.records if key.startswith(("checkpoint/", "standing/"))] == []


def test_automatic_retries_and_a_hold_keep_it(sim):
    app = sim.submit(main=SAVING | {"retries": 1})
    first = sim.run()
    sim.end(first, "failed", checkpoint=saved(first))
    second = sim.run()
    assert second.tasks[0].checkpoint == saved(first)
    sim.act("hold", app)
    sim.end(second, "cancelled", checkpoint=saved(second))
    sim.act("release", app)
    assert next_start(sim) == saved(second)


@pytest.mark.parametrize(
    ("reason", "overrides", "keeps"),
    [
        ("timeout", Overrides(timeout="2h"), True),
        ("out-of-memory", Overrides(memory="2G"), True),
        ("out-of-disk", None, True),
        ("cancelled", None, True),
        ("cancelled", Overrides(inputs=[file("data")]), True),
        ("cancelled", Overrides(inputs=[file("data", "changed")]), False),
        ("timeout", Overrides(inputs=[file("data", "changed")]), False),
        ("exit-code", None, False),
        ("signal", None, False),
        ("checkpoint-invalid", None, False),
    ],
)
def test_a_retry_by_hand_keeps_it_only_if_the_job_was_merely_cut_short(sim, reason, overrides, keeps):
    app = sim.submit(main=SAVING | {"inputs": [file("data")]})
    first = sim.run()
    checkpoint = save(sim, first)
    sim.act("cancel", app) if reason == "cancelled" else sim.end(first, "failed", reason=reason)
    sim.restart()
    sim.act("retry", app, overrides)
    save(sim, first)
    assert (next_start(sim), bool(unpinned(sim))) == ((checkpoint, False) if keeps else (None, True))


@pytest.mark.parametrize("action", ["cancel", "hold"])
@pytest.mark.parametrize(("changed", "keeping"), [("shared", []), ("a", [1]), ("b", [0])])
def test_a_new_input_drops_the_checkpoints_of_just_the_jobs_that_get_it(sim, action, changed, keeping):
    app = sim.submit(main=SAVING | {"inputs": [file("shared")], "each_file": [file("a"), file("b")]})
    for assignment in [sim.run(), sim.run()]:
        sim.end(assignment, "evicted", checkpoint=saved(assignment))
    sim.act("cancel", f"{app}_0")
    sim.act(action, f"{app}_1")
    overrides = Overrides(inputs=[file(changed, "changed")])
    sim.act("retry", f"{app}_0", overrides)
    sim.act("retry", f"{app}_1", overrides) if action == "cancel" else sim.act("release", app)
    assert [task.job for task in (sim.run().tasks[0] for _ in range(2)) if task.checkpoint] == keeping


@pytest.mark.parametrize("when", ["before the loss", "after the loss"])
def test_saving_the_same_files_again_is_no_progress_and_keeps_no_job_from_a_hold(sim, when):
    def save_the_same(assignment):
        for number in (1, 2):
            checkpoint = Checkpoint(assignment.tasks[0].attempt, number, [file("state")])
            sim.report(assignment, A, started=[running(assignment, checkpoint)])

    app = sim.submit(main=SAVING)
    for _ in range(6):
        assert sim.states(app) == ["queued"]
        for step in [partial(save_the_same, sim.run()), sim.lose][:: 1 if when == "before the loss" else -1]:
            step()
    assert sim.states(app) == ["held"]


def test_a_jobs_log_ends_with_the_attempt_that_counted(sim):
    app = sim.submit(main=SAVING)
    sim.end(sim.run(), "evicted")
    second = sim.run()
    sim.lose()
    third = sim.run(B)
    assert [each.number for each in sim.jobs(app)[0].logged_attempts] == [1, 2, 3]
    sim.end(second)
    sim.end(third, "cancelled", B)
    (job,) = sim.jobs(app)
    assert (len(job.attempts), [each.number for each in job.logged_attempts]) == (3, [1, 2])


def test_only_losses_without_progress_lead_to_a_hold(sim):
    app = sim.submit(main=SAVING)
    for _ in range(7):
        save(sim, sim.run())
        sim.lose()
    for _ in range(5):
        assert sim.states(app) == ["queued"]
        sim.run()
        sim.lose()
    assert sim.states(app) == ["held"]


@pytest.mark.parametrize("when", ["before the loss", "after the loss"])
def test_an_attempt_that_saved_and_came_back_neither_adds_a_loss_nor_takes_one_away(sim, when):
    app = sim.submit(main=SAVING)
    for _ in range(3):
        sim.run()
        sim.lose()
    fourth = sim.run()
    for step in [lambda: save(sim, fourth), sim.lose][:: 1 if when == "before the loss" else -1]:
        step()
    sim.announce(A, fourth)
    assert sim.states(app) == ["running"]
    sim.end(fourth, "evicted")
    for expected in ("queued", "held"):
        sim.run()
        sim.lose()
        assert sim.states(app) == [expected]


def test_a_resumed_attempt_says_nothing_of_how_long_the_steps_jobs_take(sim):
    sim.submit(main=SAVING | {"array": "1-9"})
    sim.finish(seconds=0.01, resumed_from=1)
    assert sim.demand.backlogs[0].expected_seconds is None
    sim.finish(seconds=100.0, suspended_seconds=500.0)
    assert sim.demand.backlogs[0].expected_seconds == pytest.approx(100, abs=0.1)


@pytest.mark.parametrize(("resumed_from", "shunned"), [(None, ("b",)), (1, ())])
def test_resumed_attempts_that_fail_at_once_cast_no_suspicion_on_their_worker(sim, resumed_from, shunned):
    sim.submit(main=SAVING | {"array": "1-60"})
    for _ in range(20):
        sim.finish()
    for _ in range(6):
        sim.end(sim.run(B), "failed", B, resumed_from=resumed_from)
    assert sim.demand.backlogs[0].shape.shunned == shunned


def queued(sim):
    return {each.shape.checkpoint_platform: each.count for each in sim.demand.backlogs}


def take(sim, platform, slots=9):
    (shape,) = (each.shape for each in sim.demand.backlogs if each.shape.checkpoint_platform == platform)
    sim.send(Proposals([Proposal("id", shape, B, PLATFORM, slots, 0.0, slots)]))
    return [task.job for each in sim.take(Assignment) for task in each.tasks]


@pytest.mark.parametrize("inputs", [[], [{"path": "big", "sha256": "0" * 64, "size": 1 << 20}]])
def test_a_process_image_binds_only_its_own_job_to_its_platform(sim, inputs):
    sim.submit(main={"checkpoint": "auto", "array": "0-4", "inputs": inputs})
    for assignment, platform in zip([sim.run() for _ in range(3)], ["new", "old", None], strict=True):
        sim.end(assignment, "evicted", checkpoint=platform and saved(assignment, platform=platform))
    sim.restart()
    assert queued(sim) == {"new": 1, "old": 1, None: 3}
    assert [take(sim, platform) for platform in (None, "old", "new")] == [[2, 3, 4], [1], [0]]


def test_after_ten_minutes_in_the_queue_a_job_with_an_image_may_go_anywhere(sim):
    app = sim.submit(main={"checkpoint": "auto"})
    image = save(sim, sim.run(), platform="rare")
    sim.wait(5000)
    sim.lose()
    sim.wait(IMAGE_WAITS - 1)
    sim.restart()
    sim.send(Tick())
    assert queued(sim) == {"rare": 1}
    sim.wait(2)
    sim.send(Tick())
    assert (queued(sim), sim.partition.with_bound_jobs) == ({None: 1}, {})
    sim.act("hold", app)
    sim.act("release", app)
    assert (queued(sim), next_start(sim)) == ({"rare": 1}, image)


async def test_the_warehouses_audit_is_told_that_only_the_latest_is_still_wanted(take_over):
    async def send(message):
        await steward.prepare([message])
        steward.handle(message)
        await journal.commit(changes := steward.take_changes())
        return [order for _, sent in changes.outgoing if isinstance(sent, Orders) for _, order in sent.orders]

    journal, steward = await take_over()
    await send(Submit(USER, "key", "", workflow(main=SAVING), {}))
    (first,) = await send(Proposals([Proposal("id", Shape(USER.user), A, PLATFORM, 1, 0.0, 1)]))
    for count in (1, 2):
        await send(reports(first, started=[running(first, saved(first, count))]))
    old, latest, unheard = (checkpoint_holder(first.application, 0, 1, count) for count in (1, 2, 3))
    question = FindReleased(dict.fromkeys([old, latest, unheard], time.time()))
    assert await steward.query(question) == [old, unheard]
    journal, steward = await take_over()
    assert await steward.query(question) == [old, unheard]
