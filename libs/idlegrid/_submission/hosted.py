"""Hosted applications: a developer's workflow, to add it, and a user's arguments, to run it."""

from collections.abc import Mapping
from pathlib import Path

from idlegrid._arguments import WorkflowSource
from idlegrid._files.transfers import Content
from idlegrid._network.connection import route
from idlegrid._submission.local_files import LocalDisk, contents_of
from idlegrid._submission.prepare import Submission, condor_kind, path_or_keys
from idlegrid_model import signatures
from idlegrid_model.checks import check_workflow
from idlegrid_model.errors import InvalidError
from idlegrid_model.hosted import (
    KIND,
    HostedRun,
    HostedWorkflow,
    NewHosted,
    check_hosted,
    workflow_for,
)
from idlegrid_model.keys import NOT_FOR_HOSTED
from idlegrid_model.modules import parse_new_reference
from idlegrid_model.parameters import Scope
from idlegrid_model.platforms import parse_platform, this_platform
from idlegrid_workflows.drafting import Unset, complete, draft_workflow, encode, uses_shared_folder, with_lines
from idlegrid_workflows.keys import OPTION_KEYS, read_keys
from idlegrid_workflows.origins import Origin
from idlegrid_workflows.parameters import ArgumentFiles, blaming

_ANYWHERE = "any"
_NO_FOLDER = "cannot be hosted: its jobs work in the folder that it is submitted from, and whoever runs it has another"


def prepare_hosted(
    reference: str, workflow: WorkflowSource, platform: str | None = None, *, progress: bool = False
) -> tuple[NewHosted, dict[str, Content]]:
    name, version = parse_new_reference(reference, KIND)
    chosen = None if platform == _ANYWHERE else this_platform() if platform is None else parse_platform(str(platform))
    if found := condor_kind(workflow):
        raise InvalidError(f"{found[0]} is an HTCondor file, which {_NO_FOLDER}")
    files = ArgumentFiles(LocalDisk(progress=progress))
    drafted = draft_workflow(path_or_keys(workflow), {"name": ""}, Origin(), files, Unset.OPEN)
    if drafted.draft.shared.signs:
        raise InvalidError(signatures.NOT_FOR_HOSTED)
    if drafted.draft.shared.encrypts:
        raise InvalidError(NOT_FOR_HOSTED)
    blueprint, _, sources = complete(drafted, chosen)
    if uses_shared_folder(blueprint.workflow):
        raise InvalidError(f"a workflow whose steps have transfer or node {_NO_FOLDER}")
    new = NewHosted(name=name, version=version, description=drafted.description, blueprint=blueprint)
    with with_lines(drafted.draft):
        check_hosted(new)
    return new, contents_of(sources)


def prepare_run(
    hosted: HostedWorkflow, options: Mapping[str, object], origin: Origin, *, progress: bool = False
) -> Submission:
    """The options are those of a workflow file."""
    chosen, files, blame = (
        read_keys(options, OPTION_KEYS, origin),
        ArgumentFiles(LocalDisk(progress=progress)),
        blaming(origin, ("set",)),
    )
    if chosen.pop("sign", False):
        raise InvalidError(signatures.NOT_FOR_HOSTED)
    if chosen.pop("encrypt", False):
        raise InvalidError(NOT_FOR_HOSTED)
    arguments = files.arguments(hosted.parameters, chosen.pop("set", {}), Path(), blame)
    Scope().declaring(hosted.parameters, arguments, blame)
    run = HostedRun(set={name: each for name, each in arguments.items() if each is not None}, **chosen)
    check_workflow(workflow := workflow_for(hosted, run))
    return Submission(
        workflow, encode(run), contents_of(files.sources), route("hosted", hosted.full_reference, "applications")
    )
