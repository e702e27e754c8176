"""The real book of reservations and the scheduler's real census, driven by hand: no broker, database or clock."""

import itertools
from datetime import timedelta

from idlegrid_coordinator.core.grid.registry import Registry
from idlegrid_coordinator.core.state.changes import DELETED
from idlegrid_model.booking import (
    CancelReservation,
    ConfirmReservation,
    Granted,
    ListReservations,
    Reserve,
    TakeCensus,
)
from idlegrid_model.messages import Rules, Tick
from idlegrid_model.policies import GroupChange, UserChange
from idlegrid_model.requests import SetGroup, SetUser
from idlegrid_model.reservations import NewReservation, ReservationsQuery
from idlegrid_model.tokens import Caller, Role
from idlegrid_scheduler.reservations.census import WARM_UP, CensusTaker
from tests.support.market import Market
from tests.support.sim import START

ADMIN = Caller("admin", Role.ADMIN)
MIDNIGHT = START.replace(hour=0, minute=0, second=0, microsecond=0)


def at(hours):
    return MIDNIGHT + timedelta(hours=hours)


def caller(user):
    return ADMIN if user == "admin" else Caller(user, Role.USER)


class Office:
    """Messages between the two wait in `questions` and `censuses` until a test delivers them."""

    def __init__(self):
        self.market = Market()
        self.taker = CensusTaker(self.market.pool)
        self.now = MIDNIGHT
        self.records = {}
        self.registry = Registry(1, self.now, [])
        self.questions, self.censuses, self.granted = [], [], []
        self.rules = Rules((0, 0))
        self._keys = itertools.count()

    def handle(self, message):
        """As a batch of its own."""
        self.registry.desk.now = self.now
        try:
            return self.registry.handle(message)
        finally:
            changes = self.registry.take_changes()
            self.records |= {record.key: record for record in changes.records}
            for _, sent in changes.outgoing:
                if isinstance(sent, TakeCensus):
                    self.questions.append(sent)
                elif isinstance(sent, Granted):
                    self.granted.append(sent)
                elif isinstance(sent, Rules):
                    self.rules = sent

    def reload(self):
        live = [record for record in self.records.values() if record.live and record.body != DELETED]
        self.registry = Registry(self.registry.desk.epoch + 1, self.now, live)

    def wait(self, seconds, tick=False):
        self.now += timedelta(seconds=seconds)
        if tick:
            self.handle(Tick())

    def count(self, question):
        self.market.pool.on_rules(question.as_of, self.market.now, self.now)
        self.taker.ask(question, self.market.now, -WARM_UP)
        while not (sent := self.taker.work(self.market.now)):
            self.market.pool.settle(self.market.now)
        return sent[0].message

    def deliver(self):
        while self.questions:
            self.handle(self.count(self.questions.pop(0)))

    def ask(self, message):
        for _ in range(4):
            if (answer := self.handle(message)) is not None:
                return answer
            if not self.questions:
                self.wait(1)
            self.deliver()
        raise AssertionError("the book does not answer")

    def message(self, cpus, start, hours=1, user="ada", key=None, **new):
        """`start` is text, or hours after the first midnight."""
        start = start if isinstance(start, str) else at(start).isoformat()
        new = NewReservation(cpus=cpus, start=start, duration=hours * 3600, **new)
        return Reserve(caller(user), key or f"key-{next(self._keys)}", new)

    def request(self, *args, **options):
        return self.ask(self.message(*args, **options))

    def reserve(self, *args, **options):
        answer = self.request(*args, confirm=True, **options)
        assert answer.id, answer
        return answer

    def confirm(self, offer, user=None):
        return self.handle(ConfirmReservation(caller(user or offer.owner), offer.id))

    def cancel(self, offer, user=None):
        return self.handle(CancelReservation(caller(user or offer.owner), offer.id))

    def list(self, who="admin", **query):
        return self.ask(ListReservations(caller(who), ReservationsQuery(**query), patient=True))

    def set_user(self, name, **change):
        self.handle(SetUser(name, UserChange(**change)))

    def set_group(self, name, **change):
        self.handle(SetGroup(ADMIN, name, GroupChange(**change)))
