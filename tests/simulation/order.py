"""The invariants of a workflow's order, worked out from the accepted results alone.

Every job's result has a `roll` between 0 and 1. A `when` asks for a high one in its step's first need, and an `until`
for a high one or the last iteration.
"""

from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_model.ids import job_id
from idlegrid_model.states import ApplicationState, Outcome, Reason, Verdict

NEEDS_FIRST = "dependants come after their needs"
GETS_OUTPUTS = "a job gets the accepted outputs of what came before it"
BY_RESULTS = "branches and loops go by the accepted results"
FINAL_LAST = "a final step comes last, and knows how the others ended"

_HIGH = 0.5
_LAST_ITERATION = 3


def when(need, is_sweep):
    return f"isUndefined({need}) || " + _is_high(f"{need}.roll", is_sweep)


def until(is_sweep):
    return f"iteration == {_LAST_ITERATION} || " + _is_high("roll", is_sweep)


def _is_high(attribute, is_sweep):
    return f"max({attribute}) > {_HIGH}" if is_sweep else f"{attribute} > {_HIGH}"


class OrderReferee:
    def __init__(self, referee, world):
        self._stored, self._require, self._seen = referee.stored, referee.require, world.seen

    def on_task(self, application, assignment, task):
        name, step = job_id(application.id, task.job), application.step_of(task.job)
        if step.spec.always:
            # A retry takes its assignments back, and they may arrive after that.
            current = application.open_attempts.get((task.job, task.attempt))
            if not (current and current.sequence == assignment.id.sequence and step.is_current(task.job, task.attempt)):
                return
            self._check_final(name, step, assignment.template.values["outcome"])
        if unmet := [each for outer in step.ancestry for each in self._unmet(outer, task.job)]:
            self._require(False, NEEDS_FIRST, f"{name} is assigned before {unmet} succeeded")
            return
        for outer in step.ancestry:
            self._require(self._may_run(outer), BY_RESULTS, f"{name} is assigned, though {outer.spec.when} is false")
        inputs = sorted((file.path, file.sha256) for file in assignment.inputs + task.inputs)
        expected = sorted(self._inputs(step, step.position(task.job)).items())
        self._require(inputs == expected, GETS_OUTPUTS, f"{name} gets {inputs}; accepted were {expected}")

    def on_final_view(self, application):
        for step in application.steps.values():
            name = f"{application.id}:{step.name}"
            if step.verdict is Verdict.BYPASSED:
                self._seen["branch not taken"] += 1
                skipped = [need.verdict is Verdict.BYPASSED for need in ([step.leader] if step.leader else [])]
                skipped.append(step.needs and all(need.verdict is Verdict.BYPASSED for need in step.needs))
                self._require(any(skipped) or not self._may_run(step), BY_RESULTS, f"{name} is skipped")
            if step.spec.until is not None and step.rounds:
                self._seen["repeated loop"] += len(step.rounds) > 1
                *earlier, last = step.rounds
                self._require(not any(map(self._is_enough, earlier)), BY_RESULTS, f"{name} went on too long")
                is_cut_short = step.verdict is Verdict.SUCCEEDED and not self._is_enough(last)
                self._require(not is_cut_short, BY_RESULTS, f"{name} stopped too soon")
            if (fault := step.opening and step.opening.fault) and fault.reason is not Reason.CONDITION_FALSE:
                self._require(False, BY_RESULTS, f"{name} could not go on: {fault.message}")

    def _check_final(self, name, step, outcome):
        self._seen[f"final step after {'success' if outcome == 'succeeded' else 'trouble'}"] += 1
        others = [each for other in step.round.steps.values() if other is not step for each in _with_inner(other)]
        self._require(all(each.jobs.ended for each in others), FINAL_LAST, f"{name} is assigned early")
        went_well = all(map(_went_well, others))
        self._require(went_well == (outcome == "succeeded"), FINAL_LAST, f"{name} is told {outcome}")

    def _unmet(self, step, job):
        for id in set(map(int, step.spec.after)) - self._stored.deleted:
            if self._stored.applications[id].state is not ApplicationState.SUCCEEDED:
                yield id
        if step.leader is not None:
            self._seen["job that follows an item"] += 1
            if step.leader.jobs.phase(step.position(job)) is not Phase.SUCCEEDED:
                yield step.leader.job_name(step.position(job))
        before = [] if step.spec.always else [*step.providers]
        if step.round.number > 1:
            before += step.round.parent.rounds[step.round.number - 2].steps.values()
        yield from (each.name for need in before for each in _with_inner(need) if not _went_well(each))

    def _may_run(self, step):
        rolls = self._rolls([step.needs[0]]) if step.spec.when else []
        return not rolls or max(rolls) > _HIGH

    def _is_enough(self, round):
        return round.number == _LAST_ITERATION or max(self._rolls(_last_steps(round)), default=0) > _HIGH

    def _rolls(self, steps):
        return [result.result["roll"] for step in steps for result in self._results(step, step.numbers)]

    def _results(self, step, jobs):
        results = (self._stored.result(step.application.id, job) for job in jobs)
        return [result for result in results if result and result.outcome is Outcome.SUCCEEDED]

    def _inputs(self, step, position):
        files = self._given(step)
        if step.spec.each_file:
            return dict([sorted(files.items())[position]])
        if step.leader is not None:
            files |= _files(self._results(step.leader, [step.leader.numbers[position]]))
        return files

    def _given(self, step):
        loop = step.round.parent
        around = self._given(loop) | self._made_in(loop.rounds[: step.round.number - 1]) if loop else {}
        return around | self._made_by(step.providers)

    def _made_by(self, steps):
        files = {}
        for step in steps:
            if step.spec.unfolds:
                # An iteration's files count as soon as they are there, for a final step.
                files |= self._made_in(step.rounds)
            else:
                files |= _files(self._results(step, step.numbers))
        return files

    def _made_in(self, rounds):
        return self._made_by(step for round in rounds for step in _last_steps(round))


def _files(results):
    return {file.path: file.sha256 for result in results for file in result.outputs}


def _last_steps(round):
    return [step for step in round.steps.values() if not step.dependants]


def _with_inner(step):
    return step.application.within(step)


def _went_well(step):
    is_bypassed = step.opening and step.opening.fault and step.opening.fault.reason is Reason.CONDITION_FALSE
    return step.jobs.counts[Phase.SKIPPED if is_bypassed else Phase.SUCCEEDED] == len(step.jobs)
