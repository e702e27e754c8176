from datetime import UTC, datetime, timedelta

import pytest

from idlegrid_model.hours import is_open
from idlegrid_model.openings import turns_between

QUARTER = timedelta(minutes=15)


@pytest.mark.parametrize("hours", ["mon-fri 18:00-08:00, sat-sun", "02:30-04:00", "00:15-02:15", "always", "never"])
@pytest.mark.parametrize(
    ("zone", "day"),
    [("Europe/Berlin", "2030-03-29"), ("Europe/Berlin", "2030-10-25"), ("Australia/Lord_Howe", "2030-10-04")],
)
def test_turns_are_where_the_hours_open_and_close_also_when_the_clocks_change(hours, zone, day):
    start = datetime.fromisoformat(day).replace(tzinfo=UTC)
    moments = [start + number * QUARTER for number in range(1, 4 * 96)]
    turns = [each for each in moments if is_open(hours, zone, each) != is_open(hours, zone, each - QUARTER)]
    assert turns_between(hours, zone, start, start + timedelta(days=4)) == turns
