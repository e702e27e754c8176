"""Who is flagged and quarantined for being outvoted, and who is not."""

import random
from datetime import timedelta

import pytest

from idlegrid_coordinator.core.grid.registry import Registry
from idlegrid_coordinator.core.quorum.dissent import STRIKES_BEFORE_QUARANTINE
from idlegrid_model.messages import Outvoted, Quarantine, Rules, Tick
from idlegrid_model.requests import DrainWorker, GetRules, ResumeWorker
from idlegrid_model.states import Reason
from idlegrid_model.timing import FLAGGED_FOR, QUARANTINE
from tests.support.sim import START, USER, Sim, worker


def reports(sim, answer, jobs=60, seed=0, machines="abc", **step):
    """`answer` gives a worker's result."""
    chance = random.Random(seed)
    sim.submit(main={"quorum": 2, "array": f"1-{jobs}", **step})
    while sim.demand.backlogs:
        at = worker(chance.choice(machines))
        for assignment in sim.assign(at):
            sim.end(assignment, on=at, **answer(at.worker))
    return sim.take(Outvoted)


def run(sim, answer, **options):
    """Returns the workers that are accused."""
    return {each.worker for each in reports(sim, answer, **options) if each.again}


def says(value):
    return {"result": {"value": value}}


@pytest.mark.parametrize("lie", [says("wrong"), {"outcome": "failed"}])
def test_a_machine_that_keeps_being_outvoted_is_accused(sim, lie):
    assert run(sim, lambda name: lie if name == "b" else says("right")) == {"b"}


def test_two_machines_that_are_wrong_in_their_own_ways_do_not_cover_for_each_other(sim):
    assert run(sim, lambda name: says(name in "ab" and name), jobs=100, machines="abcde") == {"a", "b"}


def test_the_evidence_adds_up_over_applications(sim):
    accused = [run(sim, lambda name: says(name == "b"), jobs=1, seed=seed, run=[f"p{seed}"]) for seed in range(25)]
    assert not any(accused[: STRIKES_BEFORE_QUARANTINE - 1])
    assert set().union(*accused) == {"b"}


def test_a_slow_machine_is_not_accused(sim):
    late = {"outcome": "failed", "reason": Reason.TIMEOUT}
    assert run(sim, lambda name: late if name == "b" else says("right")) == set()


@pytest.mark.parametrize("answers", [(0, 1), (0, 0, 0, 0, 1), range(5), range(10**9)])
def test_a_job_that_gives_different_answers_accuses_nobody_and_does_not_shield_a_liar_later(answers):
    sim, chance = Sim(), random.Random(1)
    assert run(sim, lambda name: says(chance.choice(answers)), run=["dice"]) == set()
    assert run(sim, lambda name: says(name == "b"), jobs=30) == {"b"}


def test_a_machine_is_reported_once_a_minute_and_not_for_each_job(sim):
    assert [each.worker for each in reports(sim, lambda name: says(name == "b"), jobs=9)] == ["b"]


class Grid:
    def __init__(self):
        self.records = {}
        self.registry = Registry(1, START, [])

    def after(self, *messages, seconds=0):
        """Each worker's state and whether it is flagged, as a coordinator that then takes over has them."""
        self.registry.desk.now += timedelta(seconds=seconds)
        for message in (*messages, Tick()):
            self.registry.handle(message)
        self.records |= {record.key: record for record in self.registry.take_changes().records}
        self.registry = Registry(2, self.registry.desk.now, [each for each in self.records.values() if each.live])
        restricted = self.registry.handle(GetRules()).restricted
        return {name: (each.state, bool(each.flag)) for name, each in restricted.items()}


def test_a_flag_comes_before_the_quarantine_and_outlasts_it():
    grid = Grid()
    assert grid.after(Outvoted("pc", "ada", "1_0")) == {"pc": (None, True)}
    assert grid.after(Outvoted("pc", "ada", "1_9", again=True)) == {"pc": ("quarantined", True)}
    assert grid.after(Outvoted("pc", "ada", "1_10"), seconds=QUARANTINE - 1) == {"pc": ("quarantined", True)}
    assert grid.after(seconds=1) == {"pc": (None, True)}
    assert grid.after(seconds=FLAGGED_FOR) == {}


def test_being_outvoted_does_not_end_a_drain_and_resuming_clears_the_flag():
    grid = Grid()
    grid.after(DrainWorker(USER, "pc"), Outvoted("pc", "ada", "1_0", again=True))
    assert grid.after(seconds=2 * FLAGGED_FOR) == {"pc": ("draining", True)}
    assert grid.after(ResumeWorker("pc")) == {}


def test_one_users_word_keeps_only_one_machine_out_at_a_time():
    grid = Grid()
    found = grid.after(*(Outvoted(name, "mallory", "1_0", again=True) for name in "abcb"))
    assert found == {"a": ("quarantined", True), "b": (None, True), "c": (None, True)}
    assert grid.after(Outvoted("b", "ada", "2_0", again=True)) == found | {"b": ("quarantined", True)}


def test_the_scheduler_hears_of_flags_on_the_tick_and_of_quarantines_once_for_a_batch():
    registry, fleet = Registry(1, START, []), [f"lab-{number}" for number in range(1000)]

    def told(*batch):
        for message in batch:
            registry.handle(message)
        sent = [each.message for each in registry.take_changes().outgoing if isinstance(each.message, Rules)]
        return [(len(rules.restricted), len(rules.barred())) for rules in sent]

    assert told(*(Outvoted(name, "ada", "1_0") for name in fleet)) == []
    assert told(Tick()) == [(1000, 0)]
    assert told(*(Outvoted(name, "ada", "1_9", again=True) for name in fleet)) == [(1000, 1)]
    assert told(*(Quarantine(name, "it fails") for name in fleet)) == [(1000, 1000)]
    assert told(Quarantine(fleet[0], "it fails"), Outvoted(fleet[0], "bob", "2_0", again=True)) == []
