"""A step's sweep, as far as it comes from local files."""

import re
from collections.abc import Sequence

from idlegrid_model.errors import InvalidError
from idlegrid_model.mounts import covering
from idlegrid_model.paths import clean_path
from idlegrid_model.spec import Table
from idlegrid_model.sweeps import SWEEP_KEYS, sweep_of
from idlegrid_workflows import patterns
from idlegrid_workflows.disks import Source
from idlegrid_workflows.parameters import ArgumentFiles, local_path
from idlegrid_workflows.steps.context import StepContext
from idlegrid_workflows.tables import read_table
from idlegrid_workflows.text import decode, read_lines

_UNHASHED = "0" * 64


class SweepDraft:
    def __init__(self, context: StepContext) -> None:
        self.files: list[Source] = []
        """Of each_file."""

        self.is_later = any(key in context.blanks.keys for key in SWEEP_KEYS)
        """Its jobs are known only once an earlier step has run, or its arguments are given."""

        self._context = context
        self._step, self._keys, self._folder, self._scope = context.step, context.keys, context.folder, context.scope

    def follow(self, leader: "SweepDraft") -> None:
        context = self._context
        if own := next((key for key in SWEEP_KEYS if key in context.keys and key != "each_job"), None):
            raise context.origin.error(("steps", context.name, own), "with each_job, a step has the sweep it follows")
        for key in SWEEP_KEYS:
            setattr(self._step, key, getattr(leader._step, key))
        self.files, self.is_later = leader.files, leader.is_later

    def read(self, arguments: ArgumentFiles) -> None:
        lines, table = self._keys.get("each_line"), self._keys.get("each_row")
        if isinstance(lines, str):
            with self._context.at("each_line"):
                lines = read_lines(*self._text_of(lines, arguments))
        if isinstance(table, str):
            texts = [
                *self._step.templates(),
                *self._keys.get("inputs", ()),
                self._keys.get("stdin", ""),
            ]
            used = {word for text in texts for word in re.findall(r"(?<!\$)\{([^{}]+)\}", text)}
            with self._context.at("each_row"):
                table = read_table(*self._text_of(table, arguments), used - self._scope.values.keys())
        self._step.each_line, self._step.each_row = lines, table
        if "each_file" in self._keys:
            self._choose_files(self._keys["each_file"])

    def _choose_files(self, globs: Sequence[str]) -> None:
        with self._context.at("each_file"):
            if chosen := self._context.blanks.each_file:
                self._step.each_file = [file for pattern in chosen for file in self._scope.files_for(pattern)]
                self.is_later = any(self._scope.unknown.intersection(self._scope.names_in(each)) for each in chosen)
                return
            if (self._step.needs or self._context.earlier) and len(globs) == 1 and not self._is_local_only(globs[0]):
                self._step.each_file = clean_path(globs[0])
                self.is_later = True
                return
            for text in globs:
                self.files += self._context.find_files(text)
        self._step.each_file = [source.as_file(_UNHASHED) for source in self.files]
        if self._step.mount and all(covering(self._step.mount, source.path) for source in self.files):
            self._sweep_in_place()

    def _sweep_in_place(self) -> None:
        """Files that lie in a mount give the jobs their placeholders, and are not sent."""
        sweep = sweep_of(self._step)
        self._step.each_row = Table(list(sweep.names), [list(sweep.row(at)) for at in range(len(sweep))])
        self._step.each_file, self.files = None, []

    def _text_of(self, pattern: str, arguments: ArgumentFiles) -> tuple[str, str]:
        """A file's text, and its name."""
        if (name := self._scope.file_parameter(pattern)) is not None:
            if name in self._scope.unknown:
                raise InvalidError(
                    f"this key is read from this machine now, when {{{name}}} has no value yet;"
                    " split the file in a step, and use each_file"
                )
            if len(files := self._scope.files_for(pattern)) != 1:
                raise InvalidError(f"one file is needed here, but {pattern!r} is {len(files)}")
            local = arguments.sources[files[0].sha256].local
            return decode(self._folder.disk.read(local), local.name), local.name
        text = local_path(pattern, self._scope)
        self._context.refuse_earlier(text, "have that step write a file for each job, and use each_file")
        if not self._folder.has(text):
            raise self._folder.missing(text)
        return decode(self._folder.disk.read(self._folder.locate(text)), text), text

    def _is_local_only(self, glob: str) -> bool:
        """Local matches that an earlier step could have made are taken for the leftovers of an earlier run."""
        paths = [self._folder.job_path(match) for match in self._folder.matches(self._scope.fill(glob))]
        return bool(paths) and not any(patterns.fits(path, self._context.earlier) for path in paths)
