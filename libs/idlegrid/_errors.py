"""The errors that only a client meets. The others come from the model."""

from collections.abc import Sequence

from idlegrid_model.errors import ConflictError, GridError, UnavailableError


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


class NotSentError(UnavailableError):
    """No connection was made, so the request certainly had no effect."""
