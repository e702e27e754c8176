"""A bridge's real state between a small home and a small host, over links that lose, repeat and delay."""

import random
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

import msgspec

from idlegrid_model import visits
from idlegrid_model.bridges import Room
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.files import File, Stream
from idlegrid_model.ids import AssignmentId
from idlegrid_model.protocol import (
    Acknowledgement,
    Assignment,
    Capacity,
    Ended,
    FromWorker,
    Inventory,
    Overflow,
    Progress,
    Report,
    Standing,
    Started,
    Stop,
    Task,
    Wanted,
    Welcome,
)
from idlegrid_model.shapes import Guest, Shape
from idlegrid_model.states import Obstacle, Outcome
from idlegrid_model.template import Template
from idlegrid_worker.bridge.lanes import Ask
from idlegrid_worker.bridge.state import State
from idlegrid_worker.bridge.visit import Abandon, Collect, Follow, Order, Poll, Recount, Save, Send

SHAPE = Shape("ada", guest=Guest("ada", flocked=True))
APPLICATION = 17


def assignment(sequence, jobs, attempt=1, **fields):
    tasks = [Task(job, attempt[job] if isinstance(attempt, dict) else attempt, job) for job in jobs]
    fields = {"shape": SHAPE, "template": Template(step="main")} | fields
    return Assignment(id=AssignmentId(1, sequence), application=APPLICATION, owner="ada", tasks=tasks, **fields)


def ended(job, attempt=1, outcome=Outcome.SUCCEEDED, **fields):
    return Ended(
        job=job, attempt=attempt, **{"ago": 0, "stdout": Stream(), "stderr": Stream()} | fields, outcome=outcome
    )


def copied(value, kind=None):
    return msgspec.json.decode(msgspec.json.encode(value), type=kind or type(value))


class Home:
    """As a partition does, it believes a worker only of the attempts that it gave it."""

    def __init__(self, jobs, send):
        self.queued, self.results, self.cancelled = set(range(jobs)), {}, set()
        self.open = {}
        """By job: the sequence, the attempt, the session, and whether it was sent to that session."""

        self.absent, self.attempts, self.sequence, self._send = {}, defaultdict(int), 0, send

    def tick(self):
        self._send(Overflow(wanted=[Wanted(7, SHAPE, len(self.queued), 0.3)] if self.queued else []))

    def cancel(self, job):
        if job not in self.results:
            self.cancelled.add(job)
            self.queued.discard(job)

    def lose_session(self, session):
        for job in [job for job, each in self.open.items() if each[2] == session]:
            self._write_off(job)

    def on_frame(self, frame, session):
        {Capacity: self._on_capacity, Inventory: self._on_inventory, Report: self._on_report}[type(frame)](
            frame, session
        )

    def _on_capacity(self, capacity, session):
        unseen = sum(
            each[3] and each[2] == session and each[0] > capacity.seen.get(1, 0) for each in self.open.values()
        )
        if jobs := sorted(self.queued)[: max(0, sum(room.count for room in capacity.rooms) - unseen)]:
            self.sequence += 1
            for job in jobs:
                self.queued.remove(job)
                self.attempts[job] += 1
                self.open[job] = self.sequence, self.attempts[job], session, True
            self._send(assignment(self.sequence, jobs, self.attempts))

    def _on_inventory(self, inventory, session):
        held = {
            (job, each.assignment.sequence, attempt) for each in inventory.holdings for job, attempt in each.attempts
        }
        for job, sequence, attempt in sorted(held):
            is_open = self.open.get(job, ())[:2] == (sequence, attempt)
            if job in self.queued and self.absent.get(job) == (sequence, attempt) and attempt == self.attempts[job]:
                self.queued.remove(job)
                is_open, self.open[job] = True, (sequence, attempt, None, False)
            if is_open and self.open[job][2] != session:
                self.open[job] = sequence, attempt, session, False
            if not is_open or job in self.cancelled or job in self.results:
                self._send(Stop(assignment=AssignmentId(1, sequence), jobs=[job]))
        unseen = defaultdict(list)
        for job, (sequence, attempt, of, was_sent) in list(self.open.items()):
            if of == session and was_sent and sequence > inventory.seen.get(1, 0):
                unseen[sequence].append(job)
            elif of == session and (job, sequence, attempt) not in held:
                self._write_off(job)
        for sequence, jobs in sorted(unseen.items()):
            self._send(assignment(sequence, jobs, self.attempts))

    def _on_report(self, report, session):
        for progress in report.progress:
            sequence = progress.assignment.sequence
            for end in progress.ended:
                is_open = self.open.get(end.job, ())[:2] == (sequence, end.attempt)
                is_own = is_open or self.absent.get(end.job) == (sequence, end.attempt)
                if is_own and end.outcome is Outcome.SUCCEEDED and end.job not in self.cancelled:
                    self.results.setdefault(end.job, end)
                    self.queued.discard(end.job)
                if is_open:
                    self._close(end.job)
            for job in progress.returned:
                if job in self.open and (self.open[job][0], self.open[job][2]) == (sequence, session):
                    self._close(job)
        self._send(Acknowledgement(report=report.number))

    def _write_off(self, job):
        self.absent[job] = self.open[job][:2]
        self._close(job)

    def _close(self, job):
        del self.open[job]
        if job not in self.results and job not in self.cancelled:
            self.queued.add(job)


@dataclass
class Stay:
    attempt: int
    changed: int
    started: Started | None = None
    ended: Ended | None = None
    is_returned: bool = False

    @property
    def is_queued(self):
        return not (self.started or self.ended or self.is_returned)


@dataclass
class Host:
    chance: random.Random
    slots: int = 3
    visits: dict = field(default_factory=dict)
    epoch: int = 0
    clock: int = 0
    made: list = field(default_factory=list)

    def stays(self):
        return [(job, stay) for _, stays in self.visits.values() for job, stay in stays.items()]

    @property
    def free(self):
        return self.slots - sum(bool(stay.started and not stay.ended) for _, stay in self.stays())

    def work(self):
        for job, stay in self.stays():
            roll = self.chance.random()
            if stay.is_queued and self.free > 0 and roll < 0.5:
                self._change(stay, started=Started(job, stay.attempt, 0))
            elif stay.started and not stay.ended and roll < 0.2:
                outputs = [File("out", self.chance.randbytes(32).hex(), 1)] * (roll < 0.1)
                outcome = Outcome.EVICTED if roll < 0.02 else Outcome.SUCCEEDED
                self._change(stay, ended=ended(job, stay.attempt, outcome, outputs=outputs, seconds=self.clock))
                self.made.append((job, stay.ended.seconds, outputs))
            elif stay.started and not stay.ended and roll < 0.3:
                saved = Checkpoint(stay.attempt, self.clock, [File("state", self.chance.randbytes(32).hex(), 1)])
                self._change(stay, started=Started(job, stay.attempt, 0, Standing(self.clock, checkpoint=saved)))

    def post(self, posted):
        self.clock += 1
        self.visits.setdefault(posted.id, (posted, {task.job: Stay(task.attempt, self.clock) for task in posted.tasks}))

    def order(self, order):
        for stops, (id, jobs) in [*((False, each) for each in order.withdraw), *((True, each) for each in order.stop)]:
            for job in jobs if id in self.visits else ():
                if (stay := self.visits[id][1].get(job)) and stay.is_queued:
                    self._change(stay, is_returned=True)
                elif stay and stops and stay.started and not stay.ended:
                    self._change(stay, ended=ended(job, stay.attempt, Outcome.CANCELLED))
        for id in order.delete:
            self.visits.pop(id, None)

    def forget_one(self):
        if self.visits:
            del self.visits[self.chance.choice(list(self.visits))]
            self.epoch += 1

    def rooms(self, ask):
        free = max(0, self.free - sum(stay.is_queued for _, stay in self.stays()))
        return [
            Room(key, min(free, count), self.slots, "", None if free else Obstacle.BUSY) for key, _, count in ask.shapes
        ]

    def listing(self):
        return [visits.Visit("1", posted) for posted, _ in self.visits.values()]

    def news(self, cursor):
        epoch, since = map(int, (cursor or "-1 0").split())
        news = visits.News(
            cursor=f"{self.epoch} {self.clock}", present=None if epoch == self.epoch else list(self.visits)
        )
        for id, (_, stays) in self.visits.items():
            changed = {job: stay for job, stay in stays.items() if epoch != self.epoch or stay.changed > since}
            progress = Progress(assignment=id, application=APPLICATION)
            progress.started = [stay.started for stay in changed.values() if stay.started and not stay.ended]
            progress.ended = [stay.ended for stay in changed.values() if stay.ended]
            progress.returned = [job for job, stay in changed.items() if stay.is_returned]
            if progress.jobs():
                news.visits.append(visits.VisitNews(progress))
        return copied(news)

    def _change(self, stay, **fields):
        self.clock += 1
        vars(stay).update(fields, changed=self.clock)


@dataclass(eq=False)
class Request:
    """It may take effect several times before its answer comes, or after nobody waits for that any more."""

    subject: object
    act: object
    answer: object
    outcome: list = field(default_factory=list)


class World:
    def __init__(self, seed, jobs, kind="flock"):
        self.chance, self.kind, self.now, self.rough = random.Random(seed), kind, 0.0, 0.0
        self.home, self.host = Home(jobs, self._to_bridge), Host(self.chance)
        self.session, self.is_cut, self.requests, self.files_at_home = 0, False, [], set()
        self.concluded, self.versions, self.dead_sessions = {}, {}, []
        self.restart()

    def restart(self):
        self.dead_sessions.append(self.session)
        self.session += 1
        self.state = State(self.kind, first_version=self.session * 10**6)
        self._abandon(lambda _: True)
        self.concluded.clear()
        self.hang_up()

    def hang_up(self):
        self.is_connected, self.down, self.up = False, [], []
        self.state.on_disconnect()

    def step(self):
        chance, state = self.chance, self.state
        self.now += chance.choice((0.05, 0.2, 1.0, 3.0))
        if not self.is_connected and chance.random() > 3 * self.rough:
            self.is_connected = True
            self.up += state.greeting(self.now)
            state.on_frame(Welcome(), self.now)
        if self.dead_sessions and chance.random() < 0.2:
            self.home.lose_session(self.dead_sessions.pop(0))
        self.home.tick()
        self.host.work()
        for frame in self._arriving(self.down):
            state.on_frame(frame, self.now)
        for request in chance.sample(self.requests, len(self.requests)):
            self._advance(request)
        for errand in state.errands(self.now):
            self._begin(errand)
        for frame in state.frames(self.now):
            self.up.append(self._checked(copied(frame, FromWorker)))
        assert state.next_deadline(self.now) > self.now, "the bridge would spin"
        for frame in self._arriving(self.up):
            self.home.on_frame(frame, self.session)
        self._check_counts()

    def _to_bridge(self, frame):
        if self.is_connected:
            self.down.append(frame)

    def _arriving(self, frames):
        count = self.chance.randint(0, len(frames)) if self.chance.random() < 3 * self.rough else len(frames)
        taken, frames[:count] = frames[:count], []
        return [each for each in taken for _ in range(self.chance.choices((0, 1, 2), (self.rough, 1, self.rough))[0])]

    def _begin(self, errand):
        state, traffic, host = self.state, self.state.traffic, self.host
        match errand:
            case Send(visit) if self.chance.random() < self.rough / 2:
                self._ask(visit, lambda: None, lambda _: traffic.on_refused(visit, "no", self.now))
            case Send(visit):
                self._ask(visit, partial(host.post, visit.assignment), lambda _: traffic.on_arrived(visit, self.now))
            case Save(job, saved):
                bring = partial(self.files_at_home.update, saved.files)
                self._ask(job, bring, lambda _: traffic.on_saved(job, saved, True, self.now))
            case Collect(visit, ends):
                for job, end in ends:
                    bring = partial(self.files_at_home.update, end.outputs)
                    self._ask(visit, bring, lambda _, job=job, end=end: traffic.on_collected(job, end, self.now))
            case Abandon(subject):
                self._abandon(lambda request: request.subject is subject)
            case Order():
                self._ask(None, partial(host.order, errand), lambda _: state.on_ordered())
            case Ask():
                self._ask(None, partial(host.rooms, errand), lambda rooms: state.lanes.on_rooms(rooms, self.now))
            case Poll(cursor):
                self._ask("watch", partial(host.news, cursor), lambda news: state.on_news(news, self.now))
            case Recount():
                self._ask("watch", host.listing, lambda found: state.on_counted(found, self.now))
            case _:
                assert isinstance(errand, Follow)

    def _ask(self, subject, act, answer):
        self.requests.append(Request(subject, act, answer))

    def _abandon(self, is_meant):
        for request in filter(is_meant, self.requests):
            request.subject = request.answer = None

    def _advance(self, request):
        roll = self.chance.random()
        if request.answer is None and self.chance.random() < 0.9:
            return
        if self.is_cut or roll < self.rough:
            request.outcome.clear()
            if request.subject == "watch":
                self.state.on_trouble("unreachable", "no answer", self.now)
            if request.subject == "watch" or request.answer is None:
                self.requests.remove(request)
        elif not request.outcome and roll < 0.8:
            request.outcome.append(request.act())
        elif request.outcome and roll < 0.8:
            self.requests.remove(request)
            if request.answer is not None:
                request.answer(*request.outcome)

    def _checked(self, frame):
        for progress in frame.progress if isinstance(frame, Report) else ():
            id = progress.assignment
            for started in progress.started:
                assert (id, started.job) not in self.concluded, "it started after its end"
                if standing := started.standing:
                    assert self.files_at_home.issuperset(standing.checkpoint.files if standing.checkpoint else ())
                    assert standing.version >= self.versions.get((id, started.job), 0)
                    self.versions[id, started.job] = standing.version
            for end in progress.ended:
                assert self.files_at_home.issuperset([*end.outputs, *(end.checkpoint.files if end.checkpoint else ())])
                self._conclude(id, end.job, msgspec.structs.replace(end, ago=0))
            for job in progress.returned:
                self._conclude(id, job, None)
        return frame

    def _conclude(self, id, job, how):
        assert self.concluded.setdefault((id, job), how) == how, "it was reported twice, and differently"

    def _check_counts(self):
        traffic = self.state.traffic
        jobs = traffic.jobs()
        running = [job for job in jobs if job.is_running]
        assert set(traffic.running) == {job for job in running if job.key in traffic.outbox}
        assert traffic.waiting == sum(job.is_waiting for job in jobs)
        lane = self.state.lanes.find(SHAPE, self.now)
        assert (lane.waiting, lane.held) == (traffic.waiting, traffic.waiting + len(running))
        assert lane.unsent == sum(visit.arrived is None for visit in traffic.visits.values())
