"""The workers by which threads are scaled and a Python is chosen."""

from idlegrid import Grid
from idlegrid_model.platforms import this_platform
from idlegrid_model.views import WorkerStatus


def usable_workers(grid: Grid) -> list[WorkerStatus]:
    """Those of this platform that would take the caller's jobs, whatever their state just now."""
    user = grid.info().user
    member_of = {group for each in grid.admin.users() if each.name == user for group in each.groups}
    closed = {
        each.name for each in grid.admin.groups() if each.allowed is not None and member_of.isdisjoint(each.allowed)
    }
    return [
        each
        for each in grid.workers()
        if each.platform == this_platform() and each.only_user in (None, user) and each.group not in closed
    ]
