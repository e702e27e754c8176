import math
import random
import statistics
from itertools import pairwise

import pytest

from idlegrid_planning import (
    CycleError,
    Input,
    Machine,
    Need,
    Problem,
    Schedule,
    Slot,
    Task,
    UnplaceableError,
    critical_path,
    plan,
    plan_in_slices,
    planner,
)
from idlegrid_planning.work import SLICE
from tests.idlegrid_planning.graphs import PAPER, apart, from_table, layered, random_graphs, tangled
from tests.idlegrid_planning.yardsticks import faults, heft, lower_bound, upward_ranks

ONE_WORKER = [Machine(0), Machine(0)]


def spans(schedule):
    return [(slot.machine, slot.start, slot.end) for slot in schedule.slots]


def test_heft_gives_the_ranks_and_the_makespan_of_its_paper():
    problem = from_table(PAPER)
    assert upward_ranks(problem) == pytest.approx([108, 77, 80, 80, 69, 63.33, 42.67, 35.67, 44.33, 14.67], abs=0.01)
    assert heft(problem).makespan == 80


@pytest.mark.parametrize("seed", range(5))
def test_the_planner_beats_heft_on_that_example(seed):
    problem = from_table(PAPER)
    schedule = plan(problem, seed=seed)
    assert not faults(problem, schedule)
    assert 73 <= schedule.makespan <= 76


def test_heft_fills_a_gap():
    problem = Problem([Task([1, 50]), Task([50, 5], [Need(0, 10)]), Task([50, 4])], apart(2))
    assert spans(heft(problem)) == [(0, 0, 1), (1, 11, 16), (1, 0, 4)]


def test_looking_ahead_starts_where_the_next_task_must_run():
    problem = Problem([Task([1, 2]), Task([math.inf, 1], [Need(0, 10)])], apart(2))
    assert (heft(problem).makespan, plan(problem).makespan) == (12, 3)


def test_a_transfer_between_machines_of_one_site_is_free():
    tasks = [Task([1, 1]), Task([5, 5], [Need(0, 100)]), Task([5, 5], [Need(0, 100)])]
    assert plan(Problem(tasks, ONE_WORKER)).makespan == 6
    assert plan(Problem(tasks, apart(2))).makespan == 11


def test_a_task_goes_where_its_inputs_lie_unless_waiting_is_quicker():
    assert spans(plan(Problem([Task([1, 5], inputs=[Input(10, {1})])], apart(2)))) == [(1, 0, 5)]
    assert spans(plan(Problem([Task([1, 5], inputs=[Input(2, {1})])], apart(2)))) == [(0, 2, 3)]


def test_a_running_task_stays_and_the_next_waits_for_its_quicker_machine():
    tasks = [Task([1, 9], running=Slot(0, -4, 2)), Task([1, 9])]
    assert spans(plan(Problem(tasks, apart(2)))) == [(0, -4, 2), (0, 2, 3)]


def test_a_wide_task_takes_machines_of_one_site():
    machines = [Machine(0), Machine(1), Machine(1, free_at=3)]
    (slot,) = plan(Problem([Task([1, 2, 2], width=2)], machines)).slots
    assert (set(slot.machines), slot.start, slot.end) == ({1, 2}, 3, 5)


def test_a_task_of_no_width_waits_for_no_machine():
    tasks = [Task([9], running=Slot(0, 0, 9)), Task([0], width=0, not_before=2)]
    assert plan(Problem(tasks, apart(1))).slots[1].start == 2


def test_a_group_runs_no_more_at_once_than_its_limit():
    assert plan(Problem([Task([1] * 6, group=7)] * 6, apart(6), {7: 2})).makespan == 3


def test_a_cycle_is_named_without_the_tasks_that_only_lead_to_it_or_from_it():
    needs = [[3], [], [1, 4], [2], [3]]
    with pytest.raises(CycleError) as raised:
        plan(Problem([Task([1], [Need(each) for each in some]) for some in needs], apart(1)))
    assert raised.value.tasks == [3, 4, 2]


@pytest.mark.parametrize("task", [Task([math.inf] * 2), Task([1, 1], width=2), Task([1, 1], group=0)])
def test_a_task_that_can_run_nowhere_is_named(task):
    with pytest.raises(UnplaceableError) as raised:
        plan(Problem([Task([1, 1]), task], apart(2), {0: 0}))
    assert raised.value.task == 1


def test_any_problem_gets_a_valid_schedule_between_the_bound_and_heft():
    for seed in range(300):
        problem = tangled(random.Random(seed))
        schedule, plain = plan(problem, effort=5_000), heft(problem)
        assert faults(problem, schedule) == faults(problem, plain) == [], seed
        assert lower_bound(problem) - 1e-9 <= schedule.makespan <= plain.makespan, seed
        path = [schedule.slots[task] for task in critical_path(problem, schedule)]
        assert all(before.end <= after.start for before, after in pairwise(path)), seed
        assert [slot.end for slot in path[-1:]] == [schedule.makespan][: len(problem.tasks)], seed


def test_random_graphs_are_planned_seven_percent_shorter_than_by_heft():
    ratios = []
    for _, problem in list(random_graphs())[::13]:
        schedule = plan(problem, effort=150_000)
        assert not faults(problem, schedule)
        ratios.append(schedule.makespan / heft(problem).makespan)
    assert max(ratios) <= 1
    assert statistics.mean(ratios) <= 0.93


def test_slices_only_improve_and_end_on_the_same_plan_every_time():
    problem = layered(random.Random(1), 300, 8, 1, 0.5)
    slices = list(plan_in_slices(problem, effort=100_000))
    makespans = [schedule.makespan if schedule else math.inf for schedule in slices]
    assert slices[0] is None
    assert 15 <= len(slices) <= 100_000 / SLICE + 1
    assert makespans == sorted(makespans, reverse=True)
    assert slices[-1] == plan(problem, effort=100_000)


def test_a_plan_that_meets_the_bound_is_not_searched_further():
    assert len(list(plan_in_slices(Problem([Task([1] * 4)] * 8, apart(4))))) == 1


def test_a_huge_problem_tries_a_sample_of_machines_and_still_uses_them_all(monkeypatch):
    problem = Problem([Task([1] * 256)] * 1024, apart(256))
    unsampled = len(list(plan_in_slices(problem, effort=0)))
    monkeypatch.setattr(planner, "PAIRS_TRIED", 1)
    slices = list(plan_in_slices(problem, effort=0))
    assert len(slices) < unsampled / 5
    assert slices[-1].makespan == 4
    monkeypatch.setattr(planner, "_SMALLEST_SAMPLE", 1)
    for seed in range(100):
        problem = tangled(random.Random(seed))
        assert not faults(problem, plan(problem, effort=0)), seed


def test_the_critical_path_follows_both_files_and_machines():
    tasks = [Task([2, math.inf]), Task([3, math.inf]), Task([math.inf, 1], [Need(1, 4)]), Task([math.inf, 1])]
    schedule = Schedule([Slot(0, 0, 2), Slot(0, 2, 5), Slot(1, 9, 10), Slot(1, 0, 1)], 10)
    assert critical_path(Problem(tasks, apart(2)), schedule) == [0, 1, 2]


@pytest.mark.parametrize(
    ("task", "slot", "fault"),
    [
        (Task([1, 1, 1]), Slot(0, 1, 2), "overlap on machine 0"),
        (Task([1, 1, 1]), Slot(1, 0, 3), "does not last what it costs"),
        (Task([1, 1, 1]), Slot(2, 0, 1), "before its machine is free"),
        (Task([1, 1, 1], [Need(0, 1)]), Slot(1, 2, 3), "before it has the files of task 0"),
        (Task([1, 1, 1], not_before=1), Slot(1, 0, 1), "too early"),
        (Task([1, 1, 1], inputs=[Input(1, {0})]), Slot(1, 0, 1), "before its inputs arrive"),
        (Task([1, 1, 1], width=2), Slot(1, 5, 6, (2,)), "2 machines of one site"),
        (Task([1, 1, 1], group=0), Slot(1, 1, 2), "one too many of group 0"),
        (Task([1, 1, 1], running=Slot(1, 0, 1)), Slot(1, 1, 2), "moved while it ran"),
    ],
)
def test_the_checker_finds_each_kind_of_fault(task, slot, fault):
    problem = Problem([Task([2, 2, 2], group=0), task], [Machine(0), Machine(1), Machine(2, free_at=5)], {0: 1})
    (found,) = faults(problem, Schedule([Slot(0, 0, 2), slot], max(2, slot.end)))
    assert fault in found
