"""The errors that only a client meets. The others come from the model."""

from collections.abc import Sequence

from idlegrid_model.errors import ConflictError, UnavailableError


class FileConflictError(ConflictError):
    """Fetching would replace files, or put two files at one path. `paths` names them."""

    def __init__(self, message: str, paths: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.paths = list(paths)


class NotSentError(UnavailableError):
    """No connection was made, so the request certainly had no effect."""
