"""Where a value came from, so that an error can say where to put it right."""

from collections.abc import Iterator
from contextlib import contextmanager

from idlegrid_model.errors import ConflictError, InvalidError, TooLargeError
from idlegrid_model.spec import MAIN_STEP

KeyPath = tuple[str, ...]
"""Keys from the top of a workflow, such as ("steps", "search", "memory")."""


class Origin:
    """Python's keywords and dicts."""

    def place(self, path: KeyPath) -> list[str]:
        """The words that go before a message about this key."""
        if path[:1] == ("parameters",) and len(path) > 1:
            return [f"parameter {path[1]!r}", *path[2:]]
        if path[:1] != ("steps",) or len(path) == 1:
            return list(path)
        return [*([] if path[1] == MAIN_STEP else [f"step {path[1]!r}"]), *path[2:]]

    def line(self, path: KeyPath) -> list[str]:
        """The file and line, if there is a file."""
        return []

    def error(self, path: KeyPath, message: str) -> InvalidError:
        return InvalidError(": ".join([*self.line(path), *self.place(path), message]))

    @contextmanager
    def at(self, *path: str) -> Iterator[None]:
        try:
            yield
        except TooLargeError as error:
            raise TooLargeError(": ".join([*self.line(path), str(error)])) from None
        except (InvalidError, ConflictError) as error:
            raise self.error(path, str(error)) from None
        except OSError as error:
            raise self.error(path, f"cannot read {str(error.filename)!r}: {error.strerror}") from None


class Inside(Origin):
    """A workflow that is written out within a step of another."""

    def __init__(self, outer: Origin, path: KeyPath) -> None:
        self._outer = outer
        self._path = path

    def place(self, path: KeyPath) -> list[str]:
        return [*self._outer.place(self._path[:-1]), *super().place(path)]

    def line(self, path: KeyPath) -> list[str]:
        return self._outer.line((*self._path, *path))


class Included(Origin):
    """A file that a step of another names. Its errors lead there from that step's line."""

    def __init__(self, own: Origin, outer: Origin, path: KeyPath) -> None:
        self._own = own
        self._outer = outer
        self._path = path

    def line(self, path: KeyPath) -> list[str]:
        return [*(self._outer.line(self._path) or self._outer.place(self._path[:-1])), *self._own.line(path)]


class Lacking(Origin):
    """An argument that was not given: the line is its parameter's, and the words say where it would go."""

    def __init__(self, workflow: Origin, options: Origin) -> None:
        self._workflow = workflow
        self._options = options

    def place(self, path: KeyPath) -> list[str]:
        return self._options.place(path)

    def line(self, path: KeyPath) -> list[str]:
        return self._workflow.line(("parameters", path[-1]))
