"""Errands of one kind become one application: a sweep, with a row and inputs of its own for each."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from idlegrid._display.text import printable
from idlegrid._files.transfers import Content
from idlegrid._requirements import all_of
from idlegrid._snakemake.errands import Errand, Needs
from idlegrid._snakemake.places import in_job
from idlegrid._snakemake.wrapper import PYTHON_VARIABLE, SCRIPT, TIMINGS, empty_folders_in, script_for
from idlegrid._submission import Submission
from idlegrid._submission.local_files import Hashed, walk
from idlegrid_model.checks import check_workflow
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File, merge_files
from idlegrid_model.limits import MIB
from idlegrid_model.paths import clean_path
from idlegrid_model.platforms import this_platform
from idlegrid_model.pythons import python_program, python_requirement
from idlegrid_model.spec import MAIN_STEP, Step, Table, Workflow
from idlegrid_workflows.disks import Source
from idlegrid_workflows.drafting import encode

_JOBS_PER_APPLICATION = 200
"""So that one page lists them cheaply, however often they change."""

# Only as a job's program does the worker's Python have a name. Python ignores SIGPIPE, and bash would inherit that.
_BY_WAY_OF_PYTHON = (
    "import os, signal, sys; signal.signal(signal.SIGPIPE, signal.SIG_DFL);"
    f" os.environ['{PYTHON_VARIABLE}'] = sys.executable; os.execvp('bash', ['bash', '{SCRIPT}'])"
)


class Parcel(NamedTuple):
    errand: Errand
    files: list[File]
    contents: dict[str, Content]
    outputs: list[str]


class Packer:
    def __init__(self, folder: str, scratch: Path, token: str) -> None:
        self._folder = folder
        self._scratch = scratch
        self._token = token.encode()
        self._scripts = 0
        self._hashes: dict[tuple[int, ...], str] = {}

    def pack(self, errand: Errand) -> Parcel:
        attached = {**errand.attached, SCRIPT: self._write_script(errand)}
        sources = [source for name, local in attached.items() for source in walk(local, name)]
        for path in dict.fromkeys(errand.inputs):
            sources += walk(Path(self._folder, path), in_job(path, self._folder))
        files = [source.as_file(self._hash(source)) for source in sources]
        contents = {
            file.sha256: Content(Path(each.local), file.size) for file, each in zip(files, sources, strict=True)
        }
        outputs = [clean_path(in_job(path, self._folder)) for path in errand.products()]
        return Parcel(errand, merge_files(files), contents, list(dict.fromkeys(outputs)))

    def _write_script(self, errand: Errand) -> Path:
        self._scripts += 1
        script = self._scratch / f"{self._scripts}.sh"
        script.write_bytes(os.fsencode(script_for(errand, self._folder, empty_folders_in(errand.inputs))))
        return script

    def _hash(self, source: Source) -> str:
        """A reference that a thousand jobs need is read once. Small files may change within one tick of the clock."""
        status = os.stat(source.local)
        version = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if source.size < MIB or version not in self._hashes:
            self._check_for_token(source)
            (self._hashes[version],) = Hashed([source], progress=False).contents
        return self._hashes[version]

    def _check_for_token(self, source: Source) -> None:
        is_own = source.local.is_relative_to(self._scratch)
        if (is_own or source.size < MIB) and self._token in Path(source.local).read_bytes():
            where = "its command, params, config or envvars" if is_own else repr(str(source.local))
            raise InvalidError(f"your token for the grid is in {where}, and a worker's owner could read it there")


def batches(parcels: Iterable[Parcel]) -> Iterator[list[Parcel]]:
    """The most urgent first."""
    kinds: defaultdict[tuple[str, Needs, int, bool], list[Parcel]] = defaultdict(list)
    for parcel in sorted(parcels, key=lambda parcel: -parcel.errand.needs.priority):
        errand = parcel.errand
        kinds[errand.rule, errand.needs, len(parcel.outputs), errand.is_timed()].append(parcel)
    for alike in (each for kind in kinds.values() for each in _apart(kind)):
        yield from (alike[at : at + _JOBS_PER_APPLICATION] for at in range(0, len(alike), _JOBS_PER_APPLICATION))


def _apart(parcels: list[Parcel]) -> Iterable[list[Parcel]]:
    """Jobs may share a log, but not in one application, where a path has one writer."""
    rounds: defaultdict[int, list[Parcel]] = defaultdict(list)
    free_from: dict[str, int] = {}
    for parcel in parcels:
        number = max((free_from.get(path, 0) for path in parcel.outputs), default=0)
        rounds[number].append(parcel)
        free_from |= dict.fromkeys(parcel.outputs, number + 1)
    return rounds.values()


def submission_of(batch: list[Parcel]) -> Submission:
    first = batch[0]
    shared = set(first.files).intersection(*(parcel.files for parcel in batch))
    columns = [f"output{number}" for number in range(len(first.outputs))]
    own = {str(index): [file for file in parcel.files if file not in shared] for index, parcel in enumerate(batch)}
    step = _step(
        first.errand.needs,
        each_row=Table(["wildcards", *columns], [[printable(each.errand.wildcards), *each.outputs] for each in batch]),
        inputs=[file for file in first.files if file in shared],
        job_inputs={"{index}": own} if any(own.values()) else {},
        outputs=[f"{{{column}}}" for column in columns] + [TIMINGS] * first.errand.is_timed(),
    )
    workflow = _workflow(first.errand.rule, step)
    contents = {sha256: content for parcel in batch for sha256, content in parcel.contents.items()}
    return Submission(workflow, encode(workflow), contents)


def check_needs(needs: Needs) -> None:
    check_workflow(_workflow("", _step(needs)))


def _step(needs: Needs, **keys: Any) -> Step:
    keys |= needs._asdict()
    if (version := keys.pop("python")) is None:
        return Step(run=["bash", SCRIPT], **keys)
    keys["requirements"] = all_of([needs.requirements, python_requirement(version)])
    return Step(run=[python_program(version), "-S", "-c", _BY_WAY_OF_PYTHON], **keys)


def _workflow(rule: str, step: Step) -> Workflow:
    return Workflow(name=f"snakemake {rule}"[:200], platform=this_platform(), steps={MAIN_STEP: step})
