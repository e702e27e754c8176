"""From keys or a file on this machine to what the grid is sent, with the local files that it needs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from idlegrid._arguments import WorkflowSource
from idlegrid._files.transfers import Content
from idlegrid._submission.local_files import Hashed, LocalDisk, LocalFolder, contents_of
from idlegrid_model.checks import Feature, check_overrides, check_together
from idlegrid_model.files import merge_files
from idlegrid_model.mounts import Offer
from idlegrid_model.platforms import this_platform
from idlegrid_model.spec import Overrides, Workflow
from idlegrid_workflows.drafting import Drafted, complete, draft_command, draft_workflow, encode, uses_shared_folder
from idlegrid_workflows.keys import STEP_KEYS, read_keys
from idlegrid_workflows.origins import Origin
from idlegrid_workflows.parameters import ArgumentFiles
from idlegrid_workflows.steps.warnings import of_sizes
from idlegrid_workflows.text import log

if TYPE_CHECKING:
    from idlegrid._htcondor.files import Kind
    from idlegrid._receipts import Receipt

_PYTHON = Origin()


class Submission(NamedTuple):
    workflow: Workflow
    body: bytes
    contents: dict[str, Content]
    route: str = "/applications"
    receipt: "Receipt | None" = None
    encrypts: bool = False
    signs: bool = False
    offers: tuple[Offer, ...] = ()


def prepare_command(keys: Mapping[str, object], origin: Origin = _PYTHON, *, progress: bool = False) -> Submission:
    """From one step's keys, `name`, and those that are for a whole application."""
    return _submission(draft_command(keys, origin, LocalDisk(progress=progress)), progress)


def prepare_workflow(
    workflow: WorkflowSource, options: Mapping[str, object], options_origin: Origin = _PYTHON, *, progress: bool = False
) -> Submission:
    if found := condor_kind(workflow):
        from idlegrid._htcondor.shared_folder import prepare_condor

        check_together(Feature.HTCONDOR, *filter(options.get, (Feature.ENCRYPT, Feature.SIGN, Feature.CACHE)))
        return prepare_condor(*found, options, options_origin, progress)
    files = ArgumentFiles(LocalDisk(progress=progress))
    return _submission(draft_workflow(path_or_keys(workflow), options, options_origin, files), progress)


def dry_run(workflow: WorkflowSource, *, set: Mapping[str, object] | None = None) -> dict[str, Any]:
    """Checks a workflow file or dict, and returns what would be submitted. It needs no grid."""
    return msgspec.json.decode(prepare_workflow(workflow, {"set": set}).body, type=dict[str, Any])


def condor_kind(workflow: WorkflowSource) -> "tuple[Path, Kind] | None":
    """If it is one of HTCondor's files."""
    if not isinstance(workflow, str | os.PathLike):
        return None
    from idlegrid._htcondor.files import kind_of_file

    return (Path(workflow), kind) if (kind := kind_of_file(Path(workflow))) else None


def path_or_keys(workflow: WorkflowSource) -> Path | Mapping[str, object]:
    return Path(workflow) if isinstance(workflow, str | os.PathLike) else workflow


def prepare_overrides(
    given: Mapping[str, object], origin: Origin = _PYTHON, *, progress: bool = False
) -> tuple[Overrides, dict[str, Content]]:
    keys = read_keys(given, STEP_KEYS, origin)
    for warning in of_sizes(keys):
        log.warning("%s", warning)
    with origin.at("inputs"):
        sources = [source for text in keys.pop("inputs", ()) for source in LocalFolder(Path()).find(text)]
        hashed = Hashed(sources, progress=progress)
        overrides = Overrides(inputs=merge_files(hashed.files(sources)), **keys)
    check_overrides(overrides)
    return overrides, hashed.contents


def _submission(drafted: Drafted, progress: bool) -> Submission:
    _, workflow, every = complete(drafted, this_platform())
    contents = contents_of({each.sha256: every[each.sha256] for each in workflow.files()})
    shared = drafted.draft.shared
    offers = shared.offers.all()
    if not uses_shared_folder(workflow):
        body = encode(workflow)
        return Submission(workflow, body, contents, encrypts=shared.encrypts, signs=shared.signs, offers=offers)
    from idlegrid._htcondor.files import DiskFolder
    from idlegrid._htcondor.shared_folder import with_shared_folder
    from idlegrid_condor.folders import Reading

    place = "".join(f"{line}: " for line in drafted.draft.origin.line(("steps",)))
    folder = DiskFolder(Path(drafted.draft.base))
    return with_shared_folder(Reading(workflow, []), contents, folder, place, progress)._replace(offers=offers)
