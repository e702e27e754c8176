"""The container engine that runs jobs with an image."""

from typing import NamedTuple

from idlegrid_model.protocol import Attributes
from idlegrid_worker.runner.messages import Request

ENGINES = ("auto", "apptainer", "podman", "docker", "none")


class Engine(NamedTuple):
    attributes: Attributes
    summary: str
    """For the machine's owner."""

    def use(self, request: Request) -> None:
        """For a request with an image. Raises JobError."""


def detect_engine(choice: str, folder: str, shares: tuple[str, ...]) -> Engine:
    """`folder` is the worker's. Raises InvalidError if one was named, and does not work."""
    return Engine({"HasContainer": False}, "none")
