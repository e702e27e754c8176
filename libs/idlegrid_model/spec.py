"""An application as it is submitted: a workflow file's keys, with local files replaced by their hashes."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from idlegrid_model.checkpoints import AUTO, DEFAULT_EVERY, DEFAULT_EXIT_CODE, Saving
from idlegrid_model.files import File
from idlegrid_model.gangs import Ending
from idlegrid_model.job_policies import JobPolicy
from idlegrid_model.keys import KeyId
from idlegrid_model.limits import (
    MAX_ATTRIBUTES,
    MAX_CPUS,
    MAX_GPUS,
    MAX_ITERATIONS,
    MAX_PRIORITY,
    MAX_QUORUM,
    MAX_RANKS,
    MAX_REPLICAS,
    MAX_RETRIES,
)
from idlegrid_model.mounts import Mount
from idlegrid_model.nodes import Node
from idlegrid_model.transfers import SharedFolder, Transfer
from idlegrid_model.units import parse_duration, parse_size

MAIN_STEP = "main"
"""The name of a command line's one step."""

ITERATION, OUTCOME = "iteration", "outcome"
"""The placeholders that the grid fills: in a loop, and in a step that always runs."""

LEVEL_KEYS = ("deadline", "budget", "reserve")
"""An application's service level."""

DEFAULT_MAX_ITERATIONS = 100
VOLUNTEERS_QUORUM = 2

REFRESH = "refresh"
"""As `cache`: every job runs, and later ones may reuse its result."""

Size = Annotated[int, Meta(gt=0, lt=2**62, description="bytes")] | Annotated[str, Meta(examples=["512M"])]
Duration = Annotated[float, Meta(gt=0, description="seconds")] | Annotated[str, Meta(examples=["10m"])]
Moment = Annotated[str, Meta(max_length=100, examples=["+10m", "2030-01-07T18:30:00Z"])]
Amount = Annotated[float, Meta(ge=0, le=1e15, description="In the unit of the grid's prices")]
ReservationId = Annotated[str, Meta(pattern=r"^[1-9][0-9]{0,17}$", max_length=18)]
Percentage = Annotated[str, Meta(pattern=r"^(100|[0-9]{1,2}(\.[0-9]{1,6})?)%$", examples=["5%"])]


def bytes_in(size: int | str | None) -> int:
    return parse_size(size) if isinstance(size, str) else size or 0


def seconds_in(duration: float | str | None) -> float | None:
    return parse_duration(duration) if isinstance(duration, str) else duration


class Table(Struct, forbid_unknown_fields=True):
    columns: list[str]
    rows: list[list[str]]


class Step(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """One job; with a sweep form, many; or a whole workflow."""

    run: list[str] | None = None
    shell: str | None = None
    workflow: "Workflow | None" = None
    node: Node | None = None
    module: str | None = None
    values: Annotated[dict[str, str], Meta(description="Placeholders that are the same in all of its jobs")] = {}
    env: dict[str, str] = {}
    inputs: list[File] = []
    job_inputs: Annotated[
        dict[str, dict[str, list[File]]],
        Meta(description="Inputs with placeholders: for each pattern, the files for each text that it expands to"),
    ] = {}
    unpack: list[File] = []
    stdin: Annotated[str, Meta(description="A path in the job's folder, or a pattern of job_inputs")] | None = None
    outputs: list[str] = []
    mount: Annotated[list[Mount], Meta(description="Folders that a client serves while its jobs run")] = []
    transfer: Transfer | None = None

    array: Annotated[str, Meta(examples=["1-100", "0-90:10"])] | None = None
    each_file: Annotated[str, Meta(description="A glob over the needed steps' outputs")] | list[File] | None = None
    each_line: list[str] | None = None
    each_row: Table | None = None
    param: dict[str, list[str]] | None = None
    each_job: Annotated[str, Meta(description="A needed sweep, which this one follows item by item")] | None = None

    cpus: Annotated[int, Meta(ge=1, le=MAX_CPUS)] = 1
    memory: Size | None = None
    disk: Size | None = None
    gpus: Annotated[int, Meta(ge=0, le=MAX_GPUS)] = 0
    mpi: Annotated[int, Meta(ge=1, le=MAX_RANKS, description="Ranks, each with the resources above")] | None = None
    mpi_ends: Annotated[Ending, Meta(description="What ends an MPI job before all its ranks have")] = "any-failure"
    reservation: ReservationId | None = None
    requirements: Annotated[str, Meta(description="A ClassAd expression that a worker must satisfy")] | None = None
    rank: Annotated[str, Meta(description="A ClassAd expression; workers that score higher are preferred")] | None = (
        None
    )
    attr: Annotated[dict[str, str], Meta(max_length=MAX_ATTRIBUTES, description="ClassAd expressions, by name")] = {}
    timeout: Duration | None = None
    image: Annotated[str, Meta(max_length=1000, description="A container image to run in")] | None = None
    network: Annotated[bool, Meta(description="It needs the network, so runs only where that is allowed")] = False
    checkpoint: Annotated[str | list[str], Meta(description="Paths that follow it to its next attempt, or auto")] = []
    checkpoint_every: Duration | None = None
    checkpoint_exit_code: (
        Annotated[int, Meta(ge=1, le=255, description="With this status it is saved and started again")] | None
    ) = None
    retries: Annotated[int, Meta(ge=0, le=MAX_RETRIES)] = 0
    quorum: Annotated[int, Meta(ge=1, le=MAX_QUORUM, description="Machines that must give the same result")] | None = (
        None
    )
    volunteers: Annotated[bool, Meta(description="Strangers' browsers may run it; its quorum is then 2")] = False
    flock: Annotated[bool, Meta(description="It may run in another grid, if it cannot start in this one")] = True
    policy: JobPolicy | None = None
    priority: Annotated[int, Meta(ge=-MAX_PRIORITY, le=MAX_PRIORITY)] = 0
    replicas: Annotated[int, Meta(ge=1, le=MAX_REPLICAS, description="Warehouses that keep each file")] | None = None
    needs: list[str] = []
    after: Annotated[list[str], Meta(description="Applications that must succeed first")] = []

    when: Annotated[str, Meta(description="A ClassAd expression over the needed steps' results")] | None = None
    until: Annotated[str, Meta(description="It is repeated until its own result satisfies this")] | None = None
    max_iterations: Annotated[int, Meta(ge=1, le=MAX_ITERATIONS)] | None = None
    always: Annotated[bool, Meta(description="It runs once all other steps have ended, however")] = False
    max_running: Annotated[int, Meta(ge=1, le=2**31, description="How many of its jobs run at once")] | None = None
    max_failures: Annotated[int, Meta(ge=0, le=2**31, description="Failed jobs that it tolerates")] | Percentage = 0
    cache: (
        Annotated[bool, Meta(description="Reuse this user's earlier results of the same jobs")] | Literal["refresh"]
    ) = False
    speculate: Annotated[bool, Meta(description="A straggler may get a second attempt elsewhere")] = False
    estimate: Duration | None = None

    @property
    def unfolds(self) -> bool:
        """It has no jobs of its own, but steps that are made when it is reached."""
        return self.workflow is not None or self.until is not None or self.node is not None

    @property
    def quorum_size(self) -> int:
        return self.quorum or (VOLUNTEERS_QUORUM if self.volunteers else 1)

    @property
    def iteration_limit(self) -> int:
        return self.max_iterations or DEFAULT_MAX_ITERATIONS

    def body(self) -> Self:
        """What a loop of one step repeats."""
        return replace(self, until=None, max_iterations=None, when=None, needs=[], after=[])

    def tolerates(self, failures: int, jobs: int) -> bool:
        if isinstance(self.max_failures, int):
            return failures <= self.max_failures
        return failures * 100 / jobs <= float(self.max_failures.removesuffix("%"))

    @property
    def memory_bytes(self) -> int:
        return bytes_in(self.memory)

    @property
    def disk_bytes(self) -> int:
        return bytes_in(self.disk)

    @property
    def timeout_seconds(self) -> float | None:
        return seconds_in(self.timeout)

    @property
    def checkpoint_paths(self) -> list[str]:
        return [self.checkpoint] if isinstance(self.checkpoint, str) else self.checkpoint

    @property
    def saving(self) -> Saving | None:
        if not self.checkpoint_paths:
            return None
        return Saving(
            paths=tuple(path for path in self.checkpoint_paths if path != AUTO),
            every=DEFAULT_EVERY if (every := seconds_in(self.checkpoint_every)) is None else every,
            exit_code=self.checkpoint_exit_code or DEFAULT_EXIT_CODE,
        )

    def files(self) -> Iterator[File]:
        """Every file that was submitted with the step."""
        yield from self.inputs
        yield from self.unpack
        if isinstance(self.each_file, list):
            yield from self.each_file
        for choices in self.job_inputs.values():
            for files in choices.values():
                yield from files

    def with_files(self, replacements: Mapping[str, File]) -> Self:
        """By path."""
        return self.map_files(lambda file: replacements.get(file.path, file))

    def map_files(self, change: Callable[[File], File]) -> Self:
        def renewed(files: list[File]) -> list[File]:
            return list(map(change, files))

        return replace(
            self,
            inputs=renewed(self.inputs),
            unpack=renewed(self.unpack),
            each_file=renewed(self.each_file) if isinstance(self.each_file, list) else self.each_file,
            job_inputs={
                pattern: {text: renewed(files) for text, files in choices.items()}
                for pattern, choices in self.job_inputs.items()
            },
        )

    def expressions(self) -> Iterator[str]:
        yield from (text for text in (self.requirements, self.rank, self.when, self.until) if text is not None)
        yield from self.attr.values()
        yield from (text for _, text in self.policy.expressions()) if self.policy else ()

    def templates(self) -> Iterator[str]:
        """Every text in which placeholders are replaced."""
        yield from self.run or ()
        yield from (text for text in (self.shell, self.stdin) if text is not None)
        yield from self.env.values()
        yield from self.job_inputs
        yield from self.outputs
        yield from self.checkpoint_paths
        yield from self.transfer.texts() if self.transfer else ()


class Workflow(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(max_length=200)] = ""
    platform: Annotated[str, Meta(description="Where steps without a module run; by default, anywhere")] | None = None
    steps: dict[str, Step]
    folder: Annotated[SharedFolder, Meta(description="For steps with transfer or node; only outermost")] | None = None
    categories: Annotated[
        dict[str, Annotated[int, Meta(ge=1)]], Meta(description="How many nodes of each may have their jobs out")
    ] = {}
    key_id: Annotated[KeyId, Meta(description="From POST /keys, if its files are encrypted; only outermost")] | None = (
        None
    )
    deadline: Annotated[Moment, Meta(description="When it should have ended; only outermost")] | None = None
    budget: Annotated[Amount, Meta(description="The most that it may cost; only outermost")] | None = None
    reserve: Annotated[bool, Meta(description="Reserve what its deadline needs; only outermost")] = False

    def walk(self) -> Iterator[tuple[str, Step]]:
        """Its steps and those of its sub-workflows, whose names are `outer.inner`."""
        for name, step in self.steps.items():
            yield name, step
            if step.workflow is not None:
                yield from ((f"{name}.{inner}", each) for inner, each in step.workflow.walk())

    def files(self) -> Iterator[File]:
        for _, step in self.walk():
            yield from step.files()
        yield from self.folder.files if self.folder else ()


class Overrides(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a retry changes in the steps that it runs again. An input replaces the one with its path.

    In an application with a shared folder, the inputs go into that.
    """

    inputs: list[File] = []
    memory: Size | None = None
    disk: Size | None = None
    timeout: Duration | None = None
