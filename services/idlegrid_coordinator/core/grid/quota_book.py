"""The grid's default quota and users' own. Partitions hear theirs on every change and every tick."""

from msgspec.structs import replace

from idlegrid_coordinator.core.grid.desk import Desk, Handlers
from idlegrid_coordinator.core.grid.policies import Policies, given_in
from idlegrid_model import routes
from idlegrid_model.ids import USER_PARTITIONS, partition_of_user
from idlegrid_model.policies import UserPolicy
from idlegrid_model.quotas import GetQuota, QueueLimits, Quota, SetDefaultQuota


class QuotaBook:
    def __init__(self, desk: Desk, policies: Policies) -> None:
        self._desk = desk
        self._users = policies.users
        self._default = desk.stored("quota", Quota).get("default")
        """None on a grid that has never had a quota, whose partitions need not be told."""

        self._told: list[QueueLimits] = []
        self.handlers: Handlers = {GetQuota: self._get, SetDefaultQuota: self._set_default}

    def on_tick(self) -> None:
        self._told = []
        self.tell_changes()

    def tell_changes(self) -> None:
        own = {name: user.max_queued for name, user in self._users.items() if not isinstance(user.max_queued, str)}
        if self._default is None and not own:
            return
        default = self._default or self._keep(Quota())
        limits = [QueueLimits(default.max_queued, {}) for _ in range(USER_PARTITIONS)]
        for name, most in own.items():
            limits[partition_of_user(name)].users[name] = most
        for number, each in enumerate(limits):
            if not self._told or each != self._told[number]:
                self._desk.send(routes.partition(number), each)
        self._told = limits

    def _get(self, request: GetQuota) -> Quota:
        own, default = self._users.get(request.user or "", UserPolicy()), self._default or Quota()
        return Quota(
            max_queued=default.max_queued if isinstance(own.max_queued, str) else own.max_queued,
            max_stored=default.max_stored if isinstance(own.max_stored, str) else own.max_stored,
        )

    def _set_default(self, request: SetDefaultQuota) -> Quota:
        default = self._keep(replace(self._default or Quota(), **given_in(request.change)))
        self.tell_changes()
        return default

    def _keep(self, default: Quota) -> Quota:
        self._default = default
        self._desk.store("quota", "default", default)
        return default
