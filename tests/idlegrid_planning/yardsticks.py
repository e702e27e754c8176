"""What plans are judged by: plain HEFT, a bound that none can beat, and the problem's own rules."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from math import inf, isclose

from idlegrid_planning import Need, Problem, Schedule, Slot
from idlegrid_planning import graph as graphs
from idlegrid_planning.placing import place
from idlegrid_planning.work import Meter


def finish(computation):
    while True:
        try:
            next(computation)
        except StopIteration as stop:
            return stop.value


def upward_ranks(problem: Problem) -> list[float]:
    """For each task, the longest way from its start to the end, at mean costs and with every transfer made."""
    meter = Meter()
    return finish(graphs.upward_ranks(finish(graphs.read(problem, meter)), meter))


def heft(problem: Problem) -> Schedule:
    """In order of upward rank, each task takes the gap in which it ends soonest."""
    meter = Meter()
    graph = finish(graphs.read(problem, meter))
    return finish(place(graph, finish(graphs.upward_ranks(graph, meter)), meter))


def lower_bound(problem: Problem) -> float:
    """No schedule is shorter: the longest chain at its quickest, or all the work spread over all the machines."""
    meter = Meter()
    return finish(graphs.bound(finish(graphs.read(problem, meter)), meter))


def faults(problem: Problem, schedule: Schedule) -> list[str]:
    """Every rule of the problem that the schedule breaks."""
    if len(schedule.slots) != len(problem.tasks):
        return [f"there are {len(schedule.slots)} slots for {len(problem.tasks)} tasks"]
    found = [
        f"task {index} {fault}" for index in range(len(problem.tasks)) for fault in _faults_of(problem, schedule, index)
    ]
    if schedule.makespan != max((slot.end for slot in schedule.slots), default=0.0):
        found.append("the makespan is not the last task's end")
    return [*found, *_overlaps(problem, schedule), *_crowds(problem, schedule)]


def _faults_of(problem: Problem, schedule: Schedule, index: int) -> Iterator[str]:
    task, slot = problem.tasks[index], schedule.slots[index]
    if task.running:
        if slot != task.running:
            yield "was moved while it ran"
        return
    machines = [problem.machines[machine] for machine in slot.machines]
    is_split = not task.spreads and len({machine.site for machine in machines}) > 1
    if len(set(slot.machines)) != max(1, task.width) or is_split:
        yield f"does not have {task.width} machines of one site"
    cost = max(task.costs[machine] for machine in slot.machines)
    if cost == inf or not isclose(slot.start + cost, slot.end):
        yield "does not last what it costs there"
    if slot.start < task.not_before:
        yield "starts too early"
    if any(slot.start < machine.free_at for machine in machines[: task.width]):
        yield "starts before its machine is free"
    if any(slot.start < held.transfer and machines[0].site not in held.sites for held in task.inputs):
        yield "starts before its inputs arrive"
    for need in task.needs:
        if slot.start < arrival(problem, schedule, need, slot):
            yield f"starts before it has the files of task {need.task}"


def _overlaps(problem: Problem, schedule: Schedule) -> Iterator[str]:
    uses = defaultdict(list)
    for index, (task, slot) in enumerate(zip(problem.tasks, schedule.slots, strict=True)):
        for machine in slot.machines[: task.width]:
            uses[machine].append((-inf if task.running else slot.start, slot.end, index))
    for machine, spans in uses.items():
        for (_, end, first), (start, _, second) in pairwise(sorted(spans)):
            if -inf < start < end:
                yield f"tasks {first} and {second} overlap on machine {machine}"


def _crowds(problem: Problem, schedule: Schedule) -> Iterator[str]:
    changes = []
    for index, (task, slot) in enumerate(zip(problem.tasks, schedule.slots, strict=True)):
        if task.group is not None and task.group in problem.limits and slot.start < slot.end:
            changes += [(-inf if task.running else slot.start, 1, task.group, index), (slot.end, -1, task.group, index)]
    counts: dict[int, int] = defaultdict(int)
    for moment, change, group, index in sorted(changes):
        counts[group] += change
        if change > 0 and moment > -inf and counts[group] > problem.limits[group]:
            yield f"task {index} is one too many of group {group}"


def arrival(problem: Problem, schedule: Schedule, need: Need, slot: Slot) -> float:
    source = schedule.slots[need.task]
    is_far = problem.machines[source.machine].site != problem.machines[slot.machine].site
    return source.end + need.transfer * is_far
