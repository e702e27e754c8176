"""The container engines that run jobs with an image."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from idlegrid_model.errors import InvalidError
from idlegrid_model.protocol import Attributes
from idlegrid_worker.runner.messages import ContainerEngine, Request

# Docker's daemon acts as root, so only the machine's owner may decide that strangers' jobs go to it.
_KINDS_BY_CHOICE = {
    "auto": ("apptainer", "podman"),
    "apptainer": ("apptainer",),
    "podman": ("podman",),
    "docker": ("docker",),
    "none": (),
}
ENGINES = tuple(_KINDS_BY_CHOICE)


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


def detect_engine(choice: str, folder: str, shares: Sequence[Path], secrets: Sequence[Path] = ()) -> Engine:
    """`folder` is the worker's, and `secrets` are its files elsewhere.

    Raises InvalidError if an engine was named, and does not work.
    """
    engine, kinds = Engine(), _KINDS_BY_CHOICE[choice]
    if sys.platform == "linux" and (programs := {kind: path for kind in kinds if (path := shutil.which(kind))}):
        from idlegrid_worker.machine.engine_trials import try_engines

        engine = Engine(*try_engines(programs, folder, list(map(str, shares)), list(map(str, secrets))))
    if choice not in ("auto", "none", *engine.working):
        absent = "it is not on PATH" if sys.platform == "linux" else "only Linux workers run containers"
        cause = engine.failures.get(choice, absent)
        raise InvalidError(f"{choice} cannot be used: {cause}; mend that, or change --containers")
    return engine
