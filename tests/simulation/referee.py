"""The invariants of docs/architecture.md, checked as things happen."""

from collections import Counter, defaultdict

import msgspec

from idlegrid_coordinator.core.state.job_table import UNFINISHED, Phase, Tally
from idlegrid_coordinator.core.state.selection import select
from idlegrid_model.ids import job_id, parse_target, partition_of_application
from idlegrid_model.states import Action, JobState, Outcome, Reason
from tests.simulation.order import OrderReferee
from tests.simulation.progress import ProgressReferee
from tests.simulation.stored import Entry, Stored, attempts_in, likeness

STORED = "acknowledged means stored"
ONE_RESULT = "one accepted result"
SAME_STATE = "the records hold what memory does"
WITHIN_CPUS = "no worker is over its CPUs"
RUNS_ONCE = "faults of servers restart no job"
ENDS = "once faults stop, everything ends"
STAYS_DELETED = "what is deleted stays so"
APART = "only a straggler or a quorum has two attempts at once, on different workers"
AGREED = "a quorum of different machines gave the accepted result"
NO_ERRORS = "no handler fails"

DELETE = "delete"


class ViolationError(AssertionError):
    pass


def _said(result):
    return result.outcome, result.outputs, result.result


class Referee:
    def __init__(self, world):
        self.stored = Stored(world)
        self.progress = ProgressReferee(self, world)
        self.order = OrderReferee(self, world)
        self.last_progress = 0.0
        self._world = world
        self._by_key = {}
        self._asked = defaultdict(set)
        self._starts = Counter()
        self._ends = defaultdict(list)
        self._of_members = set()

    def require(self, holds, invariant, detail):
        if not holds:
            self._world.loop.fail(ViolationError(f"{invariant}: {detail}"))

    # What the database sees.

    def on_log_entry(self, document):
        if "body" not in document:
            return
        entry = msgspec.json.decode(document["body"], type=Entry)
        before = dict(self.stored.applications)
        revived = self.stored.deleted & {each.application for each in (*entry.records, *entry.history)}
        self.require(not revived, STAYS_DELETED, f"{revived} is written to")
        self.stored.apply(entry)
        self.last_progress = self._world.loop.now
        for application, past in attempts_in(entry):
            self._world.seen[f"{past.attempt.outcome} attempt"] += 1
            self._world.seen["outrun attempt"] += past.attempt.reason is Reason.OUTRUN
            if past.accepted:
                self._check_result(before[application], past)
        for id, application in self.stored.applications.items():
            if application is not before.get(id):
                self.progress.on_stored(before.get(id), application)
                self._check_rivals(application)
                key = (application.owner, application.submission.key)
                self.require(self._by_key.setdefault(key, id) == id, STORED, f"one key made two applications: {id}")

    def on_commit(self, partition):
        """For an owner whose entry is the last in its log."""
        for id, stored in self.stored.likenesses.items():
            if id in partition.applications:
                for part, value in likeness(partition.applications[id]).items():
                    if value != stored[part]:
                        self.require(False, SAME_STATE, f"{id}, {part}: {value} in memory, {stored[part]} stored")
            elif partition_of_application(id) == partition.number:
                self.require(not self.stored.applications[id].is_live, SAME_STATE, f"{id} is not in memory")
        for id in partition.applications:
            self.require(id in self.stored.applications, SAME_STATE, f"{id} is only in memory")

    def _check_rivals(self, application):
        for (job, _), assignment in application.open_attempts.items():
            live = assignment.step.live_attempts(job)
            workers = [application.open_attempts[job, attempt].to.worker for attempt in live]
            is_allowed = (
                len(workers) == len(set(workers)) <= assignment.step.spec.quorum_size + assignment.step.spec.speculate
            )
            self.require(is_allowed, APART, f"{job_id(application.id, job)} is wanted on {workers}")

    def _check_result(self, before, past):
        """`before` is the application as it was stored ahead of the entry that accepts the attempt."""
        attempt, name = past.attempt, f"{job_id(before.id, past.job)} attempt {past.attempt.number}"
        really = (attempt.worker, attempt.number, _said(attempt)) in self._ends[before.id, past.job]
        self.require(really, ONE_RESULT, f"{name} did not end as {attempt.outcome} on {attempt.worker}")
        step = before.step_of(past.job)
        retired = step.jobs.tally(step.position(past.job), Tally.RETIRED)
        if step.spec.quorum_size > 1:
            self._check_quorum(name, step.spec.quorum_size, attempt, retired, self._ends[before.id, past.job])
            self._world.seen["outvoted attempt"] += len(past.poll) - step.spec.quorum_size
        self.require(attempt.number > retired, ONE_RESULT, f"{name} is of a generation that a retry has ended")
        accepted = [each.attempt for each in self.stored.history[before.id, past.job] if each.accepted]
        for earlier in accepted[:-1]:
            superseded = (earlier.outcome is Outcome.FAILED or step.spec.always) and earlier.number <= retired
            self.require(superseded, ONE_RESULT, f"{name} is accepted as well as attempt {earlier.number}")

    def _check_quorum(self, name, quorum, attempt, retired, ends):
        agreeing = {worker for worker, number, said in ends if number > retired and said == _said(attempt)}
        self.require(len(agreeing) >= quorum, AGREED, f"{name} is accepted on the word of {agreeing}")

    # What users see.

    def on_asking(self, application, action):
        self._world.seen[str(action)] += 1
        self._asked[application].add(action)

    def was_asked(self, application, action):
        return action in self._asked[application]

    def on_submit_acknowledged(self, request, status):
        stored = self._by_key.get((request.caller.user, request.key))
        self.require(stored == int(status.id), STORED, f"a submit was answered with {status.id}; stored is {stored}")

    def on_deletion_acknowledged(self, target):
        if application := self.stored.applications.get(target.application):
            jobs = [job for step, span in select(application, target) for job in step.numbers[span.start : span.stop]]
            stored = not target.is_application and all(map(application.is_deleted, jobs))
            self.require(stored, STORED, f"the deletion of {target} is not")

    def on_action_acknowledged(self, result):
        if application := self.stored.applications.get(int(result.id)):
            stored = application.revision >= result.revision + bool(result.changed)
            self.require(stored, STORED, f"an action on {result.id} is not")

    def on_final_view(self, id, jobs):
        """`jobs` is None if the grid knows no such application."""
        application = self.stored.applications.get(id)
        self.require(application or jobs is None, STAYS_DELETED, f"{id} is listed")
        self.require(jobs is not None or DELETE in self._asked[id], STORED, f"{id} is gone")
        if application is None or jobs is None:
            return
        self.require(len(jobs) == sum(application.counts), SAME_STATE, f"{id} lists {len(jobs)} jobs")
        self.order.on_final_view(application)
        for job in jobs:
            self._world.seen[f"{job.state} job"] += 1
            self.require(job.state.ended, ENDS, f"{job.id} is {job.state}")
            went_well = job.state is JobState.SUCCEEDED or job.reason is Reason.CONDITION_FALSE
            self.require(went_well or not self._world.gentle, ENDS, f"{job.id} is {job.state}")
            if job.state is JobState.CANCELLED:
                self.require({Action.CANCEL, DELETE} & self._asked[id], ENDS, f"nobody cancelled {job.id}")
            number = parse_target(job.id).job
            if number is not None and application.is_deleted(number):
                self.require(not job.attempts, STAYS_DELETED, f"{job.id} shows attempts")
            elif job.state is JobState.SUCCEEDED:
                result = self.stored.result(id, number)
                shown = result and result.outcome is Outcome.SUCCEEDED and job.deciding_attempt == result
                self.require(shown, ONE_RESULT, f"{job.id} shows {job.deciding_attempt}; accepted was {result}")

    # What workers see.

    def on_assignment(self, assignment):
        application = self.stored.applications.get(assignment.application)
        stored = application or assignment.application in self.stored.deleted
        self.require(stored, STORED, f"{assignment.application} is assigned before it is stored")
        if application:
            for task in assignment.tasks:
                self.order.on_task(application, assignment, task)
                self.progress.on_task(assignment, task)

    def on_placed(self, worker):
        machine, given = worker.machine, [each.assignment for each in worker.running]
        cpus = sum(each.template.cpus * (len(each.gang.own_ranks) if each.gang else 1) for each in given)
        self.require(cpus <= machine.cpus, WITHIN_CPUS, f"{machine.name} uses {cpus} of {machine.cpus}")

    def on_start(self, worker, job):
        """For a gang, once all have met."""
        machine, key = worker.machine, job.key
        run = (key.application, key.job, self._world.quorum and machine.name)
        self._starts[run] += 1
        if self._starts[run] > 1:
            self._world.seen["second run"] += 1
            self.require(not self._world.gentle, RUNS_ONCE, f"{job_id(key.application, key.job)} starts again")

    def on_end(self, worker, job, ended):
        key, gang = job.key, job.assignment.gang
        if gang and gang.own:
            self._of_members.add((worker.machine.name, key))
            return
        if gang and ended.outcome is Outcome.EVICTED:
            # It cannot be suspended, so the owner's return does restart it.
            self._starts.pop((key.application, key.job, False), None)
        self._ends[key.application, key.job].append((worker.machine.name, key.attempt, _said(ended)))

    def on_result_acknowledged(self, worker, key, ended):
        """The worker now forgets it. A success may go unrecorded only if its job had no more use for it."""
        if (application := self.stored.applications.get(key.application)) is None:
            return
        name = f"{job_id(key.application, key.job)} attempt {key.attempt}"
        still_open = application.open_attempts.get((key.job, key.attempt))
        if (worker, key) in self._of_members:
            is_same = still_open and still_open.sequence == key.assignment.sequence
            parts = [part.to.worker for part in still_open.span.parts.values()] if is_same else []
            self.require(worker not in parts, STORED, f"the part of {worker} in {name} is open")
            return
        self.require(not still_open or still_open.sequence != key.assignment.sequence, STORED, f"{name} is open")
        decides = ended.outcome is Outcome.SUCCEEDED and not self._world.quorum
        if decides and Action.RETRY not in self._asked[key.application]:
            step = application.step_of(key.job)
            phase = step.jobs.phase(step.position(key.job))
            self.require(phase not in UNFINISHED, STORED, f"{name} succeeded, and the job is {Phase(phase).name}")

    def unfinished(self):
        """What keeps the grid from being at rest."""
        live = [
            f"{id} {application.counts.by_state()}, open attempts {list(application.open_attempts)}"
            for id, application in self.stored.applications.items()
            if application.is_live
        ]
        holdings = [(machine.name, machine.worker.state.outbox.holdings()) for machine in self._world.machines]
        return live + [f"{name} holds {held}" for name, held in holdings if held]
