"""One partition's real decisions, driven by hand: no broker, no database and no clock."""

import hashlib
import itertools
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import msgspec

from idlegrid_coordinator.core import reactor
from idlegrid_coordinator.core.htcondor import readings
from idlegrid_coordinator.core.state.changes import DELETED
from idlegrid_coordinator.core.state.history import COMMON_PAGE, decode_attempts, decode_notes
from idlegrid_coordinator.core.state.job_table import ON_WORKER, PHASES, RUNNABLE, UNFINISHED, Phase
from idlegrid_coordinator.core.state.partition import Moment
from idlegrid_coordinator.core.state.submission import Receipt
from idlegrid_coordinator.core.stored import loading
from idlegrid_coordinator.core.views import job_events, job_views
from idlegrid_coordinator.core.workflows.findings import Lookup
from idlegrid_coordinator.errands.reading import GridFolder
from idlegrid_coordinator.errands.recall import recall
from idlegrid_model.checks import check_workflow
from idlegrid_model.files import File
from idlegrid_model.ids import Target, parse_target, partition_of_user
from idlegrid_model.messages import (
    Announcement,
    Demand,
    Orders,
    Proposal,
    Proposals,
    Reports,
    SocketsClosed,
    Whereabouts,
    WorkerReport,
)
from idlegrid_model.protocol import Assignment, Ended, Holding, Inventory, Progress, Report, Started
from idlegrid_model.requests import Act, Delete, ListJobs, Submit
from idlegrid_model.routes import Grace
from idlegrid_model.spec import Workflow
from idlegrid_model.states import Action, Outcome, Reason
from idlegrid_model.tokens import Caller, Role

USER = Caller("researcher", Role.USER)
PLATFORM = "linux-x86_64"
START = datetime(2030, 1, 1, tzinfo=UTC)


def file(path, content=None):
    data = (path if content is None else content).encode()
    return File(path, hashlib.sha256(data).hexdigest(), len(data))


def worker(name, connection=1, gateway="g1", session=None):
    return Whereabouts(session or f"session-{name}", connection, gateway, name)


def workflow(**steps):
    """Steps run `true` unless they say otherwise. One that is a workflow takes another of these."""
    steps = {
        name: {"run": None if {"shell", "workflow"} & step.keys() else ["true"], **step} for name, step in steps.items()
    }
    return msgspec.convert(msgspec.to_builtins({"steps": steps}), Workflow)


def _succeeds_once(step):
    """A step that always runs does so again after a retry, and a node's jobs do in each of its tries."""
    return not (step.spec.always or step.node or step.round.node)


def _placeable(step):
    """With a quorum it is worked out from scratch, to check what the step keeps up to date."""
    if step.polls is None:
        return step.jobs.counts[Phase.QUEUED]
    lacking = 0
    for position in step.jobs.positions(step.jobs.everything, RUNNABLE):
        job, votes = step.numbers[position], step.polls.votes(position)
        voters = [vote.worker for vote in votes]
        busy = [step.application.open_attempts[job, each].to.worker for each in step.live_attempts(job)]
        assert len(set(voters)) == len(voters) and len(set(busy)) == len(busy), "a machine counts twice"
        agreeing = max(Counter(vote.answer for vote in votes).values(), default=0)
        lacking += agreeing + len({*busy} - {*voters}) < step.spec.quorum_size
    return lacking


A, B = worker("a"), worker("b")


class Sim:
    def __init__(self, trusted=()):
        self.trusted = trusted
        self.number = partition_of_user(USER.user)
        self.time = 0.0
        self.records = {}
        self.history = defaultdict(list)
        self.notes = defaultdict(list)
        self.chunks = []
        self.pinned = []
        self.pin_answers = iter(())
        """The missing and the unsure hashes of the next rounds of pins for reused results."""

        self.sent = []
        self.demand = Demand(self.number, (0, 0), [])
        """All that the scheduler has been told is queued."""

        self.looks_up = True
        self.contents = {}
        """What the warehouses have, by hash."""

        self.users = {}
        self._is_reading = False
        self._counter = itertools.count(1)
        self.restart()
        self.wait(100)

    def restart(self):
        """Throws memory away, and loads what was committed."""
        live = {record.application for record in self.records.values() if record.live}
        wanted = [r for r in self.records.values() if r.live or (r.application and r.application in live)]
        self.partition = reactor.load(self.number, next(self._counter), self._now(), wanted, self.trusted)
        ended = [r for r in self.records.values() if r.application and r.application not in live]
        loading.restore(self.partition, ended)
        self._commit()

    def wait(self, seconds, gateway="g1"):
        """Time passes, and unless told otherwise a gateway has been up all along."""
        self.time += seconds
        if gateway:
            self.send(Announcement(gateway, self.time, []))

    def send(self, message):
        self.partition.now = self._now()
        for key, record in self.records.items():
            if key.startswith("receipt/"):
                self.partition.receipts[key] = msgspec.json.decode(record.body, type=Receipt)
        try:
            return reactor.handle(self.partition, msgspec.json.decode(msgspec.json.encode(message), type=type(message)))
        finally:
            self._commit()

    def take(self, kind):
        """The messages and orders of this kind that were sent since they were last taken."""
        taken = [item for _, item in self.sent if isinstance(item, kind)]
        self.sent = [each for each in self.sent if not isinstance(each[1], kind)]
        return taken

    # What users do.

    def submit(self, key=None, modules=None, **steps):
        return self.submit_workflow(workflow(**steps), key, modules)

    def submit_workflow(self, spec, key=None, modules=None):
        check_workflow(spec)
        request = Submit(USER, key or str(next(self._counter)), file(repr(spec)).sha256, spec, modules or {})
        return int(self.send(request).id)

    def upload(self, path, text):
        uploaded = file(path, text)
        self.contents[uploaded.sha256] = text.encode()
        return uploaded

    def act(self, action, target, overrides=None):
        return self.send(Act(USER, parse_target(str(target)), Action(action), overrides)).changed

    def delete(self, target, caller=USER):
        return self.send(Delete(caller, parse_target(str(target)))).jobs

    def events(self, job):
        target = parse_target(job)
        draft = job_events.draft(self.partition.applications[target.application], target)
        return job_events.complete(draft, self.history[target.application], self.notes[target.application])

    def status(self, application):
        return self.partition.applications[application].status()

    def page(self, application, first=None, limit=1000, **filters):
        request = ListJobs(USER, parse_target(first) if first else Target(application), limit, **filters)
        draft = job_views.draft_page(self.partition.applications[application], request)
        return job_views.complete(draft, self.history[application])

    def jobs(self, application):
        return self.page(application).jobs

    def states(self, application):
        return [job.state for job in self.jobs(application)]

    def outcomes(self, application, job=0):
        return [attempt.outcome for attempt in self.jobs(application)[job].attempts]

    # What the scheduler and workers do.

    def assign(self, to=A, slots=1, spare_seconds=0.0, count=None, **terms):
        """Proposes the most urgent demand to a worker, and returns the assignments."""
        shape = max(self.demand.backlogs, key=lambda backlog: backlog.shape.priority).shape
        proposal = Proposal(
            str(next(self._counter)), shape, to, PLATFORM, slots, spare_seconds, count or slots, **terms
        )
        self.take(Assignment)
        self.send(Proposals([proposal]))
        return self.take(Assignment)

    def run(self, on=A):
        """Assigns one job, and has it start."""
        (assignment,) = self.assign(on)
        self.report(assignment, on, started=[Started(task.job, task.attempt, 0) for task in assignment.tasks])
        return assignment

    def end(self, assignment, outcome="succeeded", on=A, tasks=None, **result):
        if outcome == "failed":
            result = {"exit_code": 3, "reason": Reason.EXIT_CODE, "message": "exit status 3", **result}
        ended = [
            Ended(job=task.job, attempt=task.attempt, ago=0, outcome=Outcome(outcome), **result)
            for task in tasks or assignment.tasks
        ]
        self.report(assignment, on, ended=ended)

    def finish(self, outcome="succeeded", **result):
        assignment = self.run()
        self.end(assignment, outcome, **result)
        return assignment

    def report(self, assignment, on=A, **news):
        progress = Progress(assignment=assignment.id, application=assignment.application, **news)
        report = Report(number=next(self._counter), partition=self.number, progress=[progress])
        self.send(Reports([WorkerReport(on, self._now().wall, report)]))

    def announce(self, at, *held, seen=None):
        holdings = [Holding(each.id, each.application, [(t.job, t.attempt) for t in each.tasks]) for each in held]
        seen = max((each.id.sequence for each in held), default=0) if seen is None else seen
        inventory = Inventory(version=next(self._counter), holdings=holdings, seen={self.number: seen})
        self.send(Announcement(at.gateway, self.time, [(at, inventory)]))

    def lose(self, at=A):
        self.send(SocketsClosed(Grace.SHORT, [at]))

    def look_up(self):
        """What the shell would answer to the latest lookup."""
        lookup = Lookup(self.partition.lookups.pop())
        lookup.add(self.history[lookup.application.id])
        return lookup.found()

    def recall(self):
        """What the shell would answer to the oldest search. Nothing here waits, so it needs no event loop."""
        steps = recall(self, self, self.partition.searches.new.pop(0))
        try:
            while True:
                steps.send(None)
        except StopIteration as end:
            return end.value

    def read(self):
        """What the shell would answer to the oldest request for nodes' descriptions."""
        request = self.partition.readings.new.pop(0)
        folder = GridFolder(request.application, lambda wanted: self.contents[wanted.sha256])
        read = readings.Read(request.id, request.application.id)
        for question in request.questions:
            read.add(question.step, readings.read(question, folder))
        return read

    # What a search asks of the journal and the warehouses. Erasures reach the history late, so here they never do.

    async def read_labelled(self, wanted):
        for chunk in reversed(self.chunks):
            if not wanted.isdisjoint(chunk.labels):
                yield chunk

    async def read_records(self, keys):
        return [self.records[key] for key in keys if key in self.records]

    async def try_all(self, claims):
        self.pinned += claims
        return next(self.pin_answers, (set(), set()))

    def _now(self):
        return Moment(self.time, START + timedelta(seconds=self.time))

    def _commit(self):
        changes = reactor.take_changes(self.partition)
        for record in changes.records:
            self.records[record.key] = record
            if record.body == DELETED:
                del self.records[record.key]
        self.chunks += changes.history
        for chunk in changes.history:
            if COMMON_PAGE < chunk.page < 0:
                self.notes[chunk.application] += decode_notes(chunk.body)
            elif chunk.page >= 0:
                self.history[chunk.application] += decode_attempts(chunk.body)
        for erasure in changes.erasures:
            if erasure.jobs is None:
                self.records = {key: r for key, r in self.records.items() if r.application != erasure.application}
        for route, message in changes.hints + changes.outgoing:
            self.sent += message.orders if isinstance(message, Orders) else [(route, message)]
            if isinstance(message, Demand):
                self._hear(message)
        while self.partition.lookups and self.looks_up:
            self.send(self.look_up())
        while self.partition.searches.new and self.looks_up:
            self.send(self.recall())
        self._read_all()
        self._check_invariants()

    def _read_all(self):
        """In a loop: a long chain of them would nest as many calls."""
        if self.looks_up and not self._is_reading:
            self._is_reading = True
            while self.partition.readings.new:
                self.send(self.read())
            self._is_reading = False

    def _hear(self, demand):
        known = {each.shape: each for each in (*(() if demand.whole else self.demand.backlogs), *demand.backlogs)}
        backlogs = sorted((each for each in known.values() if each.count), key=lambda each: -each.shape.priority)
        self.demand = msgspec.structs.replace(demand, backlogs=backlogs)
        self.users |= {each.user: each for each in demand.users}

    def _check_invariants(self):
        queued = 0
        for application in self.partition.applications.values():
            steps = application.steps.values()
            assert application.counts == [sum(step.jobs.counts[phase] for step in steps) for phase in PHASES]
            queued += sum(min(_placeable(step), step.room) for step in steps)
            for step in steps:
                for position in step.jobs.positions(step.jobs.everything, ON_WORKER):
                    assert step.live_attempts(step.numbers[position]), "a job is on no worker"
            for (job, attempt), assignment in application.open_attempts.items():
                assert assignment.attempts[job] == attempt
                assert self.partition.sessions[assignment.to.session].assignments[assignment.sequence] is assignment
            successes = [p.job for p in self.history[application.id] if p.accepted and p.attempt.outcome == "succeeded"]
            once = [job for job in successes if _succeeds_once(application.step_of(job))]
            succeeded = sum(step.jobs.counts[Phase.SUCCEEDED] for step in steps if _succeeds_once(step))
            assert len(once) == len(set(once)) == succeeded
            assert (application.state == "active") == (application.counts.among(UNFINISHED) > 0)
        on_workers = sum(len(application.open_attempts) for application in self.partition.applications.values())
        assert self.partition.usage.attempts.total() == on_workers
        self._check_spans()
        if queued:
            assert self.users[USER.user].jobs == on_workers
        if len(self.demand.backlogs) < 32:
            assert queued == sum(backlog.count for backlog in self.demand.backlogs if not backlog.shape.spare)

    def _check_spans(self):
        for session in self.partition.sessions.values():
            for part in (each for each in session.assignments.values() if each.span):
                ((job, attempt),) = part.attempts.items()
                assert part.span.parts[part.member] is part and part.to.worker == part.seats[part.member].to.worker
                assert part.step.application.open_attempts[job, attempt] is part.span.parts[0], "a part has no leader"
                for other in part.span.parts.values():
                    assert self.partition.sessions[other.to.session].assignments[other.sequence] is other
