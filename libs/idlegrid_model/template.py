"""What all of a step's jobs have in common, and how one job's values turn it into something to run."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from idlegrid_model.checkpoints import Occasion, Saving
from idlegrid_model.gangs import Ending
from idlegrid_model.mounts import Mount
from idlegrid_model.paths import CHANGED_FILES, clean_path, escape_glob
from idlegrid_model.placeholders import fill, has_placeholder
from idlegrid_model.shell import fill_script
from idlegrid_model.spec import Step
from idlegrid_model.sweeps import is_sweep
from idlegrid_model.transfers import Transfer

BASH = ("bash", "-e", "-o", "pipefail", "-c")


class OutputRule(NamedTuple):
    glob: str
    """What to keep, relative to the job's folder. A folder stands for all the files in it."""

    prefix: str
    """What goes before each file's path, once it has left the job's folder."""


class Template(Struct, kw_only=True, omit_defaults=True):
    step: str
    sweep: bool = False
    run: list[str] | None = None
    shell: str | None = None
    env: dict[str, str] = {}
    outputs: list[str] = []
    values: dict[str, str] = {}
    """Placeholders besides each job's own."""

    repetition: int = 0
    """0 outside loops. In one, outputs are also inputs; and from 2 on, earlier iterations have written them."""

    cpus: int = 1
    memory: int = 0
    gpus: int = 0
    disk: int = 0
    ranks: int = 0
    """Of an MPI job. The resources above are for each."""

    mpi_ends: Ending = "any-failure"
    timeout: float | None = None
    image: str | None = None
    network: bool = False
    mount: list[Mount] = []
    volunteers: bool = False
    saving: Saving | None = None
    transfer: Transfer | None = None
    """What to keep, however the job exits. The worker reports it by its paths in the job's folder."""

    success_code: int = 0
    key_id: str | None = None
    """The application's, if its files are encrypted."""

    @classmethod
    def of(cls, name: str, step: Step) -> Self:
        return cls(
            step=name,
            sweep=is_sweep(step),
            run=step.run,
            shell=step.shell,
            env=step.env,
            outputs=step.outputs,
            values=step.values,
            cpus=step.cpus,
            memory=step.memory_bytes,
            gpus=step.gpus,
            disk=step.disk_bytes,
            ranks=step.mpi or 0,
            mpi_ends=step.mpi_ends,
            timeout=step.timeout_seconds,
            image=step.image,
            network=step.network,
            mount=step.mount,
            volunteers=step.volunteers,
            saving=_saving_of(step),
            transfer=step.transfer,
            success_code=step.policy.success_exit_code if step.policy else 0,
        )

    def job_name(self, index: int, step: str | None = None) -> str:
        """`step` is its whole name, if it lies within another."""
        return (step or self.step) + (f"[{index}]" if self.sweep else "")

    def with_constants(self, values: Mapping[str, str]) -> Mapping[str, str]:
        return {**self.values, **values} if self.values else values

    def command(self, values: Mapping[str, str]) -> list[str]:
        """Raises InvalidError if a value cannot be put into the script."""
        values = self.with_constants(values)
        if self.shell is not None:
            return [*BASH, fill_script(self.shell, values)]
        return [fill(argument, values) for argument in self.run or ()]

    def environment(self, values: Mapping[str, str]) -> dict[str, str]:
        return {name: fill(text, self.with_constants(values)) for name, text in self.env.items()}

    def checkpoint_paths(self, values: Mapping[str, str]) -> list[str]:
        """Raises InvalidError if a value would lead one out of the job's folder."""
        values = self.with_constants(values)
        paths = self.saving.paths if self.saving else ()
        return [path if path == CHANGED_FILES else clean_path(fill(path, values)) for path in paths]

    def output_rules(self, index: int, values: Mapping[str, str]) -> list[OutputRule]:
        """Raises InvalidError if a value would lead an output out of the job's folder."""
        return [
            OutputRule(
                clean_path(fill(pattern, self.with_constants(values), escape_glob)),
                f"{self.step}/{index}/" if self.sweep and not has_placeholder(pattern, values) else "",
            )
            for pattern in self.outputs
        ]


def _saving_of(step: Step) -> Saving | None:
    """Programs that were written for HTCondor have consistent files only at the moments that they have named."""
    if (saving := step.saving) is None or step.transfer is None or not saving.paths:
        return saving
    at_exit: tuple[Occasion, ...] = () if step.checkpoint_exit_code is None else ("exit",)
    if step.checkpoint_every is not None:
        return replace(saving, occasions=("interval", "eviction", *at_exit))
    return replace(saving, occasions=at_exit or ("eviction",))
