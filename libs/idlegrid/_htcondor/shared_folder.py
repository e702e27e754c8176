"""The submission of a workflow whose steps pass files through a shared folder, from whichever kind of file."""

import hashlib
import logging
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from idlegrid._files.transfers import Content
from idlegrid._htcondor.files import CondorFile, DiskFolder, Kind, open_condor
from idlegrid._htcondor.survey import Survey
from idlegrid._receipts import Receipt
from idlegrid._submission.local_files import Hashed
from idlegrid._submission.prepare import Submission
from idlegrid_condor.folders import Reading
from idlegrid_model.checks import check_workflow
from idlegrid_model.errors import InvalidError, naming
from idlegrid_model.limits import bounded_priority
from idlegrid_model.platforms import this_platform
from idlegrid_model.spec import Step
from idlegrid_model.transfers import SharedFolder, mark_of
from idlegrid_workflows.drafting import encode, name_of_file
from idlegrid_workflows.keys import OPTION_KEYS, Keys, level_in, read_keys
from idlegrid_workflows.origins import Origin

log = logging.getLogger("idlegrid")


def prepare_condor(path: Path, kind: Kind, options: Mapping[str, object], origin: Origin, progress: bool) -> Submission:
    """The options are those of a workflow file."""
    file = open_with_options(path, kind, options, origin)
    return with_shared_folder(file.reading, {}, file.folder, "" if file.reading.places else f"{path}: ", progress)


def open_with_options(path: Path, kind: Kind, options: Mapping[str, object], origin: Origin) -> CondorFile:
    """Its workflow is checked, its warnings are given, and it has a folder with nothing in it yet."""
    chosen = read_keys(options, OPTION_KEYS, origin)
    file = open_condor(path, {name: values[-1] for name, values in chosen.get("set", {}).items() if values}, kind)
    read = file.reading.workflow
    for warning in dict.fromkeys(file.reading.warnings):
        log.warning("%s", warning)
    workflow = replace(
        read,
        name=chosen.get("name", read.name or name_of_file(path)),
        platform=this_platform(),
        steps={name: _with_options(step, chosen) for name, step in read.steps.items()},
        folder=SharedFolder(root=file.folder.root),
        **level_in(chosen),
    )
    with naming(f"{path}: "):
        check_workflow(workflow)
    return file._replace(reading=file.reading._replace(workflow=workflow))


def _with_options(step: Step, chosen: Keys) -> Step:
    """As with condor_submit_dag, a DAG's priority is added to its nodes' own."""
    priority = chosen.get("priority", step.priority)
    if step.node is not None and "priority" in chosen:
        priority = bounded_priority(priority + step.priority)
    return replace(
        step, priority=priority, after=chosen.get("after", step.after), reservation=chosen.get("reservation")
    )


def with_shared_folder(
    reading: Reading, contents: Mapping[str, Content], read: DiskFolder, place: str, progress: bool
) -> Submission:
    """`read` is the folder as it served to read the workflow, and `place` is what errors start with."""
    survey, workflow = Survey(DiskFolder(read.base)), reading.workflow
    with naming(place):
        take_survey(survey, reading)
    for warning in survey.warnings:
        log.warning("%s", warning)
    sources = list(survey.files.sources.values())
    hashed = Hashed(sources, progress=progress)
    files = hashed.files(sources)
    folder = SharedFolder(
        root=read.root,
        files=[*files, *map(mark_of, sorted(survey.files.marked))],
        environment=survey.disk.variables_asked,
    )
    receipt = Receipt(
        root=read.root,
        places=sorted(survey.places),
        nodes={name: step.node for name, step in workflow.walk() if step.node is not None},
        settled={path: hashlib.sha256(data).hexdigest() for path, data in read.files_read.items()},
        has_everything=survey.files.has_everything,
        sent={file.path: file.sha256 for file in files},
    )
    workflow = replace(workflow, folder=folder)
    return Submission(workflow, encode(workflow), {**contents, **hashed.contents}, receipt=receipt)


def take_survey(survey: Survey, reading: Reading, *, is_late: bool = False) -> None:
    try:
        survey.add(reading, is_late=is_late)
        survey.finish()
    except OSError as error:
        raise InvalidError(f"cannot read {str(error.filename)!r}: {error.strerror}") from None
