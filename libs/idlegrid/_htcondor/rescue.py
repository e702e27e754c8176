"""A retry of an application that has a shared folder: like a rescue DAG, it goes on with the files as they now are."""

import hashlib
import logging
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from idlegrid._files.transfers import Content
from idlegrid._htcondor.files import DiskFolder, local_path
from idlegrid._htcondor.shared_folder import take_survey
from idlegrid._htcondor.survey import Survey
from idlegrid._network.connection import Connection
from idlegrid._receipts import Receipt, find_receipt, save_receipt
from idlegrid._submission.local_files import Hashed, LocalFolder
from idlegrid_condor.folders import Reading
from idlegrid_model.files import File, merge_files
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.states import Verdict
from idlegrid_model.transfers import is_mark, is_outside, mark_of, typed_path
from idlegrid_model.views import ActionResult
from idlegrid_model.words import listing
from idlegrid_workflows.disks import Source

log = logging.getLogger("idlegrid")


class Rescue(NamedTuple):
    receipt: Receipt
    """With the places that the descriptions now name."""

    files: list[File]
    contents: dict[str, Content]


def prepare_rescue(connection: Connection, application: int, inputs: Collection[str]) -> Rescue | None:
    """None without a receipt. `inputs` are sent whether they have changed or not."""
    if (receipt := find_receipt(connection.url, connection.application(application))) is None:
        return None
    steps = connection.steps(application) if receipt.nodes else []
    succeeded = {step.name for step in steps if step.verdict is Verdict.SUCCEEDED}
    return rescue_from(receipt, succeeded, inputs, progress=connection.progress)


def rescue_from(receipt: Receipt, succeeded: Collection[str], inputs: Collection[str], *, progress: bool) -> Rescue:
    disk, known = DiskFolder(local_path(receipt.root, "")), receipt.fetched | receipt.sent
    survey = Survey(disk, known)
    if disk.root == receipt.root and disk.base.is_dir():
        steps = {name: Step(node=node) for name, node in receipt.nodes.items() if name not in succeeded}
        take_survey(survey, Reading(Workflow(steps=steps), []), is_late=True)
        # In a DAG, what one node has made may be what the user has mended for the next.
        for path in known if receipt.nodes else receipt.sent:
            if os.path.isfile(disk.local(path)):
                survey.files.add(path)
        if gone := [typed_path(path) for path in receipt.sent if not os.path.lexists(disk.local(path))]:
            log.warning("the grid still has what you have removed since the submit: %s", listing(gone))
    else:
        log.warning(
            "the folder that this was submitted from, %s, is gone, so its files stay as they were", receipt.root
        )
    for warning in survey.warnings:
        log.warning("%s", warning)
    given = {source.path: source for text in inputs for source in _named(text, disk, known)}
    found = {path: source for path, source in survey.files.sources.items() if path not in receipt.event_logs} | given
    hashed = Hashed(found.values(), progress=progress)
    changed = [
        file for file in hashed.files(found.values()) if file.path in given or file.sha256 != known.get(file.path)
    ]
    _warn_of_settled(receipt.settled, disk)
    marks = map(mark_of, sorted(survey.files.marked))
    return Rescue(
        replace(receipt, places=sorted(survey.places.union(receipt.places))),
        merge_files([*changed, *marks]),
        {file.sha256: hashed.contents[file.sha256] for file in changed},
    )


def note_rescue(connection: Connection, rescue: Rescue, result: ActionResult) -> list[str]:
    """Once the grid has taken the files. Returns their paths as the user knows them."""
    receipt, files = rescue.receipt, [file for file in rescue.files if not is_mark(file.path)]
    for file in files:
        receipt.sent[file.path], receipt.replaced[file.path] = file.sha256, result.revision
        receipt.fetched.pop(file.path, None)
    save_receipt(connection.url, result, receipt)
    return [typed_path(file.path) for file in files]


def _named(text: str, disk: DiskFolder, known: Mapping[str, str]) -> Iterator[Source]:
    """Each has its own folder path. One from outside that is new also gets the path that `-i` always gives."""
    here, there = LocalFolder(Path()), LocalFolder(disk.base)
    folder = there if there.matches(text) and not here.matches(text) else here
    for source in folder.find(text):
        path = disk.path_of(Path(source.local))
        yield source._replace(path=path)
        if is_outside(path) and path not in known:
            yield source


def _warn_of_settled(settled: Mapping[str, str], disk: DiskFolder) -> None:
    contents = {path: disk.read(path) for path in settled}
    if changed := [
        path for path, data in contents.items() if data and hashlib.sha256(data).hexdigest() != settled[path]
    ]:
        log.warning(
            "a retry goes by %s as it was at the submit; for the changes to count, submit anew", listing(changed)
        )
