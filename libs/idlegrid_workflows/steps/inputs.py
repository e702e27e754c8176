"""The local files that a step's jobs are sent: inputs, archives, standard input, the program and the image."""

import posixpath
from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from idlegrid_model.errors import InvalidError
from idlegrid_model.files import merge_files
from idlegrid_model.gangs import RANK
from idlegrid_model.images import is_in_job_folder
from idlegrid_model.mounts import covering
from idlegrid_model.paths import clean_path, escape_glob, parents
from idlegrid_model.placeholders import fill, has_placeholder
from idlegrid_model.spec import Step
from idlegrid_model.sweeps import sweep_of
from idlegrid_workflows import patterns
from idlegrid_workflows.disks import Hashed, Source
from idlegrid_workflows.folders import Folder
from idlegrid_workflows.parameters import check_settled
from idlegrid_workflows.steps.context import StepContext, is_absolute
from idlegrid_workflows.steps.sweeps import SweepDraft

_OWN_FILE = ("{file}", "./{file}")
Finder = Callable[[str, str], list[Source]]
"""From a text, and the same as a glob in which the placeholders' values are escaped."""


class InputsDraft:
    def __init__(self, context: StepContext, sweep: SweepDraft) -> None:
        self._context = context
        self._sweep = sweep
        self._step, self._keys, self._folder, self._scope = context.step, context.keys, context.folder, context.scope
        self._inputs: list[Source] = []
        self._unpack: list[Source] = []
        self._job_inputs: dict[str, dict[str, list[Source]]] = {}

    def find(self) -> None:
        with self._context.at("unpack"):
            for text in self._keys.get("unpack", ()):
                self._context.refuse_earlier(
                    self._scope.fill(text), "unpack it in the command, or sweep over such files with each_file"
                )
                self._unpack += map(self._checked_archive, self._context.find_files(text))
        with self._context.at("inputs"):
            for pattern in self._keys.get("inputs", ()):
                if not self._is_own_file(pattern):
                    self._add(pattern, self._find_input)
        if "stdin" in self._keys:
            with self._context.at("stdin"):
                self._find_stdin(self._keys["stdin"])
        if self._step.transfer is not None:
            # Its program and image are among what the shared folder gives it.
            return
        if self._step.run and "/" in (program := self._scope.fill(self._step.run[0])) and not is_absolute(program):
            with self._context.at("run"):
                self._find_program(self._step.run)
        if is_in_job_folder(self._keys.get("image", "")):
            with self._context.at("image"):
                self._find_image(self._keys["image"])

    def sources(self) -> Iterator[Source]:
        yield from (*self._inputs, *self._unpack, *self._sweep.files)
        for choices in self._job_inputs.values():
            yield from (source for sources in choices.values() for source in sources)

    def parameter_folders(self) -> list[str]:
        """Where it has the files of parameters."""
        return list(filter(None, map(self._scope.file_parameter, self._context.blanks.inputs)))

    def finished(self, hashed: Hashed) -> Step:
        """The step with its files."""
        step = replace(
            self._step,
            unpack=hashed.files(self._unpack),
            each_file=hashed.files(self._sweep.files) or self._step.each_file,
            job_inputs={
                pattern: {text: hashed.files(sources) for text, sources in choices.items()}
                for pattern, choices in self._job_inputs.items()
            },
        )
        with self._context.at("inputs"):
            step.inputs = merge_files(hashed.files(self._inputs))
            _check_against_shared(step)
        return step

    def is_provided(self, pattern: str) -> bool:
        """Whether the job has this file anyway: from its sweep, an earlier step, a mount, an archive or a parameter."""
        example = self._context.example(pattern)
        path = posixpath.normpath(example)
        if self._is_own_file(pattern) or patterns.fits(path, self._context.earlier):
            return True
        if not (is_absolute(path) or path.startswith(("../", "~/"))) and covering(self._step.mount, path):
            return True
        if path.partition("/")[0] in self.parameter_folders():
            return True
        if self._context.blanks.unpack and not self._folder.has(example):
            return True
        if isinstance(self._step.each_file, str) and self._context.varies(pattern):
            return not self._candidates(pattern)
        return any(
            self._folder.disk.archive_holds(each.local, path, self._folder.locate(example)) for each in self._unpack
        )

    def _find_input(self, text: str, glob: str) -> list[Source]:
        if self._context.earlier and not self._folder.matches(text, glob):
            raise self._context.missing(text, suggest=True)
        return self._folder.find(text, glob)

    def _is_own_file(self, pattern: str) -> bool:
        return self._step.each_file is not None and pattern in _OWN_FILE

    def _find_stdin(self, pattern: str) -> None:
        if self.is_provided(pattern) or (self._step.mpi and has_placeholder(pattern, [RANK])):
            self._step.stdin = clean_path(pattern)
        elif self._context.varies(pattern):
            self._add(pattern, lambda text, _: [self._folder.find_one(text)])
            self._step.stdin = pattern
        else:
            check_settled(pattern, self._scope)
            self._inputs.append(self._folder.find_one(self._context.example(pattern)))
            self._step.stdin = self._inputs[-1].path

    def _find_program(self, command: list[str]) -> None:
        pattern = command[0]
        if self.is_provided(pattern):
            return
        if self._context.varies(pattern):
            self._add(pattern, lambda text, _: [self._folder.find_one(text)._replace(executable=True)])
            return
        check_settled(pattern, self._scope)
        path = posixpath.normpath(self._context.example(pattern))
        named = [source for source in self._inputs if source.path == path]
        program = named[0] if named else self._folder.find_one(self._context.example(pattern))
        self._inputs.insert(0, program._replace(executable=True))
        if program.path != path:
            self._step.run = [f"./{program.path}", *command[1:]]

    def _find_image(self, text: str) -> None:
        path = self._folder.job_path(text)
        if self.is_provided(text) or any(path in (each.path, *parents(each.path)) for each in self._inputs):
            return
        if text.endswith(".sif") or self._folder.has_file(text):
            self._inputs.append(self._folder.find_one(text))
        elif not (self._unpack or self._context.earlier):
            raise InvalidError(
                f"nothing puts the folder {text!r} in the job's folder; build a .sif from it, unpack an archive that"
                " holds it, or give the absolute path that it has on the workers"
            )

    def _checked_archive(self, source: Source) -> Source:
        if not self._folder.disk.is_archive(source.local):
            raise InvalidError(
                f"{str(source.local)!r} is not a ZIP or tar archive; to send it as it is, make it an input"
            )
        return source

    def _add(self, pattern: str, find: Finder) -> None:
        check_settled(pattern, self._scope)
        if not self._context.varies(pattern):
            self._inputs += find(self._context.example(pattern), self._context.example(pattern, escape_glob))
        elif self._sweep.is_later:
            self._job_inputs[pattern] = self._offer(pattern, find)
        else:
            self._job_inputs[pattern] = self._expand(pattern, find)

    def _expand(self, pattern: str, find: Finder) -> dict[str, list[Source]]:
        sweep = sweep_of(self._step)
        choices: dict[str, list[Source]] = {}
        looked_for: dict[str, str] = {}
        for position, index in enumerate(sweep.indexes):
            values = self._step.values | sweep.values(position)
            text = fill(pattern, values)
            if self._sweep.files and pattern.startswith(("{file}", "{dir}")):
                values |= _beside(self._sweep.files[position], self._folder)
            local = fill(pattern, values)
            if looked_for.setdefault(text, local) != local:
                raise InvalidError(f"{looked_for[text]!r} and {local!r} would both be {text!r} in the jobs' folders")
            if text not in choices:
                glob = fill(pattern, values, escape_glob)
                try:
                    choices[text] = find(local, glob)
                except InvalidError as error:
                    # The nearest name would be another job's file.
                    cause = error if self._folder.matches(local, glob) else self._context.missing(local, suggest=False)
                    raise InvalidError(f"job {index}: {cause}") from None
        return choices

    def _offer(self, pattern: str, find: Finder) -> dict[str, list[Source]]:
        """The values come later, so the grid gets whatever they might turn out to ask for."""
        names, filled = patterns.placeholder_names(self._step), self._scope.fill(pattern)
        texts = {text for match in self._candidates(pattern) for text in patterns.expansions(filled, names, match)}
        choices = {text: find(text, text) for text in sorted(texts) if self._folder.matches(text)}
        if not choices:
            raise InvalidError(f"no local file could be {pattern!r}; the outputs of needed steps arrive by themselves")
        return choices

    def _candidates(self, pattern: str) -> set[str]:
        globs = patterns.globs_for(self._scope.fill(pattern), patterns.placeholder_names(self._step))
        return {match for glob in globs for match in self._folder.matches(glob)}


def _beside(source: Source, folder: Folder) -> Mapping[str, str]:
    """A file from outside the folder loses its own, but its companions, such as `{file}.idx`, are still there."""
    places = {"file": source.local, "dir": source.local.parent}
    return {name: folder.disk.name_from(folder.base, local) for name, local in places.items()}


def _check_against_shared(step: Step) -> None:
    shared = {file.path: file for file in step.inputs}
    own = [file for choices in step.job_inputs.values() for files in choices.values() for file in files]
    for file in [*own, *(step.each_file if isinstance(step.each_file, list) else ())]:
        merge_files([file, shared.get(file.path, file)])
    for choices in step.job_inputs.values():
        for files in choices.values():
            merge_files(files)
