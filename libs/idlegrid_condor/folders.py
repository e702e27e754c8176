"""What the readers need of the outside world, and what they answer."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple, Protocol

from idlegrid_model.errors import InvalidError
from idlegrid_model.spec import Workflow


class Folder(Protocol):
    """The submitter's disk in a client, and the shared folder in a coordinator. Paths are folder paths."""

    @property
    def root(self) -> str:
        """As `SharedFolder.root`."""

    def read(self, path: str) -> bytes | None:
        """None if it is not a file."""

    def entries(self, path: str) -> Mapping[str, bool] | None:
        """The names in a folder, each with whether it is a folder too. None if it is not one."""

    def variable(self, name: str) -> str | None:
        """Of the submitter's environment."""

    def variable_names(self) -> list[str]: ...


class FolderView:
    """Another folder, for subclasses to show with a difference."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    @property
    def root(self) -> str:
        return self._folder.root

    def read(self, path: str) -> bytes | None:
        return self._folder.read(path)

    def entries(self, path: str) -> Mapping[str, bool] | None:
        return self._folder.entries(path)

    def variable(self, name: str) -> str | None:
        return self._folder.variable(name)

    def variable_names(self) -> list[str]:
        return self._folder.variable_names()


class MissingError(InvalidError):
    """A file or folder is not there, or a `queue` finds no items. In a DAG, an earlier node may yet mend that."""


class Reading(NamedTuple):
    workflow: Workflow
    """Without its `folder` and `platform`."""

    warnings: list[str]
    """Each starts with its file and line."""

    found: Mapping[str, bool] = MappingProxyType({})
    """What a `queue` matched, and the files that it took its items from: each with whether it is a folder."""

    places: Mapping[str, str] = MappingProxyType({})
    """For the commands that name files, where to lay the blame for one that is missing."""
