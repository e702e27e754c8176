"""The container engines that run jobs with an image."""

import shutil
import sys
from collections.abc import Mapping
from typing import NamedTuple

from idlegrid_model.errors import InvalidError
from idlegrid_model.protocol import Attributes
from idlegrid_worker.runner.messages import ContainerEngine, Request

ENGINES = ("auto", "apptainer", "podman", "docker", "none")


class Engine(NamedTuple):
    working: Mapping[str, ContainerEngine] = {}
    failures: Mapping[str, str] = {}
    """Of those that are installed, and do not work."""

    @property
    def attributes(self) -> Attributes:
        return {
            "HasContainer": bool(self.working),
            "HasApptainer": "apptainer" in self.working,
            "HasSingularity": "apptainer" in self.working,
            "HasPodman": "podman" in self.working,
            "HasDocker": "docker" in self.working,
        }

    @property
    def summary(self) -> str:
        """For the machine's owner."""
        failures = (f"{kind} does not work: {why}" for kind, why in self.failures.items())
        return "; ".join((" and ".join(self.working) or "none", *failures))

    def use(self, request: Request) -> None:
        """For a request with an image. Raises JobError."""
        from idlegrid_worker.runner.containers.images import engine_for, parse_image

        request["engine"] = engine_for(parse_image(request["image"]), self.working)


def detect_engine(choice: str, folder: str, shares: tuple[str, ...]) -> Engine:
    """`folder` is the worker's. Raises InvalidError if one was named, and does not work."""
    kinds = ENGINES[1:-1] if choice == "auto" else () if choice == "none" else (choice,)
    programs = {kind: program for kind in kinds if sys.platform == "linux" and (program := shutil.which(kind))}
    engine = Engine()
    if programs:
        from idlegrid_worker.engine_trials import try_engines

        engine = Engine(*try_engines(programs, folder, shares))
    if len(kinds) == 1 and not engine.working:
        absent = "it is not on PATH" if sys.platform == "linux" else "only Linux workers run containers"
        raise InvalidError(
            f"{choice} cannot be used: {engine.failures.get(choice, absent)}; mend that, or change --containers"
        )
    return engine
