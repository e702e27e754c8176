"""One step on its way from keys to the form that the grid is sent."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

from msgspec.structs import replace

from idlegrid_model.blueprints import FILE_KEYS, Blanks, texts_in, values_for
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import merge_files
from idlegrid_model.gangs import RANK
from idlegrid_model.images import is_in_job_folder
from idlegrid_model.mounts import covering
from idlegrid_model.parameters import Scope
from idlegrid_model.paths import clean_path, escape_glob, parents
from idlegrid_model.placeholders import fill, has_placeholder, unknown_placeholders
from idlegrid_model.spec import ITERATION, OUTCOME, Step, Table
from idlegrid_model.sweeps import SWEEP_KEYS, sweep_of
from idlegrid_workflows import patterns
from idlegrid_workflows.arguments import script_commands, script_words
from idlegrid_workflows.disks import Hashed, Source
from idlegrid_workflows.folders import Folder
from idlegrid_workflows.keys import Keys
from idlegrid_workflows.mounts import Offers
from idlegrid_workflows.origins import Origin
from idlegrid_workflows.parameters import ArgumentFiles, check_settled, local_path
from idlegrid_workflows.tables import read_table
from idlegrid_workflows.text import decode, read_lines

_LOCAL_KEYS = (*FILE_KEYS, "stdin", "each_line", "each_row", "image", "each_job", "workflow", "set", "mount")
_UNHASHED = "0" * 64
_OWN_FILE = ("{file}", "./{file}")
_FILES_NAMED = 5
_NO_PARAMETERS = Scope()

Finder = Callable[[str, str], list[Source]]
"""From a text, and the same as a glob in which the placeholders' values are escaped."""


class StepDraft:
    """Goes through `read_sweep`, `find_inputs` and `finish`, all steps abreast.

    Meanwhile `step` has no inputs, and if it follows another item by item it has that one's sweep.
    """

    def __init__(self, name: str, keys: Keys, blanks: Blanks, folder: Folder, origin: Origin, scope: Scope) -> None:
        self.step = Step(**{key: value for key, value in keys.items() if key not in _LOCAL_KEYS})
        self.step.image = keys.get("image")
        if self.step.image is not None and self.step.transfer is None:
            self.step.image = _image_in_job(self.step.image, folder)
        if "workflow" in keys:
            # It is handed down to that workflow's steps.
            self.step.cache = False
        self.follows: str | None = keys.get("each_job")
        self.blanks = blanks
        if scope.values:
            if clash := next((name for name in self.step.values if name in scope.values), None):
                raise origin.error(("steps", name, "values"), f"{{{clash}}} is a parameter too; rename one of them")
            self.step.values = self.step.values | values_for([*texts_in(keys), *self.step.templates()], scope)
        self.out_of_reach = _NO_PARAMETERS
        """The parameters of the workflow that names its file."""

        self._scope = scope
        self._name = name
        self._keys = keys
        self._folder = folder
        self._disk = folder.disk
        self._origin = origin
        self._made: Sequence[str] = ()
        self._earlier: Sequence[str] = ()
        self._inputs: list[Source] = []
        self._unpack: list[Source] = []
        self._each_file: list[Source] = []
        self._job_inputs: dict[str, dict[str, list[Source]]] = {}
        self._sweeps_later = any(key in blanks.keys for key in SWEEP_KEYS)
        """Its jobs are known only once an earlier step has run, or its arguments are given."""

    def find_mounts(self, offers: Offers) -> None:
        if typed := self._keys.get("mount"):
            with self._at("mount"):
                found = (offers.mount(local_path(text, self._scope), self._folder) for text in typed)
                self.step.mount = list(dict.fromkeys(found))

    def read_sweep(
        self, made: Sequence[str], given: Sequence[str], leader: "StepDraft | None", arguments: ArgumentFiles
    ) -> None:
        """`made` holds globs for the outputs of the needed steps, and `given` for what its workflow gives it."""
        self._made, self._earlier = made, [*made, *given]
        if leader is not None:
            if own := next((key for key in SWEEP_KEYS if key in self._keys and key != "each_job"), None):
                raise self._origin.error(("steps", self._name, own), "with each_job, a step has the sweep it follows")
            self.step = replace(self.step, **{key: getattr(leader.step, key) for key in SWEEP_KEYS})
            self._each_file, self._sweeps_later = leader._each_file, leader._sweeps_later
            return
        lines, table = self._keys.get("each_line"), self._keys.get("each_row")
        if isinstance(lines, str):
            with self._at("each_line"):
                lines = read_lines(*self._read(lines, arguments))
        if isinstance(table, str):
            texts = [*self.step.templates(), *self._keys.get("inputs", ()), self._keys.get("stdin", "")]
            used = {word for text in texts for word in re.findall(r"(?<!\$)\{([^{}]+)\}", text)}
            with self._at("each_row"):
                table = read_table(*self._read(table, arguments), used - self._scope.values.keys())
        self.step.each_line, self.step.each_row = lines, table
        if "each_file" in self._keys:
            self._choose_files(self._keys["each_file"])

    def _choose_files(self, globs: Sequence[str]) -> None:
        with self._at("each_file"):
            if chosen := self.blanks.each_file:
                self.step.each_file = [file for pattern in chosen for file in self._scope.files_for(pattern)]
                self._sweeps_later = any(
                    self._scope.unknown.intersection(self._scope.names_in(each)) for each in chosen
                )
                return
            if (self.step.needs or self._earlier) and len(globs) == 1 and not self._is_local_only(globs[0]):
                self.step.each_file = clean_path(globs[0])
                self._sweeps_later = True
                return
            for text in globs:
                self._each_file += self._find_files(text)
        self.step.each_file = [source.as_file(_UNHASHED) for source in self._each_file]
        if self.step.mount and all(covering(self.step.mount, source.path) for source in self._each_file):
            self._sweep_in_place()

    def _sweep_in_place(self) -> None:
        """Files that lie in a mount give the jobs their placeholders, and are not sent."""
        sweep = sweep_of(self.step)
        self.step.each_row = Table(list(sweep.names), [list(sweep.row(at)) for at in range(len(sweep))])
        self.step.each_file, self._each_file = None, []

    def find_inputs(self) -> None:
        with self._at("unpack"):
            for text in self._keys.get("unpack", ()):
                self._refuse_earlier(
                    self._scope.fill(text), "unpack it in the command, or sweep over such files with each_file"
                )
                self._unpack += map(self._checked_archive, self._find_files(text))
        with self._at("inputs"):
            for pattern in self._keys.get("inputs", ()):
                if not self._is_own_file(pattern):
                    self._add(pattern, self._find_input)
        if "stdin" in self._keys:
            with self._at("stdin"):
                self._find_stdin(self._keys["stdin"])
        if self.step.transfer is not None:
            # Its program and image are among what the shared folder gives it.
            return
        if self.step.run and "/" in (program := self._scope.fill(self.step.run[0])) and not _is_absolute(program):
            with self._at("run"):
                self._find_program(self.step.run)
        if is_in_job_folder(self._keys.get("image", "")):
            with self._at("image"):
                self._find_image(self._keys["image"])

    def warnings(self) -> Iterator[str]:
        """Of local files that are sent and perhaps should not be, and the reverse."""
        sent = {source.path for source in self.sources()}
        if stale := sorted(path for path in sent if self._made and patterns.fits(path, self._made)):
            yield self._about(
                f"the local {stale[0]!r} is sent, although it fits the outputs of a needed step,"
                " which arrive by themselves; if it is left from an earlier run, take it out of inputs"
            )
        yield from map(self._about, self._parameter_warnings())
        if self.step.transfer is None:
            # A parameter's files are not among the sources.
            swept = self.step.each_file if isinstance(self.step.each_file, list) else ()
            yield from self._unsent_warnings(sent | {file.path for file in swept})

    def _unsent_warnings(self, sent: set[str]) -> Iterator[str]:
        words = [self._example(word) for word in self.step.run or script_words(self.step.shell or "")]
        program = words.pop(0) if self.step.run else ""
        if self.step.module or self.step.volunteers:
            # A bare command is then the module's, whatever has its name here.
            commands = {program, *map(self._example, script_commands(self.step.shell or ""))}
            words, program = [word for word in words if "/" in word or word not in commands], ""
        if "/" not in program and self._is_here(program) and not (self.step.image or self._disk.is_on_path(program)):
            yield self._about(f"{program!r} is looked up on the worker's PATH; to run the file here, write ./{program}")
        outputs = [self._example(pattern) for pattern in self.step.outputs]
        named = dict.fromkeys(posixpath.normpath(word) for word in words if self._is_here(word))
        option = self._origin.place(("steps", self._name, "inputs"))[-1]
        for path in [path for path in named if path not in sent][:_FILES_NAMED]:
            if not (patterns.fits(path, outputs) or self._is_provided(path)):
                yield self._about(f"{path!r} is here but is not sent; if the job reads it, add it to {option}")

    def _parameter_warnings(self) -> Iterator[str]:
        if not (self._scope.values or self.out_of_reach.values):
            return
        known = [*self._scope.values, *self.step.values, *patterns.placeholder_names(self.step), ITERATION, OUTCOME]
        for typed, close in unknown_placeholders(self.step.templates(), known).items():
            if typed in self.out_of_reach.values:
                yield f"{{{typed}}} stays as typed: a sub-workflow's file must declare it, and be given it with set"
            elif close in self._scope.values:
                yield f"{{{typed}}} is not a placeholder and stays as typed; did you mean {{{close}}}?"

    def parameter_folders(self) -> list[str]:
        """Where it has the files of parameters."""
        return list(filter(None, map(self._scope.file_parameter, self.blanks.inputs)))

    def sources(self) -> Iterator[Source]:
        yield from (*self._inputs, *self._unpack, *self._each_file)
        for choices in self._job_inputs.values():
            yield from (source for sources in choices.values() for source in sources)

    def finish(self, hashed: Hashed | None) -> Step:
        step = replace(self.step) if hashed is None else self._with_files(hashed)
        step.values = self._keys.get("values", {})
        if self.blanks.each_file:
            step.each_file = None
        if self.follows is None:
            return step
        return replace(step, **dict.fromkeys(SWEEP_KEYS) | {"each_job": self.follows})

    def _with_files(self, hashed: Hashed) -> Step:
        step = replace(
            self.step,
            unpack=hashed.files(self._unpack),
            each_file=hashed.files(self._each_file) or self.step.each_file,
            job_inputs={
                pattern: {text: hashed.files(sources) for text, sources in choices.items()}
                for pattern, choices in self._job_inputs.items()
            },
        )
        with self._at("inputs"):
            step.inputs = merge_files(hashed.files(self._inputs))
            _check_against_shared(step)
        return step

    def _at(self, key: str) -> AbstractContextManager[None]:
        return self._origin.at("steps", self._name, key)

    def _about(self, message: str) -> str:
        return str(self._origin.error(("steps", self._name), message))

    def _is_here(self, word: str) -> bool:
        """An absolute path is taken for one of the worker's."""
        return not word.startswith(("/", "~", "../")) and self._folder.has_file(word)

    def _is_earlier(self, text: str) -> bool:
        """Whether a file, folder or glob could mean outputs of the needed steps. An absolute path cannot."""
        if not self._earlier or _is_absolute(text) or text.startswith("~/"):
            return False
        if matches := self._folder.matches(text):
            return any(patterns.fits(posixpath.normpath(match), self._earlier) for match in matches)
        path = posixpath.normpath(text)
        return patterns.fits(path, self._earlier) or any(patterns.fits(glob, [path]) for glob in self._earlier)

    def _refuse_earlier(self, text: str, advice: str) -> None:
        if self._is_earlier(text):
            raise InvalidError(
                f"{text!r} fits the outputs of a needed step, but this key is read at submit, before that step runs;"
                f" {advice}. For a local file, give its absolute path"
            )

    def _find_input(self, text: str, glob: str) -> list[Source]:
        if self._earlier and not self._folder.matches(text, glob):
            raise self._missing(text, suggest=True)
        return self._folder.find(text, glob)

    def _missing(self, text: str, *, suggest: bool) -> InvalidError:
        if self._is_earlier(text):
            return InvalidError(f"{text!r} is an output of a needed step and arrives by itself; take it out of inputs")
        return self._folder.missing(text, suggest=suggest)

    def _read(self, pattern: str, arguments: ArgumentFiles) -> tuple[str, str]:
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
            return decode(self._disk.read(local), local.name), local.name
        text = local_path(pattern, self._scope)
        self._refuse_earlier(text, "have that step write a file for each job, and use each_file")
        if not self._folder.has(text):
            raise self._folder.missing(text)
        return decode(self._disk.read(self._folder.locate(text)), text), text

    def _find_files(self, pattern: str) -> list[Source]:
        text, glob = local_path(pattern, self._scope), fill(pattern, self._scope.values, escape_glob)
        if found := self._folder.find_files(text, glob):
            return found
        if self._folder.matches(text, glob):
            raise InvalidError(f"{text!r} matches only folders; for the files in one, write FOLDER/*")
        raise self._folder.missing(text)

    def _is_local_only(self, glob: str) -> bool:
        """Local matches that an earlier step could have made are taken for the leftovers of an earlier run."""
        paths = [self._folder.job_path(match) for match in self._folder.matches(self._scope.fill(glob))]
        return bool(paths) and not any(patterns.fits(path, self._earlier) for path in paths)

    def _is_own_file(self, pattern: str) -> bool:
        return self.step.each_file is not None and pattern in _OWN_FILE

    def _find_stdin(self, pattern: str) -> None:
        if self._is_provided(pattern) or (self.step.mpi and has_placeholder(pattern, [RANK])):
            self.step.stdin = clean_path(pattern)
        elif self._varies(pattern):
            self._add(pattern, lambda text, _: [self._folder.find_one(text)])
            self.step.stdin = pattern
        else:
            check_settled(pattern, self._scope)
            self._inputs.append(self._folder.find_one(self._example(pattern)))
            self.step.stdin = self._inputs[-1].path

    def _find_program(self, command: list[str]) -> None:
        pattern = command[0]
        if self._is_provided(pattern):
            return
        if self._varies(pattern):
            self._add(pattern, lambda text, _: [self._folder.find_one(text)._replace(executable=True)])
            return
        check_settled(pattern, self._scope)
        path = posixpath.normpath(self._example(pattern))
        named = [source for source in self._inputs if source.path == path]
        program = named[0] if named else self._folder.find_one(self._example(pattern))
        self._inputs.insert(0, program._replace(executable=True))
        if program.path != path:
            self.step.run = [f"./{program.path}", *command[1:]]

    def _find_image(self, text: str) -> None:
        path = self._folder.job_path(text)
        if self._is_provided(text) or any(path in (each.path, *parents(each.path)) for each in self._inputs):
            return
        if text.endswith(".sif") or self._folder.has_file(text):
            self._inputs.append(self._folder.find_one(text))
        elif not (self._unpack or self._earlier):
            raise InvalidError(
                f"nothing puts the folder {text!r} in the job's folder; build a .sif from it, unpack an archive that"
                " holds it, or give the absolute path that it has on the workers"
            )

    def _is_provided(self, pattern: str) -> bool:
        """Whether the job has this file anyway: from its sweep, an earlier step, a mount, an archive or a parameter."""
        example = self._example(pattern)
        path = posixpath.normpath(example)
        if self._is_own_file(pattern) or patterns.fits(path, self._earlier):
            return True
        if not (_is_absolute(path) or path.startswith(("../", "~/"))) and covering(self.step.mount, path):
            return True
        if path.partition("/")[0] in self.parameter_folders():
            return True
        if self.blanks.unpack and not self._folder.has(example):
            return True
        if isinstance(self.step.each_file, str) and self._varies(pattern):
            return not self._candidates(pattern)
        return any(self._disk.archive_holds(each.local, path, self._folder.locate(example)) for each in self._unpack)

    def _checked_archive(self, source: Source) -> Source:
        if not self._disk.is_archive(source.local):
            raise InvalidError(
                f"{str(source.local)!r} is not a ZIP or tar archive; to send it as it is, make it an input"
            )
        return source

    def _varies(self, pattern: str) -> bool:
        return has_placeholder(pattern, patterns.placeholder_names(self.step))

    def _example(self, pattern: str, escape: Callable[[str], str] = str) -> str:
        """As it is in the first job, if that is known."""
        sweep = sweep_of(self.step)
        own = sweep.values(0) if sweep else {name: f"{{{name}}}" for name in patterns.placeholder_names(self.step)}
        return fill(pattern, self.step.values | own, escape)

    def _add(self, pattern: str, find: Finder) -> None:
        check_settled(pattern, self._scope)
        if not self._varies(pattern):
            self._inputs += find(self._example(pattern), self._example(pattern, escape_glob))
        elif self._sweeps_later:
            self._job_inputs[pattern] = self._offer(pattern, find)
        else:
            self._job_inputs[pattern] = self._expand(pattern, find)

    def _expand(self, pattern: str, find: Finder) -> dict[str, list[Source]]:
        sweep = sweep_of(self.step)
        choices: dict[str, list[Source]] = {}
        looked_for: dict[str, str] = {}
        for position, index in enumerate(sweep.indexes):
            values = self.step.values | sweep.values(position)
            text = fill(pattern, values)
            if self._each_file and pattern.startswith(("{file}", "{dir}")):
                values |= _beside(self._each_file[position], self._folder)
            local = fill(pattern, values)
            if looked_for.setdefault(text, local) != local:
                raise InvalidError(f"{looked_for[text]!r} and {local!r} would both be {text!r} in the jobs' folders")
            if text not in choices:
                glob = fill(pattern, values, escape_glob)
                try:
                    choices[text] = find(local, glob)
                except InvalidError as error:
                    # The nearest name would be another job's file.
                    cause = error if self._folder.matches(local, glob) else self._missing(local, suggest=False)
                    raise InvalidError(f"job {index}: {cause}") from None
        return choices

    def _offer(self, pattern: str, find: Finder) -> dict[str, list[Source]]:
        """The values come later, so the grid gets whatever they might turn out to ask for."""
        names, filled = patterns.placeholder_names(self.step), self._scope.fill(pattern)
        texts = {text for match in self._candidates(pattern) for text in patterns.expansions(filled, names, match)}
        choices = {text: find(text, text) for text in sorted(texts) if self._folder.matches(text)}
        if not choices:
            raise InvalidError(f"no local file could be {pattern!r}; the outputs of needed steps arrive by themselves")
        return choices

    def _candidates(self, pattern: str) -> set[str]:
        globs = patterns.globs_for(self._scope.fill(pattern), patterns.placeholder_names(self.step))
        return {match for glob in globs for match in self._folder.matches(glob)}


def _beside(source: Source, folder: Folder) -> Mapping[str, str]:
    """A file from outside the folder loses its own, but its companions, such as `{file}.idx`, are still there."""
    places = {"file": source.local, "dir": source.local.parent}
    return {name: folder.disk.name_from(folder.base, local) for name, local in places.items()}


def _image_in_job(image: str, folder: Folder) -> str:
    return f"./{folder.job_path(image)}" if is_in_job_folder(image) else image


def _is_absolute(program: str) -> bool:
    """On any platform, since the worker's may not be this one."""
    return program.startswith(("/", "\\")) or program[1:2] == ":"


def _check_against_shared(step: Step) -> None:
    shared = {file.path: file for file in step.inputs}
    own = [file for choices in step.job_inputs.values() for files in choices.values() for file in files]
    for file in [*own, *(step.each_file if isinstance(step.each_file, list) else ())]:
        merge_files([file, shared.get(file.path, file)])
    for choices in step.job_inputs.values():
        for files in choices.values():
            merge_files(files)
