"""Hosted applications: a developer's workflow, to add it, and a user's arguments, to run it."""

from collections.abc import Mapping
from pathlib import Path

from idlegrid._arguments import WorkflowSource
from idlegrid._files.transfers import Content
from idlegrid._network.connection import route
from idlegrid._submission.local_files import LocalDisk, contents_of
from idlegrid._submission.prepare import Submission, condor_kind, path_or_keys
from idlegrid_model.checks import Feature, check_can_be, check_together, check_workflow
from idlegrid_model.errors import naming
from idlegrid_model.hosted import KIND, HostedRun, HostedWorkflow, NewHosted, check_hosted, workflow_for
from idlegrid_model.modules import parse_new_reference
from idlegrid_model.parameters import Scope
from idlegrid_model.platforms import parse_platform, this_platform
from idlegrid_workflows.drafting import Unset, complete, draft_workflow, encode, with_lines
from idlegrid_workflows.keys import OPTION_KEYS, read_keys
from idlegrid_workflows.origins import Origin
from idlegrid_workflows.parameters import ArgumentFiles, blaming

_ANYWHERE = "any"


def prepare_hosted(
    reference: str, workflow: WorkflowSource, platform: str | None = None, *, progress: bool = False
) -> tuple[NewHosted, dict[str, Content]]:
    name, version = parse_new_reference(reference, KIND)
    chosen = None if platform == _ANYWHERE else this_platform() if platform is None else parse_platform(str(platform))
    if found := condor_kind(workflow):
        with naming(f"{found[0]}: "):
            check_together(Feature.HOSTED, Feature.HTCONDOR)
    files = ArgumentFiles(LocalDisk(progress=progress))
    drafted = draft_workflow(path_or_keys(workflow), {"name": ""}, Origin(), files, Unset.OPEN)
    check_together(Feature.HOSTED, *drafted.draft.shared.protections)
    blueprint, _, sources = complete(drafted, chosen)
    new = NewHosted(name=name, version=version, description=drafted.description, blueprint=blueprint)
    with with_lines(drafted.draft):
        # Before the shared folder is missed, which only a submit would fill.
        check_can_be(Feature.HOSTED, blueprint.workflow)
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
    check_together(Feature.HOSTED, *(each for each in (Feature.SIGN, Feature.ENCRYPT) if chosen.pop(each, False)))
    arguments = files.arguments(hosted.parameters, chosen.pop("set", {}), Path(), blame)
    Scope().declaring(hosted.parameters, arguments, blame)
    run = HostedRun(set={name: each for name, each in arguments.items() if each is not None}, **chosen)
    check_workflow(workflow := workflow_for(hosted, run))
    return Submission(
        workflow, encode(run), contents_of(files.sources), route("hosted", hosted.full_reference, "applications")
    )
