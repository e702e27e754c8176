"""The errors that only a client meets. The others come from the model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from idlegrid_model.errors import ConflictError, GridError, UnavailableError

if TYPE_CHECKING:
    from idlegrid_model.reservations import Declined

# The commands and the library give the same errors, so advice names the option of each.
OVERWRITE_OPTION = "--overwrite (in Python, overwrite=True)"
TO_OPTION = "--to (in Python, to=FOLDER)"


class FileConflictError(ConflictError):
    """Fetching would replace files, or put two files at one path. `paths` names them."""

    def __init__(self, message: str, paths: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.paths = list(paths)


class CallFailedError(GridError):
    """An executor's call ended without returning or raising. `reason` is its job's, such as `out-of-memory`."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class DeclinedError(ConflictError):
    """A reservation is not possible as it was asked for. `alternatives` are the nearest times at which it is."""

    def __init__(self, declined: "Declined") -> None:
        super().__init__(declined)
        self.reason, self.most_cpus, self.alternatives = declined.reason, declined.most_cpus, declined.alternatives

    def __str__(self) -> str:
        return str(self.args[0].message)


class NotSentError(UnavailableError):
    """No connection was made, so the request certainly had no effect."""
