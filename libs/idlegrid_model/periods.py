"""Hours, days, weeks and months, as the clocks of a time zone have them. Weeks begin on Monday."""

from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from idlegrid_model.accounts import Dimension


@lru_cache(maxsize=2**16)
def period_start(time: int, length: Dimension, time_zone: str) -> int:
    """Both times are in seconds since 1970. An hour that the clocks repeat is two periods."""
    zone = ZoneInfo(time_zone)
    local = datetime.fromtimestamp(time, zone)
    if length is Dimension.HOUR:
        return time - local.minute * 60 - local.second
    days_in = {Dimension.DAY: 0, Dimension.WEEK: local.weekday(), Dimension.MONTH: local.day - 1}[length]
    day = local.date() - timedelta(days=days_in)
    return int(datetime(day.year, day.month, day.day, tzinfo=zone).timestamp())
