"""An application as it is submitted: a workflow file's keys, with local files replaced by their hashes."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.checkpoints import AUTO, DEFAULT_EVERY, DEFAULT_EXIT_CODE, Saving
from idlegrid_model.files import File
from idlegrid_model.limits import MAX_ATTRIBUTES, MAX_CPUS, MAX_GPUS, MAX_REPLICAS, MAX_RETRIES
from idlegrid_model.units import parse_duration, parse_size

MAIN_STEP = "main"
"""The name of a command line's one step."""

Size = Annotated[int, Meta(gt=0, lt=2**62, description="bytes")] | Annotated[str, Meta(examples=["512M"])]
Duration = Annotated[float, Meta(gt=0, description="seconds")] | Annotated[str, Meta(examples=["10m"])]


def bytes_in(size: int | str | None) -> int:
    return parse_size(size) if isinstance(size, str) else size or 0


class Table(Struct, forbid_unknown_fields=True):
    columns: list[str]
    rows: list[list[str]]


class Step(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """One job, or with one of the five sweep forms, many."""

    run: list[str] | None = None
    shell: str | None = None
    module: str | None = None
    env: dict[str, str] = {}
    inputs: list[File] = []
    job_inputs: Annotated[
        dict[str, dict[str, list[File]]],
        Meta(description="Inputs with placeholders: for each pattern, the files for each text that it expands to"),
    ] = {}
    unpack: list[File] = []
    stdin: Annotated[str, Meta(description="A path in the job's folder, or a pattern of job_inputs")] | None = None
    outputs: list[str] = []

    array: Annotated[str, Meta(examples=["1-100", "0-90:10"])] | None = None
    each_file: Annotated[str, Meta(description="A glob over the needed steps' outputs")] | list[File] | None = None
    each_line: list[str] | None = None
    each_row: Table | None = None
    param: dict[str, list[str]] | None = None

    cpus: Annotated[int, Meta(ge=1, le=MAX_CPUS)] = 1
    memory: Size | None = None
    disk: Size | None = None
    gpus: Annotated[int, Meta(ge=0, le=MAX_GPUS)] = 0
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
    priority: Annotated[int, Meta(ge=-1_000_000, le=1_000_000)] = 0
    replicas: Annotated[int, Meta(ge=1, le=MAX_REPLICAS, description="Warehouses that keep each file")] | None = None
    needs: list[str] = []
    after: Annotated[list[str], Meta(description="Applications that must succeed first")] = []

    @property
    def memory_bytes(self) -> int:
        return bytes_in(self.memory)

    @property
    def disk_bytes(self) -> int:
        return bytes_in(self.disk)

    @property
    def timeout_seconds(self) -> float | None:
        return parse_duration(self.timeout) if isinstance(self.timeout, str) else self.timeout

    @property
    def checkpoint_paths(self) -> list[str]:
        return [self.checkpoint] if isinstance(self.checkpoint, str) else self.checkpoint

    @property
    def saving(self) -> Saving | None:
        if not self.checkpoint_paths:
            return None
        every = self.checkpoint_every
        return Saving(
            paths=tuple(path for path in self.checkpoint_paths if path != AUTO),
            every=parse_duration(every) if isinstance(every, str) else every or DEFAULT_EVERY,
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

    def templates(self) -> Iterator[str]:
        """Every text in which placeholders are replaced."""
        yield from self.run or ()
        yield from (text for text in (self.shell, self.stdin) if text is not None)
        yield from self.env.values()
        yield from self.job_inputs
        yield from self.outputs
        yield from self.checkpoint_paths


class Workflow(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(max_length=200)] = ""
    platform: Annotated[str, Meta(description="Where steps without a module run; by default, anywhere")] | None = None
    steps: dict[str, Step]

    def files(self) -> Iterator[File]:
        for step in self.steps.values():
            yield from step.files()


class Overrides(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a retry changes in the steps that it runs again. An input replaces the one with its path."""

    inputs: list[File] = []
    memory: Size | None = None
    disk: Size | None = None
    timeout: Duration | None = None
