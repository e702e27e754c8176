"""Taking the last warehouse out of a local grid, without stranding the only copy of a file."""

import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from idlegrid_local.plan import Plan, warehouse_name
from idlegrid_local.web import call_api
from idlegrid_model.errors import ConflictError
from idlegrid_model.storage import WarehouseStatus

_ROUNDS = 3
_PINNED_WITHIN = 60.0
"""An older upload that the hand-over passes by belongs to nothing, and waits to be collected."""
_API_TIMEOUT = 60.0
_LOOK_EVERY = 0.5

Switch = Callable[[Plan, Plan], None]
"""Changes the running grid from one plan to another."""


def without_last_warehouse(plan: Plan) -> Plan:
    options = plan.settings.options
    return plan.with_options(options.scaled({"warehouse": options.counts()["warehouse"] - 1}))


def retire(plan: Plan, switch: Switch) -> None:
    """It takes uploads until it stops. If one of those is nowhere else, it has to come back and hand that over too."""
    leaving, smaller = plan.replicas_of("warehouse")[-1], without_last_warehouse(plan)
    recent = time.time() - _PINNED_WITHIN
    for _ in range(_ROUNDS):
        _hand_over(plan, warehouse_name(leaving))
        try:
            switch(plan, smaller)
            if all(path.stat().st_mtime < recent for path in only_copies(plan, smaller)):
                return
        except BaseException:
            switch(smaller, plan)
            raise
        switch(smaller, plan)
    raise refusal(leaving, "it has just been given files that are nowhere else", "Try again in a minute")


def forget(plan: Plan, process: str) -> None:
    """Or else the grid would wait for it to come back."""
    name = warehouse_name(process)
    if any(each.name == name for each in _statuses(plan, "GET", "/warehouses")):
        _statuses(plan, "DELETE", f"/warehouses/{name}")


def only_copies(plan: Plan, smaller: Plan) -> list[Path]:
    """The files that lie only in the folders of the warehouses that the smaller plan lacks."""
    staying = smaller.replicas_of("warehouse")
    leaving = [name for name in plan.replicas_of("warehouse") if name not in staying]
    return [
        path
        for name in leaving
        for path in (plan.folder / name).glob("files/*/*")
        if not any((plan.folder / other / path.relative_to(plan.folder / name)).exists() for other in staying)
    ]


def hindrance(statuses: list[WarehouseStatus], leaving: str) -> str | None:
    """After a repair in which its copies did not count."""
    own = next((each for each in statuses if each.name == leaving and each.answers), None)
    if own is None:
        return "it does not answer, and so cannot hand over its files"
    if own.repaired_without != leaving:
        return "it has not handed over its files"
    if short := max(own.left_short, own.short_of_copies):
        cause = "as when an application's `replicas` asks for more warehouses than would be left"
        return f"{short:,} of its files would have fewer copies than they should, {cause}"
    unable = (each for each in statuses if each is not own and (each.full or not (each.answers or each.stopped)))
    return next((f"the warehouse {each.name} cannot take files ({each.problem or 'full'})" for each in unable), None)


def refusal(process: str, cause: str, remedy: str) -> ConflictError:
    return ConflictError(f"{process} stays: {cause}. {remedy}, or give --force to remove it as it is.")


def _hand_over(plan: Plan, name: str) -> None:
    statuses = _statuses(plan, "GET", "/warehouses")
    if any(each.name == name and each.answers for each in statuses):
        statuses = _statuses(plan, "POST", f"/warehouses/repair?without={name}")
    while any(each.repairing for each in statuses):
        time.sleep(_LOOK_EVERY)
        statuses = _statuses(plan, "GET", "/warehouses")
    if cause := hindrance(statuses, name):
        raise refusal(name, cause, "Mend that")


def _statuses(plan: Plan, method: str, path: str) -> list[WarehouseStatus]:
    return msgspec.json.decode(
        call_api(plan.access_without_tls(), method, path, _API_TIMEOUT), type=list[WarehouseStatus]
    )
