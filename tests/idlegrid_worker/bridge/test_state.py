import pytest
from msgspec.structs import replace

from idlegrid_model import visits
from idlegrid_model.bridges import Room
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.files import File, Stream
from idlegrid_model.ids import AssignmentId
from idlegrid_model.protocol import (
    Acknowledgement,
    Capacity,
    Gauge,
    Inventory,
    Overflow,
    Progress,
    Report,
    Standing,
    Started,
    Stop,
    Terms,
    Wanted,
    Welcome,
)
from idlegrid_model.states import Obstacle, Outcome, Reason
from idlegrid_worker.bridge.lanes import ASK_LATEST, FIRST_BAR, PACES, Ask
from idlegrid_worker.bridge.state import (
    HOST_GRACE,
    REPORT_PATIENCE,
    STOP_PATIENCE,
    UNSENT_GRACE,
    WITHDRAWAL_PATIENCE,
    State,
)
from idlegrid_worker.bridge.visit import Abandon, Collect, Order, Poll, Recount, Save, Send
from tests.idlegrid_worker.bridge.world import APPLICATION, SHAPE, assignment, ended

FIRST = AssignmentId(1, 1)
FILE = File("out", "a" * 64, 5)
OTHER_SHAPE = replace(SHAPE, owner="grace")


class Rig:
    """Each event is followed by what the bridge then begins and says."""

    def __init__(self, kind="flock"):
        self.state, self.now = State(kind), 0.0
        self.traffic = self.state.traffic
        self.hear(Welcome())
        self.state.on_counted([], self.now)
        self.settle()
        self.news(present=[])

    def settle(self, after=0.0):
        self.now += after
        self.errands, self.frames = self.state.errands(self.now), self.state.frames(self.now)
        self.capacity = next(iter(self.said(Capacity)), getattr(self, "capacity", None))
        if self.begun(Order):
            self.state.on_ordered()
        return self

    def hear(self, frame):
        self.state.on_frame(frame, self.now)
        return self.settle()

    def news(self, id=FIRST, present=None, lodgings=None, **told):
        of_one = [visits.VisitNews(Progress(assignment=id, application=APPLICATION, **told), lodgings or {})]
        self.state.on_news(visits.News(cursor="c", visits=of_one if told else [], present=present), self.now)
        return self.settle()

    def want(self, *wanted, rooms):
        self.hear(Overflow(wanted=list(wanted)))
        self.state.lanes.on_rooms(rooms, self.now)
        return [room.count for room in self.settle().capacity.rooms]

    def visit(self, *jobs, arrives=True):
        (send,) = self.hear(assignment(1, jobs)).begun(Send)
        if arrives:
            self.traffic.on_arrived(send.visit, self.now)
        return send.visit

    def cut(self):
        self.state.on_trouble("unreachable", "no route", self.now)
        return self.settle()

    def acknowledge(self):
        for report in self.said(Report):
            self.state.on_frame(Acknowledgement(report=report.number), self.now)
        return self.settle(1)

    def begun(self, kind):
        return [errand for errand in self.errands if isinstance(errand, kind)]

    def said(self, kind):
        return [frame for frame in self.frames if isinstance(frame, kind)]

    def told(self, what):
        return [
            each for report in self.said(Report) for progress in report.progress for each in getattr(progress, what)
        ]


@pytest.fixture
def rig():
    return Rig()


def test_long_jobs_are_taken_only_for_free_cpus_and_each_cpu_once(rig):
    assert rig.want(Wanted(7, SHAPE, 100, 60.0), rooms=[Room(0, 3, 50)]) == [3]
    rig.visit(0, 1)
    assert (rig.capacity.rooms[0].key, rig.capacity.rooms[0].count, rig.capacity.seen) == (7, 1, {1: 1})
    rig.news(ended=[ended(0), ended(1)])
    assert rig.capacity.rooms[0].count == 1


@pytest.mark.parametrize(
    ("kind", "seconds", "room", "count"),
    [
        ("flock", 0.1, Room(0, 2, 2), 30),
        ("flock", None, Room(0, 2, 2), 2),
        ("flock", 0.1, Room(0, 0, 1000, obstacle=Obstacle.BUSY), 0),
        ("master", None, Room(0, 8, 8), 16),
        ("master", 0.1, Room(0, 2, 2), 80),
        ("master", 3600.0, Room(0, 8, 8), 8),
    ],
)
def test_jobs_are_taken_ahead_as_far_as_they_will_soon_start(kind, seconds, room, count):
    assert Rig(kind).want(Wanted(7, SHAPE, 1000, seconds), rooms=[room]) == [count]


@pytest.mark.parametrize(("obstacle", "count"), [(Obstacle.BUSY, 20), (Obstacle.PREFERENCE, 0)])
def test_a_full_host_is_fed_as_fast_as_it_works_unless_its_own_jobs_wait(rig, obstacle, count):
    rig.visit(*range(20))
    rig.news(ended=[ended(job) for job in range(20)])
    assert rig.want(Wanted(7, SHAPE, 1000, 0.1), rooms=[Room(0, 0, 2, obstacle=obstacle)]) == [count]


def test_short_jobs_cross_in_batches_which_are_larger_over_a_slow_link(rig):
    wanted, room = Wanted(7, SHAPE, 1000, 0.1), Room(0, 2, 2)
    assert rig.want(wanted, rooms=[room]) == [30]
    rig.visit(*range(28))
    assert rig.capacity.rooms[0].count == 0
    for _ in range(5):
        assert rig.settle(ASK_LATEST).begun(Ask)
        rig.state.lanes.on_rooms([room], rig.now + 0.5)
    assert rig.settle().capacity.rooms[0].count > 25


def test_nothing_is_taken_ahead_of_a_more_urgent_long_job(rig):
    wanted = Wanted(6, OTHER_SHAPE, 1, 60.0), Wanted(7, SHAPE, 1000, 0.1)
    assert rig.want(*wanted, rooms=[Room(0, 0, 2, obstacle=Obstacle.BUSY), Room(1, 1, 2)]) == [0, 1]


def test_jobs_on_their_way_are_asked_about_first(rig):
    rig.visit(0, 1, arrives=False)
    (ask,) = rig.hear(Overflow(wanted=[Wanted(8, OTHER_SHAPE, 5)])).begun(Ask)
    assert ask.shapes == [(0, SHAPE, 2), (1, OTHER_SHAPE, 5)]


def test_an_assignment_for_one_of_a_modules_platforms_uses_up_its_shapes_room(rig):
    rig.want(Wanted(7, replace(SHAPE, platforms=("a", "b")), 9), rooms=[Room(0, 3, 3, "b")])
    assert rig.hear(assignment(1, [0, 1], shape=replace(SHAPE, platforms=("b",)))).capacity.rooms[0].count == 1


def test_refused_jobs_go_back_and_their_shape_waits_ever_longer(rig):
    rig.want(Wanted(7, SHAPE, 9), rooms=[Room(0, 3, 3)])
    for sequence, bar in enumerate((FIRST_BAR, 2 * FIRST_BAR), start=1):
        (send,) = rig.hear(assignment(sequence, [0])).begun(Send)
        rig.traffic.on_refused(send.visit, "over quota", rig.now)
        assert rig.settle().told("returned") == [0]
        (room,) = rig.settle(bar - 0.1).capacity.rooms
        assert (room.count, room.obstacle, room.message) == (0, Obstacle.REFUSED, "over quota")
        assert rig.settle(0.2).capacity.rooms[0].count == 3


def test_jobs_that_sit_queued_are_asked_back(rig):
    rig.visit(0, 1)
    rig.news(started=[Started(0, 1, 0)])
    assert not rig.settle(PACES["flock"].patience - 1).begun(Order)
    assert rig.settle(1).begun(Order) == [Order([(FIRST, [1])], [], [])]
    assert rig.news(returned=[1]).told("returned") == [1]


def test_a_visit_is_deleted_only_when_its_files_are_home_and_its_end_acknowledged(rig):
    rig.visit(0)
    (collect,) = rig.news(ended=[ended(0, outputs=[FILE])], lodgings={0: visits.Lodging("w9", "3_0", 1)}).begun(Collect)
    assert not rig.told("ended")
    rig.traffic.on_collected(*collect.ends[0], rig.now)
    assert [(end.outputs, end.notes, end.ran_on) for end in rig.settle(1).told("ended")] == [([FILE], [], "w9")]
    assert not rig.begun(Order)
    assert rig.acknowledge().begun(Order) == [Order([], [], [FIRST])]


def test_a_suspension_is_told_at_once_and_a_checkpoint_once_it_is_home(rig):
    rig.visit(0)
    first, second = Checkpoint(1, 1, [FILE]), Checkpoint(1, 2, [FILE])
    (save,) = rig.news(started=[Started(0, 1, 0, Standing(1, suspended=True, checkpoint=first))]).begun(Save)
    assert [(each.standing.suspended, each.standing.checkpoint) for each in rig.told("started")] == [(True, None)]
    assert not rig.news(started=[Started(0, 1, 0, Standing(2, checkpoint=second))]).begun(Save)
    rig.traffic.on_saved(*save, True, rig.now)
    assert [each.standing.checkpoint for each in rig.settle().told("started")] == [first]
    assert rig.begun(Save) == [Save(save.job, second)]
    rig.traffic.on_saved(save.job, second, False, rig.now)
    assert not rig.settle().begun(Save)
    (end,) = rig.news(ended=[ended(0, outcome=Outcome.EVICTED)]).told("ended")
    assert end.checkpoint == first


def test_a_gauge_counts_no_time_that_the_job_stood_still(rig):
    rig.visit(0, 1)
    rig.news(started=[Started(0, 1, 2.0), Started(1, 1, 9.0, Standing(1, suspended=True, seconds=4.0))]).acknowledge()
    rig.hear(Gauge(assignment=FIRST, jobs=[0, 1]))
    assert [each.standing.seconds for each in rig.told("started")] == [3.0, 4.0]


def test_a_stop_before_the_visit_has_arrived_ends_its_copying_or_follows_it(rig):
    visit = rig.visit(0, 1, arrives=False)
    assert not rig.hear(Stop(assignment=FIRST, jobs=[0])).errands
    rig.traffic.on_arrived(visit, rig.now)
    assert rig.settle().begun(Order) == [Order([], [(FIRST, [0])], [])]
    (send,) = rig.hear(assignment(2, [2])).begun(Send)
    assert rig.hear(Stop(assignment=AssignmentId(1, 2), jobs=[2])).told("returned") == [2]
    assert Abandon(send.visit) in rig.begun(Abandon)


@pytest.mark.parametrize(
    ("order", "outcome", "reason"),
    [
        (Stop(assignment=FIRST, jobs=[0]), Outcome.CANCELLED, Reason.CANCELLED),
        (Terms(closed=True), Outcome.EVICTED, Reason.OUTSIDE_HOURS),
        (Terms(), Outcome.EVICTED, Reason.WORKER_STOPPED),
    ],
)
def test_only_what_the_home_cancelled_ends_as_cancelled(rig, order, outcome, reason):
    rig.visit(0)
    rig.hear(order)
    (end,) = rig.news(ended=[ended(0, outcome=Outcome.CANCELLED, reason=Reason.CANCELLED)]).told("ended")
    assert (end.outcome, end.reason) == (outcome, reason)


def test_a_draining_bridge_takes_nothing_and_stops_nothing(rig):
    rig.want(Wanted(7, SHAPE, 9), rooms=[Room(0, 3, 3)])
    rig.visit(0)
    rig.state.draining = True
    assert rig.hear(assignment(2, [1])).told("returned") == [1]
    assert rig.capacity.draining and not rig.capacity.rooms[0].count and not rig.begun(Order)


def test_jobs_are_let_go_after_a_long_cut_and_held_again_before_their_results_are_told(rig):
    rig.visit(0, 1)
    rig.news(started=[Started(0, 1, 0), Started(1, 1, 0)]).acknowledge()
    assert rig.cut().capacity.withheld.message == "no route"
    assert rig.settle(HOST_GRACE - 1).said(Inventory)[0].holdings
    (inventory,) = rig.settle(1).said(Inventory)
    assert inventory.urgent and not inventory.holdings and not rig.said(Report)
    inventory = rig.news(ended=[ended(0)]).frames[0]
    assert inventory.urgent and sorted(inventory.holdings[0].attempts) == [(0, 1), (1, 1)]
    assert [end.job for end in rig.told("ended")] == [0] and rig.capacity.withheld is None


def test_jobs_that_were_let_go_are_not_counted_as_running(rig):
    rig.visit(0, 1)
    rig.news(started=[Started(0, 1, 0), Started(1, 1, 0)]).acknowledge()
    assert rig.cut().settle(HOST_GRACE - 1).capacity.running == 2
    rig.settle(1).settle(1)
    assert (rig.capacity.running, rig.capacity.loads, len(rig.traffic.running)) == (0, [], 0)
    assert rig.news(ended=[ended(0)]).capacity.running == 1


def test_the_machine_below_a_hosts_master_is_the_one_that_is_named(rig):
    rig.visit(0)
    told = ended(0, ran_on="north-02", stdout=Stream(), stderr=Stream())
    (end,) = rig.news(ended=[told], lodgings={0: visits.Lodging("north-01", "3_0", 1)}).told("ended")
    assert end.ran_on == "north-02"


def test_jobs_that_have_not_crossed_go_back_soon_after_a_cut(rig):
    rig.visit(0, arrives=False)
    assert rig.cut().settle(UNSENT_GRACE).told("returned") == [0]


def test_withdrawing_does_not_wait_long_for_a_silent_host_or_home(rig):
    rig.visit(0, 1)
    rig.news(started=[Started(0, 1, 0)]).acknowledge()
    rig.state.withdraw(rig.now)
    rig.settle(STOP_PATIENCE)
    assert [end.outcome for end in rig.told("ended")] == [Outcome.EVICTED] and rig.told("returned") == [1]
    assert not rig.state.has_withdrawn(rig.now) and rig.state.has_withdrawn(WITHDRAWAL_PATIENCE + 1)
    assert rig.settle(REPORT_PATIENCE - STOP_PATIENCE).begun(Order) == [Order([], [], [FIRST])]


def test_a_revoked_bridge_deletes_its_visits(rig):
    rig.visit(0)
    rig.state.on_dismissed(rig.now)
    assert rig.settle().begun(Order) == [Order([], [], [FIRST])] and rig.state.has_withdrawn(rig.now)


def test_a_visit_that_the_host_has_lost_comes_back_but_not_one_that_is_newer_than_the_list(rig):
    rig.visit(0, 1)
    assert not rig.news(started=[Started(0, 1, 0)], present=[]).told("returned")
    rig.news(present=[])
    assert [end.outcome for end in rig.told("ended")] == [Outcome.EVICTED] and rig.told("returned") == [1]


def test_a_new_bridge_claims_what_the_last_one_left_and_deletes_what_none_could_have_sent(rig):
    rig.state.on_counted([visits.Visit("3", assignment(1, [0]), b"passes"), visits.Visit("4", assignment(2, [-1]))], 0)
    (inventory,) = rig.settle().said(Inventory)
    assert inventory.urgent and [each.assignment for each in inventory.holdings] == [FIRST] and not inventory.seen
    assert rig.begun(Order) == [Order([], [], [AssignmentId(1, 2)])] and rig.begun(Poll) == [Poll(None)]
    assert rig.traffic.visits[FIRST].assignment.passes == b"passes" and not rig.begun(Send)


def test_news_of_jobs_that_were_never_sent_is_not_passed_on(rig):
    rig.visit(0)
    assert not rig.news(ended=[ended(5), ended(0, attempt=2)], started=[Started(6, 1, 0)], returned=[7]).said(Report)
    assert not rig.news(AssignmentId(1, 9), ended=[ended(0)]).said(Report) and rig.begun(Recount)


def test_a_host_cannot_change_a_result_or_return_a_job_that_has_started(rig):
    rig.visit(0, 1)
    rig.news(ended=[ended(0), ended(0, outcome=Outcome.FAILED)], started=[Started(1, 1, 0)], returned=[0, 1])
    assert {end.job: end.outcome for end in rig.told("ended")} == {0: Outcome.SUCCEEDED, 1: Outcome.EVICTED}
    assert not rig.told("returned")


@pytest.mark.parametrize(
    "lie",
    [
        {"outcome": None},
        {"outputs": [replace(FILE, path="../up")]},
        {"outputs": [replace(FILE, path="/etc/passwd")]},
        {"stdout": Stream(3, b"longer")},
        {"stdout": Stream(5000, bytes(5000))},
        {"stderr": Stream(2**50, sha256="a" * 64)},
        {"result": {"a": 2**70}},
        {"result": {"a": "x" * 500_000}},
        {"message": "x" * 100_000},
        {"peak_memory": 2**70},
        {"cpu_seconds": -1.0},
    ],
    ids=lambda lie: next(iter(lie)),
)
def test_a_result_that_no_worker_could_give_is_a_loss(rig, lie):
    rig.visit(0)
    (end,) = rig.news(ended=[ended(0, **lie)]).told("ended")
    assert (end.outcome, end.reason, end.outputs, end.result) == (Outcome.LOST, Reason.WORKER_ERROR, [], None)


def test_only_the_jobs_that_need_a_lost_input_fail(rig):
    both = assignment(1, [0, 1])
    both.tasks[1].inputs = [FILE]
    (send,) = rig.hear(both).begun(Send)
    rig.traffic.on_input_lost(send.visit, FILE, "is not in the warehouse", rig.now)
    assert [(end.job, end.reason) for end in rig.settle().told("ended")] == [(1, Reason.INPUT_MISSING)]
    assert rig.told("returned") == [0]


def test_a_key_never_crosses(rig):
    assert rig.hear(assignment(1, [0], key=b"secret")).told("returned") == [0] and not rig.begun(Send)
