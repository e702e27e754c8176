"""Usage reports and prices, as users get and give them."""

import csv
import io
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from pytest import approx

from idlegrid import ConflictError, ForbiddenError, Grid, InvalidError
from idlegrid._admin.policies import price_change
from idlegrid._arguments import past_moment
from idlegrid.cli._using.usage import _print_report
from idlegrid_api.usage import Tabulation, extract_for
from idlegrid_model.accounts import Dimension, UsageQuery, UsageReport, UsageRow, UsageTotal, parse_dimensions
from idlegrid_model.periods import period_start
from idlegrid_model.prices import PriceChange, Prices, format_cost
from idlegrid_model.reservations import Charge
from idlegrid_model.tokens import Caller, Role
from tests.support.grid import new_name
from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("given", "change"),
    [
        (2, PriceChange(cpu=2)),
        ("0.5", PriceChange(cpu=0.5)),
        ("CPU=0, gpu = 1e2", PriceChange(cpu=0, gpu=100)),
        ({"memory": 0.1}, PriceChange(memory=0.1)),
        (Prices(), PriceChange(cpu=1, memory=0, gpu=0)),
    ],
)
def test_prices_are_read_in_any_form(given, change):
    assert price_change(given) == change


@pytest.mark.parametrize("given", ["", "0,5", "cpu=0,5", "-1", "nan", "inf", "$2", "cpus=1", "cpu=1,cpu=2", True, [1]])
def test_a_wrong_price_is_refused(given):
    with pytest.raises(InvalidError, match="price"):
        price_change(given)


@pytest.mark.parametrize(("by", "error"), [("users", "did you mean 'user'"), ("day,month", "not both day and month")])
def test_a_wrong_dimension_is_refused(by, error):
    with pytest.raises(InvalidError, match=error):
        parse_dimensions(by)


def test_small_costs_show_three_digits():
    amounts = (0, -1e-12, 0.5, 0.000123456, 0.99999, 12345.678)
    assert list(map(format_cost, amounts)) == ["0.00", "0.00", "0.50", "0.000123", "1.00", "12,345.68"]


@pytest.mark.parametrize(
    ("time", "length", "zone", "start"),
    [
        ("2030-10-27T02:30+02:00", "hour", "Europe/Berlin", "2030-10-27T02:00+02:00"),
        ("2030-10-27T02:30+01:00", "hour", "Europe/Berlin", "2030-10-27T02:00+01:00"),
        ("2030-10-27T23:45+01:00", "day", "Europe/Berlin", "2030-10-27T00:00+02:00"),
        ("2030-10-27T23:45+01:00", "week", "Europe/Berlin", "2030-10-21T00:00+02:00"),
        ("2030-01-31T18:15Z", "month", "Asia/Kathmandu", "2030-02-01T00:00+05:45"),
        ("2018-11-04T12:00-02:00", "day", "America/Sao_Paulo", "2018-11-04T01:00-02:00"),
    ],
)
def test_periods_follow_the_clocks(time, length, zone, start):
    found = period_start(int(datetime.fromisoformat(time).timestamp()), Dimension(length), zone)
    assert found == datetime.fromisoformat(start).timestamp()


def test_a_reservation_is_spread_over_its_days_and_groups_apart_from_attempts():
    start = datetime(2030, 1, 1, 23, tzinfo=UTC)
    charge = Charge("1", "ada", None, 2, start, start + timedelta(hours=4), 40, (("a", 0.5, 0.75), (None, 0.5, 0.25)))

    def rows(caller):
        tabulation = Tabulation(extract_for(caller, UsageQuery(by="day,group")))
        tabulation.add_reservation(charge)
        found = tabulation.report(None).rows
        assert all(row.cost == row.reservation_cost and not row.cpu_seconds for row in found)
        return [(row.period.day, row.group, row.reserved_cpu_seconds / 3600, row.cost) for row in found]

    assert rows(Caller("ada", Role.USER)) == [(1, None, 1, 2.5), (1, "a", 1, 7.5), (2, None, 3, 7.5), (2, "a", 3, 22.5)]
    assert rows(Caller("grace", Role.USER, administers=("a",))) == [(1, "a", 1, 7.5), (2, "a", 3, 22.5)]
    assert rows(Caller("grace", Role.USER)) == []


def test_a_report_has_an_applications_attempts_after_it_is_deleted(grid):
    with Grid(grid.url, grid.token) as client:
        app = client.submit(["sleep", "0.01"], array=range(3), name="=1+1").wait(30)
        attempts = [attempt for job in app.jobs() for attempt in job.attempts]
        app.delete()
        report = client.usage(["application", "month"], application=app.id, since="1h", time_zone="asia/tokyo")
        report.write_csv(written := io.BytesIO())
        served = client._connection.send(
            "GET", f"/usage.csv?by=application,month&application={app.id}&time_zone=Asia/Tokyo", {}
        )
    assert (report.total.attempts, report.rows[0].name, report.rows[0].period.day) == (3, "=1+1", 1)
    assert report.total.cost == approx(sum(attempt.cost for attempt in attempts), abs=1e-8)
    assert report.total.cpu_seconds == approx(sum(attempt.seconds for attempt in attempts), abs=1e-5)
    assert next(csv.DictReader(io.StringIO(written.getvalue().decode())))["name"] == "'=1+1"
    assert served.data == b"\xef\xbb\xbf" + written.getvalue()


@pytest.mark.parametrize(("word", "days"), [("today", 0), (" Yesterday", 1)])
def test_a_named_day_begins_at_midnight_in_the_reports_zone(word, days):
    zone = ZoneInfo("Pacific/Kiritimati")
    start = datetime.fromisoformat(past_moment("since", word, zone.key)).astimezone(zone)
    assert ((datetime.now(zone) - start).days, start.hour, start.minute) == (days, 0, 0)


def test_the_table_names_reservations_and_has_the_same_decimals_down_a_column(capsys):
    costs = {"1": 0.00000159, "2": 0.0, None: 194.03}
    rows = [UsageRow(application=id, user="ada", cost=cost) for id, cost in costs.items()]
    by, total = [Dimension.APPLICATION], UsageTotal(cost=194.03)
    _print_report(UsageReport(by=by, since=None, until=None, time_zone="UTC", rows=rows, total=total))
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[1:4]]
    assert [(each[1], each[-1]) for each in lines] == [("-", "<0.01"), ("-", "0.00"), ("(reservations)", "194.03")]


@pytest.mark.parametrize("since", ["7d", "2030-01-31T14:00:00"])
def test_rest_says_what_a_time_must_look_like(grid, since):
    with Grid(grid.url, grid.token) as client, pytest.raises(InvalidError, match="since must be a time in RFC 3339"):
        client._connection.call("GET", f"/usage?since={since}", UsageReport)


@pytest.fixture
def lab(module_grid):
    """A group with one worker, on which a CPU second costs 1; its administrator; and a user."""
    grid, name, keeper, user = module_grid, new_name("lab"), new_name("grace"), new_name("ada")
    tokens = [grid.json("user", "add", each)["token"] for each in (keeper, user)]
    grid.cli("group", "set", name, "--administrators", keeper, "--price", "3600", "--price", "gpu=5")
    grid.start_worker(new_name("w"), "--group", name)
    with Grid(grid.url, tokens[0]) as as_keeper, Grid(grid.url, tokens[1]) as as_user:
        yield name, as_keeper, as_user


@pytest.mark.slow
def test_a_change_of_prices_leaves_the_past_and_each_sees_what_is_theirs(module_grid, lab):
    name, keeper, user = lab
    assert user.prices().groups[name] == Prices(cpu=3600, gpu=5)
    seconds = []
    for price in (7200, 0):
        # Of another shape each time, since a standing proposal keeps the last prices for a second.
        terms = {"requirements": f'WorkerGroup == "{name}"', "priority": price}
        (job,) = user.submit(["sleep", "0.1"], name="secret", **terms).wait(60).jobs()
        seconds.append(job.attempts[0].seconds)
        assert keeper.admin.set_group(name, prices=price).prices == Prices(cpu=price, gpu=5)
    assert [row.cost for row in user.usage("application")] == approx([seconds[0], 2 * seconds[1]])
    assert [(row.name, row.user) for row in keeper.usage("application")] == [(None, user.info().user)] * 2
    table = module_grid.cli("usage", "--by", "group", "--group", name).stdout.splitlines()
    assert [line.split()[:2] for line in table] == [["GROUP", "ATTEMPTS"], [name, "2"], ["total", "2"]]
    for refused in (
        lambda: user.usage(user="admin"),
        lambda: user.admin.set_group(name, prices=0),
        keeper.admin.set_prices,
    ):
        with pytest.raises(ForbiddenError):
            refused()


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"mpi": 1}])
def test_an_endless_job_is_held_at_its_budget(lab, keys):
    name, _, user = lab
    app = user.submit(["sleep", "600"], requirements=f'WorkerGroup == "{name}"', name="endless", budget=2, **keys)
    wait_until(lambda: user.usage("").total.attempts, what="the job to be stopped")
    (job,) = app.jobs()
    assert (job.state, job.reason) == ("held", "over-budget")
    assert job.attempts[0].reason == "over-budget" and job.attempts[0].cost >= 2
    with pytest.raises(ConflictError, match="budget"):
        app.release()
    assert user.usage("").total.cost == approx(job.attempts[0].seconds)
