"""The worker's decisions, as lists of events."""

import itertools

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.files import Stream
from idlegrid_model.ids import AssignmentId
from idlegrid_model.limits import MAX_INLINE_STREAM_BYTES, MIB
from idlegrid_model.protocol import Assignment, Capacity, Ended, Gauge, Inventory, Report, Stop, Task, Withheld
from idlegrid_model.states import WorkerState as State
from idlegrid_model.template import Template
from idlegrid_model.timing import HEARTBEAT, LOOKAHEAD, RECALL_AFTER, TICK
from idlegrid_worker.decisions.state import MAX_UNACKNOWLEDGED, MAX_UPLOAD_BYTES, WorkerState
from idlegrid_worker.owner.stance import Jobs, Stance

IN_USE = Withheld(State.OWNER, "the keyboard is in use")
STANCES = FREE, WITHHELD, SUSPENDED = Stance(), Stance(IN_USE), Stance(IN_USE, Jobs.SUSPEND)


class Sim:
    """A connected worker whose jobs end when the test says so."""

    def __init__(self, cpus=2, memory=100, devices=(), disk=None):
        self.state = WorkerState(cpus, memory, devices, disk)
        self.now = 0.0
        self.placed = []
        self._sequences = itertools.count(1)
        self.state.greeting(self.now)
        self.state.on_welcome()

    def assign(self, count=1, *, partition=1, sequence=None, attempt=1, expected=None, **step):
        assignment = Assignment(
            id=AssignmentId(partition, sequence or next(self._sequences)),
            application=17,
            owner="ada",
            template=Template(**{"step": "main", **step}),
            tasks=[Task(job, attempt, job) for job in range(count)],
            expected_seconds=expected,
        )
        return self.state.on_assignment(assignment, self.now)

    def end(self, job, seconds=None, **fields):
        self.state.on_exit(job, seconds)
        self.state.on_result(job.key, Ended(job=job.key.job, attempt=job.key.attempt, ago=0, **fields), self.now)

    def settle(self, after=0.0, kind=object):
        self.now += after
        self.state.give_back(self.state.packer.waited_too_long(self.now))
        self.placed += self.state.place(self.now)
        self.state.announce(self.now)
        return [frame for frame in self.state.frames(self.now) if isinstance(frame, kind)]

    def capacity(self, after=0.0):
        [capacity] = self.settle(after, Capacity)
        return capacity

    def news(self, after=0.0):
        return told(self.settle(after, Report))

    def held(self):
        return [job for holding in self.state.outbox.holdings() for job, _ in holding.attempts]


def told(reports):
    return [
        (kind, getattr(item, "job", item))
        for report in reports
        for progress in report.progress
        for kind in ("started", "ended", "returned")
        for item in getattr(progress, kind)
    ]


def test_a_job_that_is_not_tiny_shows_in_the_capacity_once_it_is_announced():
    sim = Sim()
    sim.assign(memory=30)
    sim.settle()
    capacity = sim.capacity(0.02)
    assert (capacity.free_cpus, capacity.free_memory, capacity.running, capacity.seen) == (1, 70, 1, {1: 1})


def test_a_tiny_job_costs_one_report_which_precedes_the_one_capacity_that_it_frees():
    sim = Sim()
    [job] = sim.assign(memory=30)
    assert sim.settle() == []
    sim.end(job)
    report, capacity = sim.settle(0.005)
    assert told([report]) == [("ended", 0)]
    assert (capacity.free_cpus, capacity.free_memory) == (2, 100)
    assert sim.settle(1) == []


def test_a_longer_job_is_announced_with_its_age():
    sim = Sim()
    sim.assign()
    sim.settle()
    assert sim.state.next_deadline(sim.now) == 0.02
    [report] = sim.settle(0.03, Report)
    assert report.progress[0].started[0].ago == 0.03
    assert sim.news(1) == []


def test_a_second_attempt_is_announced_at_once_even_in_a_backlog():
    sim = Sim(cpus=1)
    first, _, _ = sim.assign(3, attempt=2)
    assert sim.news() == [("started", 0)]
    sim.end(first)
    assert sim.news(0.001) == [("started", 1), ("ended", 0)]


def test_jobs_start_in_order_and_a_wide_one_is_not_overtaken():
    sim = Sim()
    [first], [wide], [last] = sim.assign(), sim.assign(cpus=2), sim.assign()
    assert sim.capacity().free_cpus == 0
    sim.end(first)
    sim.settle()
    assert sim.placed == [first, wide]
    sim.end(wide)
    sim.settle()
    assert sim.placed == [first, wide, last]


def test_a_job_that_can_never_fit_is_returned_and_so_is_any_while_draining():
    sim = Sim()
    assert sim.assign(cpus=3) == sim.assign(memory=101) == []
    sim.state.draining = True
    assert sim.assign() == []
    report, capacity = sim.settle()
    assert told([report]) == [("returned", 0)] * 3
    assert (capacity.draining, capacity.free_cpus, capacity.spare_seconds, capacity.seen) == (True, 0, 0, {1: 3})


def test_an_old_assignment_is_ignored_and_one_that_is_not_held_draws_an_urgent_inventory():
    sim = Sim()
    sim.assign(sequence=5)
    sim.settle()
    assert sim.assign(sequence=5) == []
    assert sim.settle() == []
    assert sim.assign(sequence=4) == []
    [inventory] = sim.settle()
    assert inventory.urgent and inventory.seen == {1: 5}
    assert len(sim.assign(partition=2, sequence=1)) == 1


def test_stop_names_only_jobs_that_have_not_ended():
    sim = Sim()
    ended, running = sim.assign(2)
    sim.settle()
    sim.end(ended)
    assert sim.state.named_by(Stop(assignment=ended.key.assignment, jobs=[0, 1, 1, 9])) == [running]


def test_lanes_are_free_cpus_and_those_with_short_jobs_until_overdue():
    sim = Sim(cpus=3)
    sim.assign(step="unknown")
    sim.assign(step="short", expected=0.1)
    sim.settle()
    assert sim.capacity(0.1).spare_seconds == 2 * LOOKAHEAD
    assert sim.state.next_deadline(sim.now) == LOOKAHEAD
    assert sim.capacity(LOOKAHEAD).spare_seconds == LOOKAHEAD


def test_in_a_backlog_reports_and_requests_come_by_the_hundred():
    sim = Sim(cpus=1)
    jobs = sim.assign(401, expected=LOOKAHEAD / 400)
    assert sim.capacity().spare_seconds == 0
    frames = []
    for job in jobs[:250]:
        sim.end(job)
        frames += sim.settle(0.001)
    [capacity] = [frame for frame in frames if isinstance(frame, Capacity)]
    assert capacity.free_cpus == 0 and LOOKAHEAD / 2 <= capacity.spare_seconds < 0.51 * LOOKAHEAD
    assert len(frames) == 1 + 1


def test_own_measurements_outweigh_what_the_grid_expects():
    sim = Sim(cpus=1)
    jobs = sim.assign(20, expected=0.001)
    assert sim.capacity().spare_seconds > 0
    sim.end(jobs[0], seconds=0.4)
    assert sim.capacity().spare_seconds == 0


def test_a_job_is_returned_after_waiting_for_a_cpu():
    sim = Sim(cpus=1)
    sim.assign(2)
    sim.settle()
    assert sim.news(RECALL_AFTER - 0.2) == [("started", 0)]
    assert sim.news(0.2) == [("returned", 1)]


def test_a_short_job_that_turns_out_long_casts_doubt_on_its_own_step_alone():
    sim = Sim(cpus=1)
    first, *rest = sim.assign(3, expected=0.01)
    sim.assign(step="other", expected=0.01)
    sim.settle()
    assert sim.state.packer.misjudged_by(first, sim.now + LOOKAHEAD / 2) == []
    assert sim.state.packer.misjudged_by(first, sim.now + LOOKAHEAD) == rest


def test_news_is_repeated_ever_more_slowly_until_any_of_its_reports_is_acknowledged():
    sim = Sim()
    [job] = sim.assign()
    sim.settle()
    sim.end(job)
    sent = {second: reports for second in range(1, 101) if (reports := sim.settle(1, Report))}
    assert list(sent) == [1, 6, 16, 36, 66, 96]
    assert len({report.number for [report] in sent.values()}) == 6
    assert sim.held() == [0]
    assert sim.state.outbox.acknowledge(sent[6][0].number) == [job.key]
    assert sim.state.outbox.acknowledge(sent[96][0].number) == []
    assert sim.held() == sim.news(100) == []


def test_an_acknowledged_start_does_not_settle_the_end_that_followed():
    sim = Sim()
    [job] = sim.assign(attempt=2)
    [start] = sim.settle(kind=Report)
    sim.end(job)
    sim.settle()
    assert sim.state.outbox.acknowledge(start.number) == []
    assert sim.news(5) == [("ended", 0)]


def test_a_reconnect_repeats_only_the_latest_news():
    sim = Sim()
    ends, _ = sim.assign(2, attempt=2)
    sim.settle()
    sim.state.on_disconnect()
    sim.end(ends)
    assert sim.settle(1) == []
    sim.state.greeting(sim.now)
    sim.state.on_welcome()
    assert sim.news() == [("started", 1), ("ended", 0)]


def test_a_report_is_for_one_partition_and_bounded():
    sim = Sim(cpus=3000)
    small, large = sim.assign(2500), sim.assign(400, partition=2)
    sim.settle()
    full = Stream(MAX_INLINE_STREAM_BYTES, bytes(MAX_INLINE_STREAM_BYTES))
    for job in small + large:
        sim.end(job, stdout=full if job in large else None)
    reports = sim.settle(kind=Report)
    assert [len(told([report])) for report in reports if report.partition == 1] == [1000, 1000, 500]
    assert len(told(reports)) == 2900
    assert max(len(msgspec.json.encode(report)) for report in reports) <= MIB


def test_the_worker_stops_asking_while_results_pile_up():
    sim = Sim()
    sim.assign(MAX_UNACKNOWLEDGED, cpus=3)
    first, *_, capacity = sim.settle()
    assert (capacity.free_cpus, capacity.spare_seconds) == (0, 0)
    sim.state.outbox.acknowledge(first.number)
    assert sim.capacity().free_cpus == 2


def test_cpus_are_free_during_uploads_unless_those_are_many_and_large():
    sim = Sim(cpus=1)
    free = []
    for _ in range(2):
        [job] = sim.assign()
        sim.settle()
        sim.state.on_exit(job, None)
        sim.state.on_uploading(job.key, MAX_UPLOAD_BYTES)
        free.append(sim.capacity().free_cpus)
    assert free == [1, 0]
    sim.state.on_result(job.key, Ended(job=0, attempt=1, ago=0), sim.now)
    assert sim.capacity().free_cpus == 1


def test_the_grid_hears_at_once_of_each_stance_and_suspended_jobs_keep_their_cpus():
    sim = Sim(cpus=3)
    [job] = sim.assign(cpus=2)
    sim.settle()
    sim.settle(0.02)
    told = []
    for stance in (WITHHELD, SUSPENDED, WITHHELD, FREE):
        sim.state.on_stance(stance)
        capacity = sim.capacity()
        told.append((capacity.withheld, capacity.free_cpus, capacity.suspended))
        assert bool(job.standing and job.standing.suspended) == capacity.suspended
        assert bool(sim.assign()) == (stance is FREE)
    assert told == [(IN_USE, 0, False), (IN_USE, 0, True), (IN_USE, 0, False), (None, 1, False)]


def test_an_idle_worker_wakes_only_for_its_snapshots():
    sim = Sim()
    assert sim.state.next_deadline(0) == HEARTBEAT
    assert [type(frame) for frame in sim.settle(HEARTBEAT)] == [Inventory]
    assert [type(frame) for frame in sim.settle(TICK - HEARTBEAT)] == [Capacity, Inventory]


ASSIGN = st.tuples(st.integers(1, 5), st.integers(1, 5), st.integers(0, 110), st.sampled_from([None, 0.01, 3.0]))
EVENT = st.one_of(ASSIGN, st.sampled_from(["end", "acknowledge", "lose", "reconnect", *STANCES]), st.floats(0, 3))


@given(st.lists(EVENT, max_size=40))
def test_whatever_happens_nothing_is_overbooked_and_every_job_is_accounted_for(events):
    sim = Sim(cpus=4)
    packer, assigned, in_flight, heard = sim.state.packer, 0, [], set()

    def acknowledge():
        while in_flight:
            report = in_flight.pop(0)
            heard.update(
                (p.assignment, job) for p in report.progress for job in (*p.returned, *(e.job for e in p.ended))
            )
            sim.state.outbox.acknowledge(report.number)

    for event in events:
        if isinstance(event, Stance):
            sim.state.on_stance(event)
        elif isinstance(event, tuple):
            sim.assign(event[0], cpus=event[1], memory=event[2], expected=event[3])
            assigned += event[0]
        elif event == "end" and packer.placed:
            sim.end(next(iter(packer.placed)), 0.01)
        elif event == "acknowledge":
            acknowledge()
        elif event in ("lose", "reconnect"):
            in_flight.clear()
            if event == "reconnect":
                sim.state.on_welcome()
        in_flight += sim.settle(event if isinstance(event, float) else 0, Report)
        assert sum(job.needs.cpus for job in packer.placed) <= 4
        assert sum(job.needs.memory for job in packer.placed) <= 100
        assert len(sim.held()) == assigned - len(heard)
        assert sim.state.next_deadline(sim.now) > sim.now
    assert sim.placed == sorted(sim.placed, key=lambda job: job.key)
    for _ in range(3):
        for job in list(packer.placed):
            sim.end(job)
        in_flight += sim.settle(30, Report)
        acknowledge()
    assert (len(heard), sim.held()) == (assigned, [])


def test_a_gauge_is_answered_with_the_time_that_was_measured_and_not_the_time_since_placing():
    sim = Sim()
    running, fetching, waiting = sim.assign(3)
    sim.settle()
    sim.settle(1)
    running.update = {"seconds": 0.4, "cpu_seconds": 0.1}
    sim.state.on_gauge(Gauge(assignment=running.key.assignment, jobs=[0, 1, 2, 9]), sim.now)
    (report,) = sim.settle(kind=Report)
    assert {each.job: each.standing.seconds for each in report.progress[0].started} == {0: 0.4, 1: 0}
    assert fetching.announced and not waiting.announced


def test_a_job_is_said_to_be_stranded_only_after_its_mounts_client_has_long_been_away():
    sim = Sim(cpus=1)
    [job] = sim.assign()
    sim.settle()
    job.awaits_mount_since = sim.now
    assert [sim.state.packer.loads(sim.now + later)[0].stranded for later in (5, 90)] == [False, True]
