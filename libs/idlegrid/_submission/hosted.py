"""Hosted applications: a developer's workflow, to add it, and a user's arguments, to run it."""

from collections.abc import Mapping
from pathlib import Path

from idlegrid._connection import route
from idlegrid._submission.keys import OPTION_KEYS, read_keys
from idlegrid._submission.origins import Origin
from idlegrid._submission.parameters import ArgumentFiles, blaming
from idlegrid._submission.prepare import Submission, Unset, WorkflowSource, complete, draft_workflow, encode, with_lines
from idlegrid._transfers import Content
from idlegrid_model.checks import check_workflow
from idlegrid_model.hosted import (
    HostedRun,
    HostedWorkflow,
    NewHosted,
    check_hosted,
    parse_hosted_reference,
    workflow_for,
)
from idlegrid_model.parameters import Scope
from idlegrid_model.platforms import parse_platform

_ANYWHERE = "any"


def prepare_hosted(
    reference: str, workflow: WorkflowSource, platform: str | None = None, *, progress: bool = False
) -> tuple[NewHosted, dict[str, Content]]:
    name, version = parse_hosted_reference(reference)
    chosen = None if platform in (None, _ANYWHERE) else parse_platform(str(platform))
    drafted = draft_workflow(workflow, {"name": ""}, unset=Unset.OPEN, progress=progress)
    blueprint, _, contents = complete(drafted, progress)
    if platform is not None:
        blueprint.workflow.platform = chosen
    new = NewHosted(name=name, version=version, description=drafted.description, blueprint=blueprint)
    with with_lines(drafted.draft):
        check_hosted(new)
    return new, contents


def prepare_run(
    hosted: HostedWorkflow, options: Mapping[str, object], origin: Origin, *, progress: bool = False
) -> Submission:
    """The options are those of a workflow file."""
    chosen, files, blame = (
        read_keys(options, OPTION_KEYS, origin),
        ArgumentFiles(progress=progress),
        blaming(origin, ("set",)),
    )
    arguments = files.arguments(hosted.parameters, chosen.pop("set", {}), Path(), blame)
    Scope().declaring(hosted.parameters, arguments, blame)
    run = HostedRun(set={name: each for name, each in arguments.items() if each is not None}, **chosen)
    check_workflow(workflow := workflow_for(hosted, run))
    return Submission(workflow, encode(run), files.contents, route("hosted", hosted.reference, "applications"))
