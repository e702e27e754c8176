"""One job of Snakemake's, or one group of them. Paths are this machine's, as the Snakefile has them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Needs(NamedTuple):
    """All but the last are a step's keys."""

    cpus: int = 1
    memory: int | None = None
    disk: int | None = None
    gpus: int = 0
    timeout: float | None = None
    priority: int = 0
    requirements: str | None = None
    rank: str | None = None
    module: str | None = None
    image: str | None = None
    network: bool = False
    python: str | None = None
    """The version that the worker itself must have."""


class Command(NamedTuple):
    """A program, which is given a file with `text`. Both may have the marks of `places`."""

    program: tuple[str, ...]
    text: str
    suffix: str = ".sh"
    quotes_marks: bool = False
    """Whether it works whatever characters the marks come to stand for."""


@dataclass(frozen=True)
class Task:
    """What one rule does for one set of wildcards."""

    commands: list[Command]
    """More than one if a benchmark is repeated."""

    environment: Mapping[str, str] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    touched: list[str] = field(default_factory=list)
    """Those of the outputs that need not be written."""

    folders: list[str] = field(default_factory=list)
    """Those of the outputs that are declared as folders, and so may replace one."""

    pipes: list[str] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)
    timed: bool = False


@dataclass(frozen=True, eq=False)
class Errand:
    rule: str
    wildcards: str
    needs: Needs
    stages: list[list[Task]]
    """One after another. The tasks of a stage run at once."""

    inputs: list[str] = field(default_factory=list)
    attached: Mapping[str, Path] = field(default_factory=dict)
    """The plugin's own files, by their names in the job's folder."""

    unwanted: frozenset[str] = frozenset()
    """Outputs that stay on the worker."""

    def tasks(self) -> Iterator[Task]:
        return (task for stage in self.stages for task in stage)

    def is_timed(self) -> bool:
        return any(task.timed for task in self.tasks())

    def logs(self) -> list[str]:
        return list(dict.fromkeys(log for task in self.tasks() for log in task.logs))

    def outputs(self) -> list[str]:
        return [path for task in self.tasks() for path in task.outputs if path not in self.unwanted]

    def products(self) -> list[str]:
        """All that comes back after a success."""
        return list(dict.fromkeys([*self.outputs(), *self.logs()]))


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float


class Ending(NamedTuple):
    job: str | None
    """Its id, if it reached the grid."""

    failure: str | None = None
    timings: Mapping[int, list[Timing]] = {}
    """By the position of each timed task."""

    peak_memory: int = 0
