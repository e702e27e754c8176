"""The simulation can fail: logic that is broken on purpose is caught, for the right reason."""

from dataclasses import replace

import msgspec
import pytest

from idlegrid_coordinator.core import reactor
from idlegrid_coordinator.core.accounts import accounting
from idlegrid_coordinator.core.jobs import checkpoints, dispatch, pins, results, standings
from idlegrid_coordinator.core.quorum import voting
from idlegrid_coordinator.core.state.job_table import JobTable, Phase
from idlegrid_coordinator.core.state.open_attempts import Absent
from idlegrid_coordinator.core.state.round import Round
from idlegrid_coordinator.core.stored import saving
from idlegrid_coordinator.core.workers import authorship, inventories, liveness
from idlegrid_coordinator.core.workflows import flow, openings
from idlegrid_model.states import Outcome
from idlegrid_worker.decisions.packing import Packer
from tests.simulation import order, progress, referee
from tests.simulation.patches import NEVER_AWAITED
from tests.simulation.world import SimulationError, World

pytestmark = pytest.mark.filterwarnings(f"ignore:{NEVER_AWAITED}")


def publishing_before_the_write(patch):
    take_changes = reactor.take_changes

    def all_as_hints(partition):
        changes = take_changes(partition)
        return replace(changes, outgoing=[], hints=changes.hints + changes.outgoing)

    patch.setattr(reactor, "take_changes", all_as_hints)


def accepting_every_success(patch):
    accepts = results.accepts
    patch.setattr(results, "accepts", lambda *args, **more: args[-1] is Outcome.SUCCEEDED or accepts(*args, **more))
    patch.setattr(authorship, "own_progress", lambda application, worker, progress: progress)
    bill_for, blank = accounting.bill_for, accounting.Bill(Absent(0, 0, ""), 0.0)
    patch.setattr(accounting, "bill_for", lambda *args: bill_for(*args) or blank)


def taking_any_end_of_a_need_for_success(patch):
    patch.setattr(flow, "_is_met", lambda need, step: need.verdict is not None)
    patch.setattr(flow, "_obstacle", lambda step: None)


def forgetting_earlier_iterations(patch):
    patch.setattr(Round, "given", lambda round: round.parent.inherited if round.parent else [])


def taking_every_branch(patch):
    patch.setattr(openings, "_condition_fault", lambda *args: None)


def running_final_steps_early(patch):
    is_waiting = flow.is_waiting
    patch.setattr(flow, "is_waiting", lambda step: bool(step.unmet) if step.spec.always else is_waiting(step))


def not_storing_a_cancel(patch):
    def move(jobs, span, phases, to):
        return jobs._translate(span, phases, to)

    patch.setattr(JobTable, "move", move)


def forgetting_keys(patch):
    changed = saving.changed_records
    patch.setattr(
        saving, "changed_records", lambda *args: (each for each in changed(*args) if "receipt/" not in each.key)
    )


def starting_jobs_without_a_free_cpu(patch):
    place = Packer.place

    def place_one_more(packer, now):
        packer.unused = packer.unused._replace(cpus=packer.unused.cpus + 1)
        placed = place(packer, now)
        packer.unused = packer.unused._replace(cpus=packer.unused.cpus - 1)
        return placed

    patch.setattr(Packer, "place", place_one_more)


def ignoring_announcements(patch):
    patch.setattr(inventories, "on_inventory", lambda *args: None)


def ignoring_dead_letters(patch):
    patch.setattr(liveness, "_named_by", lambda partition, notice: [])


def assigning_without_the_checkpoint(patch):
    real = dispatch.task_for
    patch.setattr(dispatch, "task_for", lambda *args: msgspec.structs.replace(real(*args), checkpoint=None))


def keeping_checkpoints_after_success(patch):
    patch.setattr(checkpoints, "on_result", lambda *args: None)


def not_pinning_checkpoints(patch):
    patch.setattr(pins, "_checkpoints", lambda *args: ())


def ignoring_suspensions(patch):
    patch.setattr(standings, "phase_of", lambda *args: Phase.RUNNING)


SABOTAGE = {
    assigning_without_the_checkpoint: progress.KEEPS_PROGRESS,
    keeping_checkpoints_after_success: progress.RELEASED,
    not_pinning_checkpoints: progress.PINNED,
    ignoring_suspensions: progress.SHOWS_SUSPENSION,
    publishing_before_the_write: referee.STORED,
    forgetting_keys: referee.STORED,
    accepting_every_success: referee.ONE_RESULT,
    taking_any_end_of_a_need_for_success: order.NEEDS_FIRST,
    forgetting_earlier_iterations: order.GETS_OUTPUTS,
    taking_every_branch: order.BY_RESULTS,
    running_final_steps_early: order.FINAL_LAST,
    not_storing_a_cancel: referee.SAME_STATE,
    starting_jobs_without_a_free_cpu: referee.WITHIN_CPUS,
    ignoring_announcements: referee.RUNS_ONCE,
    ignoring_dead_letters: referee.ENDS,
}


def test_taking_one_machines_word_for_a_quorum_is_caught(monkeypatch):
    cast = voting.cast
    monkeypatch.setattr(voting, "cast", lambda *args: 2 * cast(*args))
    with pytest.raises(SimulationError, match=referee.AGREED):
        World(0, quorum=True).run()


# It takes many seeds for these to show.
RARELY_SEEN = (
    ignoring_announcements,
    ignoring_dead_letters,
    assigning_without_the_checkpoint,
    forgetting_earlier_iterations,
    taking_every_branch,
    running_final_steps_early,
    publishing_before_the_write,
)


@pytest.mark.parametrize(
    "sabotage", [pytest.param(each, marks=[pytest.mark.slow] * (each in RARELY_SEEN)) for each in SABOTAGE]
)
def test_it_is_caught(sabotage, monkeypatch):
    sabotage(monkeypatch)
    for seed in range(60):
        try:
            World(seed).run()
        except SimulationError as error:
            if str(error).startswith(f"seed {seed}: {SABOTAGE[sabotage]}: "):
                assert str(error).endswith(f"tests.simulation {seed} --trace")
                return
    pytest.fail("no seed shows it")
