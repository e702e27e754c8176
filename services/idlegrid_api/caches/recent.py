"""What the api has lately heard of applications, so that the usual submit, wait and read ask a coordinator once."""

from collections import OrderedDict
from typing import NamedTuple

from idlegrid_model.tokens import Caller
from idlegrid_model.views import ApplicationStatus, JobStatus

_KEPT_SECONDS = 30.0
_MOST_KEPT = 2048


class Heard(NamedTuple):
    status: ApplicationStatus
    only_job: JobStatus | None
    at: float


class Recent:
    def __init__(self) -> None:
        self._heard: OrderedDict[str, Heard | None] = OrderedDict()
        """None for what was deleted, so that a late event does not bring it back."""

    def note(self, status: ApplicationStatus, only_job: JobStatus | None, now: float) -> None:
        known = self._heard.get(status.id)
        if status.id not in self._heard or (known is not None and known.status.revision < status.revision):
            self._keep(status.id, Heard(status, only_job, now))

    def forget(self, application: int) -> None:
        self._keep(str(application), None)

    def recall(self, application: int, caller: Caller, now: float) -> Heard | None:
        """An event may have been lost since, so only success is certain: only a deletion undoes that."""
        heard = self._heard.get(str(application))
        return heard if heard and now - heard.at < _KEPT_SECONDS and caller.may_manage(heard.status.owner) else None

    def _keep(self, id: str, heard: Heard | None) -> None:
        self._heard[id] = heard
        self._heard.move_to_end(id)
        if len(self._heard) > _MOST_KEPT:
            self._heard.popitem(last=False)
