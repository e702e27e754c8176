"""Whether a local grid can run jobs, and if not, which process is in the way."""

from collections.abc import Collection
from typing import Any

import msgspec

from idlegrid_local.plan import Plan
from idlegrid_local.supervision import Obstacle
from idlegrid_local.web import call_api, request
from idlegrid_model.errors import UnavailableError


def obstacle(plan: Plan) -> Obstacle | None:
    return _server_obstacle(plan) or obstacle_among(plan, [*plan.replicas(), *plan.workers()])


def obstacle_among(plan: Plan, names: Collection[str]) -> Obstacle | None:
    """Of these services' processes and workers."""
    replicas, workers = ([name for name in group if name in names] for group in (plan.replicas(), plan.workers()))
    return _service_obstacle(plan, replicas) or (_worker_obstacle(plan, workers) if workers else None)


def obstacle_after_restart(plan: Plan, name: str) -> Obstacle | None:
    """A server is back only when the services have found it again."""
    return obstacle_among(plan, [name]) if name in [*plan.replicas(), *plan.workers()] else obstacle(plan)


def absent_worker(listed: list[dict[str, Any]], names: list[str], cpus: int) -> Obstacle | None:
    # A worker that was restarted with other CPUs is still listed as it was, for a moment.
    present = {worker["name"] for worker in listed if worker["state"] != "offline" and worker["cpus"] == cpus}
    return next((Obstacle(name, "it has not joined the grid") for name in names if name not in present), None)


def _server_obstacle(plan: Plan) -> Obstacle | None:
    mongodb, rabbitmq = plan.mongodb(), plan.rabbitmq()
    return (mongodb.ensure_user() if mongodb else None) or (rabbitmq.obstacle() if rabbitmq else None)


def _service_obstacle(plan: Plan, names: list[str]) -> Obstacle | None:
    for name in names:
        try:
            request("GET", f"{plan.url(name)}/readyz")
        except UnavailableError as error:
            return Obstacle(name, str(error))
    return None


def _worker_obstacle(plan: Plan, names: list[str]) -> Obstacle | None:
    try:
        listed = msgspec.json.decode(call_api(plan.access_without_tls(), "GET", "/workers"))
    except UnavailableError as error:
        return Obstacle("api", str(error))
    return absent_worker(listed, names, plan.cpus_per_worker())
