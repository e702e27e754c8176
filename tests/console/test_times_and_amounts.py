"""The console reads and writes them as the command line does."""

import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from idlegrid_model.errors import InvalidError
from idlegrid_model.moments import parse_moment, parse_portable_moment
from idlegrid_model.prices import format_cost

pytestmark = pytest.mark.slow

ZONES = ["Europe/Berlin", "America/Santiago", "Asia/Kathmandu"]
TYPED = [
    *("+10m", "1h30m", " +2 H ", "now", "0:00", "02:30", "18:30:15", "23:59", "2030-01-07", "2030-01-07t9:05"),
    *("2030-01-07 18:30", "2030-01-07T18:30:00Z", "2030-01-07 18:30+05:30", "2030-03-31 02:30", "2030-10-27 02:30"),
    *("2030-02-30 10:00", "24:00", "18:60", "tomorrow", "10", "+", "7.1.2030", "2030-09-08 00:30"),
]

READ = """async ([texts, now]) => {
  const { portableMoment, readMoment } = await import("./lib/moments.js");
  return texts.map((text) => {
    try {
      return [portableMoment(text, new Date(now)), readMoment(text, new Date(now))?.toISOString() ?? null];
    } catch {
      return ["", null];
    }
  });
}"""

PERIODS = """async ([query, wanted]) => {
  const { rangeIn, periodFor, startsOf } = await import("./pages/usage/ranges.js");
  const range = rangeIn(query);
  const period = periodFor(range, wanted);
  return [period, range.since, range.until, startsOf(range, period)];
}"""


def or_none(parse, *arguments):
    try:
        return parse(*arguments)
    except InvalidError:
        return None


@pytest.mark.parametrize("zone", ZONES)
def test_a_typed_time_means_the_same_as_on_the_command_line(grid, new_tab, zone):
    page = new_tab(grid, signed_in=False, timezone_id=zone).open()
    for now in (datetime(2030, 3, 30, 12, tzinfo=UTC), datetime(2030, 12, 31, 22, 59, 30, tzinfo=UTC)):
        for text, (sent, shown) in zip(TYPED, page.evaluate(READ, [TYPED, now.isoformat()]), strict=True):
            meant = or_none(parse_moment, text, now, ZoneInfo(zone))
            assert or_none(parse_portable_moment, sent, now) == meant, text
            assert (shown and datetime.fromisoformat(shown)) == meant, text


@pytest.mark.parametrize("zone", ZONES)
def test_the_bars_of_any_range_cover_it_by_the_local_calendar(grid, new_tab, zone):
    page, rng = new_tab(grid, signed_in=False, timezone_id=zone).open(), random.Random(zone)
    for _ in range(40):
        first = datetime(2030, 1, 1).date() + timedelta(days=rng.randrange(365))
        last = first + timedelta(days=rng.choice([0, 1, 6, 40, 400, 2000]))
        query = {"from": str(first), "to": str(last)}
        period, since, until, starts = page.evaluate(PERIODS, [query, rng.choice(["hour", "week", "month", "user"])])
        local = [each.astimezone(ZoneInfo(zone)) for each in starts]
        assert since.astimezone(ZoneInfo(zone)).date() == first
        assert until.astimezone(ZoneInfo(zone)).date() == last + timedelta(days=1)
        assert starts[0] <= since and starts[-1] < until and len(starts) <= 122
        assert all(one < other for one, other in pairwise(starts))
        assert period != "week" or {each.weekday() for each in local} == {0}
        assert period != "month" or {each.day for each in local} == {1}


def test_an_amount_is_written_as_on_the_command_line(grid, new_tab):
    rng = random.Random(0)
    amounts = [0, 1e-12, 0.5, 0.9999, 1, 1234567.891, *(10 ** rng.uniform(-8, 8) for _ in range(200))]
    script = """async (amounts) => amounts.map((await import("./lib/format.js")).amount)"""
    assert new_tab(grid, signed_in=False).open().evaluate(script, amounts) == list(map(format_cost, amounts))
