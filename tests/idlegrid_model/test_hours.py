import random
from datetime import UTC, datetime, timedelta

import pytest

from idlegrid_model.errors import InvalidError
from idlegrid_model.hours import check_time_zone, is_open, next_opening, parse_hours

DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]


def moment(text):
    day, time = text.split()
    return datetime.fromisoformat(f"2026-06-0{1 + DAYS.index(day)}T{time}Z")


@pytest.mark.parametrize(
    ("hours", "opened", "closed"),
    [
        ("18:00-08:00", "mon 18:00, mon 07:59, sun 23:59", "mon 08:00, sat 17:59"),
        ("mon-fri 18:00-08:00, sat-sun", "fri 23:00, sun 12:00, tue 07:00", "mon 07:00, wed 12:00"),
        ("Sat-Sun, Monday to Friday 6pm \u2013 8am", "sat 12:00, tue 07:00", "mon 07:00, wed 12:00"),
        ("weekends", "sat 00:00, sun 23:59", "fri 23:59, mon 00:00"),
        ("Sat 9-17", "sat 09:00, sat 16:59", "sat 17:00, sun 10:00"),
        ("sun 22-2", "mon 01:00", "sun 01:00"),
        ("fri-mon", "sun 12:00, mon 23:00", "tue 00:00"),
        ("mon,wed 12-13,18-24", "mon 12:30, wed 23:59", "mon 14:00, tue 12:30, tue 19:00, thu 00:00"),
        ("weekends, 20-6", "sat 12:00, mon 05:00", "mon 12:00"),
        ("sat; wed 12am-12pm", "sat 20:00, wed 00:00", "wed 12:00"),
    ],
)
def test_hours_mean_what_people_expect(hours, opened, closed):
    assert all(is_open(hours, "UTC", moment(each)) for each in opened.split(", "))
    assert not any(is_open(hours, "UTC", moment(each)) for each in closed.split(", "))


@pytest.mark.parametrize(
    ("hours", "cause"),
    [
        ("", "write days, times or both"),
        ("18-8,", "write days, times or both"),
        ("firday", "did you mean 'friday'"),
        ("mon-", "not a day"),
        ("18:00", "not a span"),
        ("18-25", "25:00 is not a time"),
        ("8:61-9", "8:61 is not a time"),
        ("9-5", "two ways"),
        ("6-11pm", "two ways"),
        ("mon, wed 9-17", "'mon,wed 9-17' for those times on both"),
    ],
)
def test_hours_that_are_wrong_or_ambiguous_are_refused_with_the_cause(hours, cause):
    with pytest.raises(InvalidError, match=cause):
        parse_hours(hours)


def test_never_and_always():
    at = moment("wed 12:00")
    assert (is_open("never", "UTC", at), next_opening("never", "UTC", at)) == (False, None)
    assert (is_open(None, "UTC", at), next_opening(None, "UTC", at)) == (True, at)


def test_hours_follow_the_wall_clock_across_daylight_saving():
    saturday = datetime(2026, 3, 28, 17, 30, tzinfo=UTC)
    assert is_open("18-19", "Europe/Berlin", saturday)
    assert not is_open("18-19", "Europe/Berlin", saturday + timedelta(days=1))
    assert next_opening("sun 02:30-04:00", "Europe/Berlin", saturday).isoformat() == "2026-03-29T03:00:00+02:00"


@pytest.mark.parametrize("change", ["2026-03-29T01:00Z", "2026-10-25T01:00Z"])
def test_the_next_opening_is_the_first_open_minute(change):
    chance = random.Random(change)
    for _ in range(40):
        hours = "{:02}:{:02}-{:02}:{:02}".format(*(chance.randrange(limit) for limit in (5, 60, 5, 60)))
        at = expected = datetime.fromisoformat(change) + timedelta(minutes=chance.randrange(-200, 100))
        while not is_open(hours, "Europe/Berlin", expected):
            expected += timedelta(minutes=1)
        assert next_opening(hours, "Europe/Berlin", at).astimezone(UTC) == expected, (hours, at)


def test_a_time_zone_is_a_name_from_the_database():
    assert check_time_zone("europe/berlin") == "Europe/Berlin"
    for name, hint in [("New York", "America/New_York"), ("Europe/Berln", "Europe/Berlin"), ("../x", "such as")]:
        with pytest.raises(InvalidError, match=hint):
            check_time_zone(name)
