"""Cancel, hold, release, retry and delete, which work alike on an application, a step and a job."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import timedelta
from os import PathLike

from idlegrid._connection import Connection, route
from idlegrid._submission import prepare_overrides
from idlegrid._transfers import upload
from idlegrid_model.explanations import Explanation
from idlegrid_model.ids import Target
from idlegrid_model.spec import Overrides
from idlegrid_model.states import Action
from idlegrid_model.units import parse_duration
from idlegrid_model.views import ActionResult, Deletion

StrPath = str | PathLike[str]


def act(connection: Connection, target: Target, action: Action, overrides: Overrides | None = None) -> ActionResult:
    path = _path(target) + route(action)
    # A second retry would run again whatever had failed since the first.
    return connection.call("POST", path, ActionResult, overrides, repeatable=action is not Action.RETRY)


def delete(connection: Connection, target: Target) -> Deletion:
    return connection.call("DELETE", _path(target), Deletion, repeatable=False)


def explain(connection: Connection, target: Target) -> Explanation:
    return connection.get(_path(target) + route("why"), Explanation)


def seconds_in(duration: float | str | timedelta | None) -> float | None:
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    return parse_duration(duration) if isinstance(duration, str) else duration


def _path(target: Target) -> str:
    return route("applications" if target.is_application else "jobs", target)


class Controllable(ABC):
    """Each action returns the number of jobs that it applied to."""

    _connection: Connection

    @abstractmethod
    def _act(self, action: Action, overrides: Overrides | None = None) -> int: ...

    def cancel(self) -> int:
        return self._act(Action.CANCEL)

    def hold(self) -> int:
        return self._act(Action.HOLD)

    def release(self) -> int:
        return self._act(Action.RELEASE)

    def retry(
        self,
        *,
        inputs: StrPath | Iterable[StrPath] | None = None,
        memory: str | int | None = None,
        disk: str | int | None = None,
        timeout: str | float | timedelta | None = None,
    ) -> int:
        """Runs again what did not succeed. The arguments replace the submitted ones; an input, the one at its path."""
        keys = {"inputs": inputs, "memory": memory, "disk": disk, "timeout": timeout}
        overrides, contents = prepare_overrides(keys, progress=self._connection.progress)
        upload(self._connection, contents)
        return self._act(Action.RETRY, overrides)
