"""Which of a step's files each of its jobs needs."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from idlegrid_model.affinity import LARGE_FILE_BYTES, LargeFiles, large_files
from idlegrid_model.files import File
from idlegrid_model.modules import Module
from idlegrid_model.placeholders import fill
from idlegrid_model.spec import Step
from idlegrid_model.sweeps import Sweep

_REMEMBERED = 4096


class StepInputs:
    def __init__(
        self, spec: Step, sweep: Sweep, inherited: Sequence[File], module: Module | None, fed: Mapping[int, list[File]]
    ) -> None:
        self._fed = fed
        self._spec = spec
        self._sweep = sweep
        builds = [build.file for build in module.builds.values()] if module else []
        self.shared = large_files(chain(spec.inputs, spec.unpack, inherited, builds))
        """The large files that every job needs."""

        self._shared_bytes = sum(file.size for file in chain(spec.inputs, spec.unpack, inherited))
        self.differ = False
        """Some jobs need large files that others do not."""

        self.vary = bool(sweep.files or spec.job_inputs or spec.each_job)
        """Its jobs have files of their own, of whatever size."""

        self._by_position: dict[int, LargeFiles] = {}
        chosen = (files for choices in spec.job_inputs.values() for files in choices.values())
        for files in chain([sweep.files], fed.values(), chosen):
            self.note_own(files)

    def note_own(self, files: Iterable[File]) -> None:
        self.differ = self.differ or any(file.size >= LARGE_FILE_BYTES for file in files)

    def values(self, position: int) -> dict[str, str]:
        return self._spec.values | self._sweep.values(position)

    @property
    def has_large_files(self) -> bool:
        return self.differ or bool(self.shared)

    def chosen_for(self, position: int) -> dict[str, list[File] | None]:
        """By pattern, the job's inputs with placeholders; None where nothing was submitted for it."""
        values = self.values(position) if self._spec.job_inputs else {}
        return {pattern: choices.get(fill(pattern, values)) for pattern, choices in self._spec.job_inputs.items()}

    def own_files(self, position: int) -> list[File]:
        chosen = (file for files in self.chosen_for(position).values() for file in files or ())
        return [*self._sweep.files[position : position + 1], *chosen, *self._fed.get(position, ())]

    def bytes_of(self, position: int) -> int:
        return self._shared_bytes + (sum(file.size for file in self.own_files(position)) if self.vary else 0)

    def large_files_of(self, position: int) -> LargeFiles:
        if position not in self._by_position:
            if len(self._by_position) == _REMEMBERED:
                self._by_position.clear()
            self._by_position[position] = large_files(self.own_files(position), self.shared)
        return self._by_position[position]
