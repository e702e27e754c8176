import random
from datetime import timedelta

import pytest

from idlegrid_coordinator.core.levels.reserving import settle
from idlegrid_coordinator.core.levels.slowdowns import drag
from idlegrid_model.booking import Wish
from idlegrid_model.goals import Room
from idlegrid_model.reservations import Alternative, Declined
from tests.support.sim import START


@pytest.mark.parametrize(
    ("ended", "running", "expected"),
    [
        ([], [], 1),
        ([1] * 20, [0.1, 0.9], 1),
        ([1] * 20, [3, 3.5], 3),
        ([1] * 20 + [4, 4], [0.1, 0.1], 4),
        ([1] * 20 + [4], [0.1], 4),
        ([4] * 20 + [1, 1], [0.1, 0.1], 1),
        ([1] * 20, [0.2, 0.5, 0.7, 9], 1),
    ],
)
def test_a_change_of_pace_shows_at_once(ended, running, expected):
    assert drag(ended, running) == pytest.approx(expected)


def test_jobs_that_merely_vary_seldom_look_like_one():
    rng = random.Random(1)
    drags = [drag([rng.expovariate(1) for _ in range(48)], [rng.expovariate(1) for _ in range(4)]) for _ in range(200)]
    assert sum(each > 1.8 for each in drags) <= 2


@pytest.mark.parametrize(
    ("most_cpus", "free_from", "expected"),
    [(3, 20, (4, 20)), (3, 80, (3, 0)), (1, 80, (4, 80)), (1, 120, None)],
)
def test_a_refusal_is_met_with_the_next_best(most_cpus, free_from, expected):
    def at(seconds):
        return START + timedelta(seconds=seconds)

    later = [Alternative(at(free_from), at(free_from + 50), 1.0)]
    declined = Declined(
        cpus=4, start=at(0), end=at(50), reason="booked", message="", most_cpus=most_cpus, alternatives=later
    )
    other = settle(Wish("1", 4, at(0), at(50)), declined, Room(None, 4, 0, 50, fewest_cpus=2), deadline=at(100))
    assert (other and (other.cpus, (other.start - START).total_seconds())) == expected
