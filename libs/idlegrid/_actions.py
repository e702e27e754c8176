"""What a user does to an application, a step or a job: cancel, hold, release, retry, amend and delete."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from idlegrid._arguments import Duration, StrPath
from idlegrid._files.transfers import upload
from idlegrid._network.connection import Connection, route
from idlegrid._submission import prepare_overrides
from idlegrid_model.errors import naming
from idlegrid_model.explanations import Explanation
from idlegrid_model.ids import Target
from idlegrid_model.readers import LEVEL_READERS
from idlegrid_model.service_levels import Amendment
from idlegrid_model.spec import Overrides
from idlegrid_model.states import Action
from idlegrid_model.views import ActionResult, ApplicationStatus, Deletion
from idlegrid_workflows.keys import STEP_KEYS, read_keys
from idlegrid_workflows.origins import Origin

log = logging.getLogger("idlegrid")


class Retried(NamedTuple):
    result: ActionResult
    sent: list[str]
    """The submit folder's files that went with it."""


def act(connection: Connection, target: Target, action: Action, overrides: Overrides | None = None) -> ActionResult:
    path = _path(target) + route(action)
    # A second retry would run again whatever had failed since the first.
    return connection.call("POST", path, ActionResult, overrides, repeatable=action is not Action.RETRY)


def retry(connection: Connection, target: Target, keys: Mapping[str, object], origin: Origin) -> Retried:
    """Where the application has a shared folder and was submitted from here, the files that have changed go too."""
    from idlegrid._receipts import has_receipt

    rescue = None
    if has_receipt(connection.url, target.application):
        from idlegrid._htcondor.rescue import note_rescue, prepare_rescue

        rescue = prepare_rescue(connection, target.application, read_keys(keys, STEP_KEYS, origin).get("inputs", ()))
    own = keys if rescue is None else {**keys, "inputs": None}
    overrides, contents = prepare_overrides(own, origin, progress=connection.progress)
    if rescue is not None:
        overrides, contents = replace(overrides, inputs=rescue.files), rescue.contents
    elif contents and connection.application(target.application).key_id:
        from idlegrid._security.encryption import EncryptedFiles, cipher_of

        files = EncryptedFiles(cipher_of(connection, target.application), contents, progress=connection.progress)
        overrides, contents = replace(overrides, inputs=list(map(files.file, overrides.inputs))), files.contents
    upload(connection, contents)
    result = act(connection, target, Action.RETRY, overrides)
    return Retried(result, note_rescue(connection, rescue, result) if rescue and result.changed else [])


def delete(connection: Connection, target: Target) -> Deletion:
    from idlegrid._receipts import remove_receipt

    deletion = connection.call("DELETE", _path(target), Deletion, repeatable=False)
    if target.is_application:
        remove_receipt(connection.url, target.application)
    return deletion


def explain(connection: Connection, target: Target) -> Explanation:
    return connection.get(_path(target) + route("why"), Explanation)


def _path(target: Target) -> str:
    return route("applications" if target.is_application else "jobs", target)


class Controllable(ABC):
    """What an application and a job have in common."""

    _connection: Connection

    @abstractmethod
    def _target(self) -> Target: ...

    @abstractmethod
    def _after(self, result: ActionResult) -> None: ...

    def _act(self, action: Action) -> int:
        self._after(result := act(self._connection, self._target(), action))
        return result.changed

    def cancel(self) -> int:
        """Ends what has not ended. Returns the number of jobs."""
        return self._act(Action.CANCEL)

    def hold(self) -> int:
        """Stops what runs, and keeps it and what is yet to run from starting. Returns the number of jobs."""
        return self._act(Action.HOLD)

    def release(self) -> int:
        """Lets what is held run again. Returns the number of jobs."""
        return self._act(Action.RELEASE)

    def retry(
        self,
        *,
        inputs: StrPath | Iterable[StrPath] | None = None,
        memory: str | int | None = None,
        disk: str | int | None = None,
        timeout: Duration | None = None,
    ) -> int:
        """Runs again what did not succeed, and returns the number of jobs.

        The arguments replace the submitted ones; an input, the one at its path. For a submit or DAG file, the files
        that have changed in its folder are sent again too.
        """
        keys = {"inputs": inputs, "memory": memory, "disk": disk, "timeout": timeout}
        result, sent = retry(self._connection, self._target(), keys, Origin())
        if sent:
            log.info("the retry has these files as they are now: %s", ", ".join(sent))
        self._after(result)
        return result.changed


def amend(connection: Connection, id: str, changes: Mapping[str, object]) -> ApplicationStatus:
    amendment = Amendment()
    for key, value in changes.items():
        if value is not UNSET:
            with naming(f"{key}: "):
                setattr(amendment, key, None if value is None else LEVEL_READERS[key](value))
    return connection.call("PATCH", route("applications", id, "service-level"), ApplicationStatus, amendment)
