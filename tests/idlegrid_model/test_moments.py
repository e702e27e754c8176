from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from idlegrid_model.errors import InvalidError
from idlegrid_model.moments import parse_moment, parse_portable_moment, past_moment, portable_moment

NOW = datetime(2030, 3, 30, 12, 0, tzinfo=UTC)
BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    ("typed", "utc"),
    [
        ("now", "03-30 12:00"),
        ("+10m", "03-30 12:10"),
        (" 1h30m ", "03-30 13:30"),
        ("18:30", "03-30 17:30"),
        ("9:00", "03-31 07:00"),
        ("2030-04-01", "03-31 22:00"),
        ("2030-04-01 08:15", "04-01 06:15"),
        ("2030-04-01t08:15:00z", "04-01 08:15"),
        ("2030-04-01T08:15:00.5-03:30", "04-01 11:45"),
    ],
)
def test_a_time_is_read_as_people_type_it(typed, utc):
    assert f"{parse_moment(typed, NOW, BERLIN):%m-%d %H:%M}" == utc


@pytest.mark.parametrize(
    "typed", ["", "10", "-5m", "25:00", "2030-02-30 10:00", "soon", "2030-03-31 02:30", "+999999999999d", "0001-01-01"]
)
def test_what_is_not_a_time_is_refused(typed):
    with pytest.raises(InvalidError):
        parse_moment(typed, NOW, BERLIN)


@pytest.mark.parametrize("value", ["+2h", "18:30", "2030-04-01 08:15", NOW + timedelta(days=1), timedelta(minutes=5)])
def test_a_service_reads_what_the_client_meant(value):
    meant = (
        parse_moment(value, NOW) if isinstance(value, str) else value if isinstance(value, datetime) else NOW + value
    )
    assert parse_portable_moment(portable_moment(value, NOW), NOW) == meant


def test_a_service_does_not_guess_a_time_zone():
    with pytest.raises(InvalidError, match="no time zone"):
        parse_portable_moment("2030-04-01 08:15", NOW)


@pytest.mark.parametrize("text", ["2030-01-07", "2030-01-07 8:30", "2030-01-07t18:30:05z", "2030-01-07 18:30 +02"])
def test_a_past_time_is_typed_as_one_that_is_to_come(text):
    now, zone = datetime(2031, 1, 1, tzinfo=UTC), ZoneInfo("Asia/Tokyo")
    assert past_moment(text, now, zone) == parse_moment(text, now, zone)
    assert past_moment("2h", now) == past_moment(timedelta(hours=2), now) == now - timedelta(hours=2)
