"""Which of a step's files each of its jobs needs."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from msgspec.structs import replace

from idlegrid_coordinator.core.htcondor.shared_tree import SharedTree
from idlegrid_model.affinity import LARGE_FILE_BYTES, LargeFiles, large_files
from idlegrid_model.files import File
from idlegrid_model.modules import Module
from idlegrid_model.placeholders import fill, has_placeholder
from idlegrid_model.routing import Route, Source, placed_files
from idlegrid_model.spec import Step
from idlegrid_model.sweeps import Sweep
from idlegrid_model.transfers import Transfer

_REMEMBERED = 4096


class FolderInputs:
    """Jobs get the shared folder's files as those are when they are sent."""

    def __init__(
        self, transfer: Transfer, root: str, tree: SharedTree, sweep: Sweep, constants: dict[str, str], ranks: int = 0
    ) -> None:
        self._ranks = ranks
        self._transfer, self._root, self._tree, self._sweep, self._constants = transfer, root, tree, sweep, constants

        def varies(typed: str | None) -> bool:
            return len(sweep) > 1 and has_placeholder(typed or "", ("index", *sweep.names))

        inputs = [] if varies(transfer.initialdir) else [typed for typed in transfer.inputs if not varies(typed)]
        program = None if varies(transfer.program) else transfer.program
        stdin = None if varies(transfer.initialdir) or varies(transfer.stdin) else transfer.stdin
        common = replace(transfer, inputs=inputs, program=program, stdin=stdin)
        self.vary = common != transfer
        self._common = dict.fromkeys(Route(common, root, self._values(0), ranks).sources() if sweep else ())

    def route(self, position: int) -> Route:
        return Route(self._transfer, self._root, self._values(position), self._ranks)

    def common(self) -> list[File]:
        placed = {file.path: file for source in self._common for file in self._tree.gathered(source)}
        return list(placed.values())

    def own(self, position: int) -> list[File]:
        return placed_files(self._own_sources(position), self._tree) if self.vary else []

    def sample(self) -> list[File]:
        """What the first job gets. The whole folder is left out, since it changes and may be long."""
        return [] if self._transfer.whole or not self._sweep else [*self.common(), *self.own(0)]

    def missing(self, position: int) -> list[str]:
        paths = (source.path for source in self.route(position).sources())
        return [path for path in paths if self._tree.file(path) is None and not self._tree.is_folder(path)]

    def _own_sources(self, position: int) -> list[Source]:
        return [source for source in self.route(position).sources() if source not in self._common]

    def _values(self, position: int) -> dict[str, str]:
        return self._constants | self._sweep.values(position)


class StepInputs:
    def __init__(
        self,
        spec: Step,
        sweep: Sweep,
        inherited: Sequence[File],
        module: Module | None,
        fed: Mapping[int, list[File]],
        folder: FolderInputs | None = None,
    ) -> None:
        self.folder = folder
        if folder is not None and spec.transfer is not None and not spec.transfer.whole:
            inherited = [*inherited, *folder.common()]
        self._fed = fed
        self._spec = spec
        self._sweep = sweep
        builds = [build.file for build in module.builds.values()] if module else []
        self.shared = large_files(chain(spec.inputs, spec.unpack, inherited, builds))
        """The large files that every job needs."""

        self._shared_bytes = sum(file.size for file in chain(spec.inputs, spec.unpack, inherited))
        self.differ = False
        """Some jobs need large files that others do not."""

        self.vary = bool(sweep.files or spec.job_inputs or spec.each_job or (folder and folder.vary))
        """Its jobs have files of their own, of whatever size."""

        self._by_position: dict[int, LargeFiles] = {}
        chosen = (files for choices in spec.job_inputs.values() for files in choices.values())
        for files in chain([sweep.files, folder.own(0) if folder else []], fed.values(), chosen):
            self.note_own(files)

    def note_own(self, files: Iterable[File]) -> None:
        self.differ = self.differ or any(file.size >= LARGE_FILE_BYTES for file in files)

    def values(self, position: int) -> dict[str, str]:
        return self._spec.values | self._sweep.values(position)

    @property
    def has_large_files(self) -> bool:
        return self.differ or bool(self.shared)

    def _chosen_for(self, position: int) -> dict[str, list[File] | None]:
        """By pattern, the job's inputs with placeholders; None where nothing was submitted for it."""
        values = self.values(position) if self._spec.job_inputs else {}
        return {pattern: choices.get(fill(pattern, values)) for pattern, choices in self._spec.job_inputs.items()}

    def unsubmitted(self, position: int) -> list[str]:
        """The job's inputs with placeholders for which nothing was submitted."""
        values = self.values(position)
        return [fill(pattern, values) for pattern, files in self._chosen_for(position).items() if files is None]

    def stdin(self, position: int) -> str | None:
        if (pattern := self._spec.stdin) is None:
            return None
        files = self._chosen_for(position).get(pattern)
        return files[0].path if files else fill(pattern, self.values(position))

    def own_files(self, position: int) -> list[File]:
        chosen = (file for files in self._chosen_for(position).values() for file in files or ())
        taken = self.folder.own(position) if self.folder else ()
        return [*self._sweep.files[position : position + 1], *chosen, *self._fed.get(position, ()), *taken]

    def bytes_of(self, position: int) -> int:
        return self._shared_bytes + (sum(file.size for file in self.own_files(position)) if self.vary else 0)

    def large_files_of(self, position: int) -> LargeFiles:
        if position not in self._by_position:
            if len(self._by_position) == _REMEMBERED:
                self._by_position.clear()
            self._by_position[position] = large_files(self.own_files(position), self.shared)
        return self._by_position[position]
