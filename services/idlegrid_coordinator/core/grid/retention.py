"""The retention period. Only this partition knows it, so that none deletes by a period that has been lifted."""

from idlegrid_coordinator.core.grid.desk import Desk, Handlers
from idlegrid_model import routes
from idlegrid_model.messages import Expire, MoreToExpire
from idlegrid_model.requests import GetRetention, SetRetention
from idlegrid_model.routes import Route
from idlegrid_model.views import Retention


class RetentionPeriod:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._period = desk.stored("retention", Retention).get("applications", Retention(None))
        self.handlers: Handlers = {
            GetRetention: lambda request: self._period,
            SetRetention: self._set,
            MoreToExpire: lambda message: self._expire(routes.partition(message.partition)),
        }

    def on_tick(self) -> None:
        self._expire(routes.USER_PARTITIONS)

    def _set(self, request: SetRetention) -> Retention:
        self._period = request.retention
        self._desk.store("retention", "applications", self._period)
        self.on_tick()
        return self._period

    def _expire(self, route: Route) -> None:
        if self._period.seconds is not None:
            self._desk.send(route, Expire(self._period.seconds))
