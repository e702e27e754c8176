"""The order in which queued jobs are served.

Users go by fair share, and guests after all of them. One user's jobs go by priority; at one priority, jobs of different
sizes take turns, so that no size starves; and jobs of one size go by age.
"""

import bisect
import math
from operator import attrgetter

from idlegrid_model.shapes import Resources
from idlegrid_scheduler.wants import Lane, Place, User, Want

_BITS_OF_LANE, _PLACE_OF_LANE, _BIT_OF_WANT = attrgetter("bits"), attrgetter("place"), attrgetter("bit")


class FairOrder:
    def __init__(self) -> None:
        self._places: list[Place] = []
        self._users: list[User] = []
        self._moved: dict[User, None] = {}
        self._clock = 0.0
        self._lanes_served = 0

    def __len__(self) -> int:
        """How many users have queued jobs."""
        return len(self._users)

    def first(self, among: int) -> Want | None:
        while self._moved:
            self._place(self._moved.popitem()[0])
        for user in self._users if among else ():
            if user.bits & among:
                lane = user.bookmark.find(user.lanes, _BITS_OF_LANE, among)
                return lane.bookmark.find(lane.wants, _BIT_OF_WANT, among)
        return None

    def move(self, user: User) -> None:
        """Call when the user's CPUs or cost have changed."""
        self._moved[user] = None

    def enter(self, want: Want) -> None:
        user, kind = want.user, _kind(want)
        if kind not in user.lanes_by_kind:
            user.lanes_by_kind[kind] = Lane((-want.shape.priority, 0))
            self._to_the_back(user, user.lanes_by_kind[kind])
        want.lane = lane = user.lanes_by_kind[kind]
        bisect.insort(lane.wants, want, key=_seniority)
        lane.bits |= want.bit
        user.bits |= want.bit
        _unmark(user, lane)
        self.move(user)

    def age(self, want: Want) -> None:
        """Call when the want's oldest application has changed."""
        if want.lane is not None:
            want.lane.wants.sort(key=_seniority)
            want.lane.bookmark.clear()

    def leave(self, want: Want) -> None:
        user, lane, want.lane = want.user, want.lane, None
        assert lane is not None
        if want.bit & (lane.bookmark.bits | user.bookmark.bits):
            _unmark(user, lane)
        lane.wants.remove(want)
        lane.bits ^= want.bit
        user.bits ^= want.bit
        if not lane.wants:
            user.lanes.remove(user.lanes_by_kind.pop(_kind(want)))
        self.move(user)

    def take_turn(self, want: Want, cpus: float) -> None:
        """Turns decide between users who have nothing running, as when there are more of them than CPUs."""
        user = want.user
        self._clock = max(self._clock, user.turn)
        user.turn = self._clock + cpus * user.cost
        self.move(user)
        if want.lane is not None and len(user.lanes) > 1:
            if want.bit & user.bookmark.bits:
                user.bookmark.clear()
            user.lanes.remove(want.lane)
            self._to_the_back(user, want.lane)

    def put_behind(self, user: User, other: User) -> None:
        """Should neither have anything running."""
        user.turn = max(user.turn, math.nextafter(other.turn, math.inf))
        self.move(user)

    def _to_the_back(self, user: User, lane: Lane) -> None:
        self._lanes_served += 1
        lane.place = (lane.place[0], self._lanes_served)
        bisect.insort(user.lanes, lane, key=_PLACE_OF_LANE)

    def _place(self, user: User) -> None:
        if user.place is not None:
            at = bisect.bisect_left(self._places, user.place)
            del self._places[at], self._users[at]
        cost = user.cost
        user.place = (user.is_guest, user.cpus * cost, user.turn, cost, user.name) if user.lanes else None
        if user.place is not None:
            at = bisect.bisect_left(self._places, user.place)
            self._places.insert(at, user.place)
            self._users.insert(at, user)


def _kind(want: Want) -> tuple[int, Resources, int]:
    return want.shape.priority, want.need, want.shape.ranks


def _seniority(want: Want) -> tuple[bool, int]:
    """Jobs with a process image go first: they can use few workers, and lose their work if they wait too long."""
    return want.shape.checkpoint_platform is None, want.backlog.oldest_application


def _unmark(user: User, lane: Lane) -> None:
    user.bookmark.clear()
    lane.bookmark.clear()
