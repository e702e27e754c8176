"""What holds a schedule up."""

from idlegrid_planning.problem import Need, Problem, Schedule, Slot


def critical_path(problem: Problem, schedule: Schedule) -> list[int]:
    """The chain of tasks that sets the makespan, first to last.

    Each starts the moment that the one before it lets it: by sending its files, or by freeing a machine or a place in
    its group.
    """
    slots = schedule.slots
    ending: dict[tuple[str, int | None, float], int] = {}
    for index, (task, slot) in enumerate(zip(problem.tasks, slots, strict=True)):
        if slot.start < slot.end:
            ending.update({("machine", machine, slot.end): index for machine in slot.machines[: task.width]})
            if task.group in problem.limits:
                ending["group", task.group, slot.end] = index
    path = []
    last = max(range(len(slots)), key=lambda index: (slots[index].end, slots[index].start), default=None)
    while last is not None:
        path.append(last)
        task, slot = problem.tasks[last], slots[last]
        causes: list[int | None] = [
            need.task for need in task.needs if _arrival(problem, schedule, need, slot) >= slot.start
        ]
        causes += [ending.get(("machine", machine, slot.start)) for machine in slot.machines[: task.width]]
        causes.append(ending.get(("group", task.group, slot.start)))
        last = None if task.running else next((cause for cause in causes if cause is not None), None)
    return path[::-1]


def _arrival(problem: Problem, schedule: Schedule, need: Need, slot: Slot) -> float:
    source = schedule.slots[need.task]
    near = problem.machines[source.machine].site == problem.machines[slot.machine].site
    return source.end if near else source.end + need.transfer
