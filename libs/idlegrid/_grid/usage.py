"""Reports from the ledger."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from idlegrid._admin.policies import local_time_zone
from idlegrid._arguments import Time, past_moment
from idlegrid._network.connection import Connection, with_query
from idlegrid_model.accounts import PERIODS, UsageReport, UsageRow, parse_dimensions, usage_table
from idlegrid_model.hours import check_time_zone

if TYPE_CHECKING:
    from idlegrid._display.csv import Destination

_PATIENCE_SECONDS = 300


class Usage(UsageReport):
    """What `grid.usage()` returns. It iterates over its rows."""

    def __iter__(self) -> Iterator[UsageRow]:
        return iter(self.rows)

    def write_csv(self, to: "Destination", *, separator: str = ",", overwrite: bool = False) -> int:
        """To a path or a binary stream. Returns the number of rows."""
        from idlegrid._display.csv import write_csv

        return write_csv(to, *usage_table(self), separator=separator, overwrite=overwrite)


def read_usage(
    connection: Connection,
    by: Iterable[str] | str,
    since: Time | None,
    until: Time | None,
    time_zone: str | None,
    **filters: object,
) -> Usage:
    dimensions = parse_dimensions(by if isinstance(by, str) else ",".join(by))
    zone = None if time_zone is None else check_time_zone(time_zone)
    has_periods = any(each in PERIODS for each in dimensions)
    path = with_query(
        "/usage",
        by=",".join(dimensions),
        since=past_moment("since", since, zone),
        until=past_moment("until", until, zone),
        time_zone=zone or (local_time_zone("periods") if has_periods else None),
        **filters,
    )
    return connection.call("GET", path, Usage, wait=_PATIENCE_SECONDS)
