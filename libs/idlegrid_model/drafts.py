"""A workflow as people write it, and what the api reads from that."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from idlegrid_model.files import File, Sha256
from idlegrid_model.parameters import Parameter
from idlegrid_model.spec import Workflow


class Written(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Either `command`, or one or both of `file` and `text`."""

    command: Annotated[dict[str, Any], Meta(description="One step's keys, `name`, and a service level's")] | None = None
    file: Annotated[str, Meta(description="The path of the workflow file, where its own paths start")] | None = None
    text: Annotated[str, Meta(description="That file's YAML or JSON; it need not then be among `files`")] | None = None
    options: Annotated[
        dict[str, Any], Meta(description="For a workflow: such as name, priority, after and deadline")
    ] = {}
    set: Annotated[dict[str, str | bool | list[File]], Meta(description="A workflow's arguments")] = {}
    platform: Annotated[str, Meta(description="Where steps without a module run; by default, anywhere")] | None = None
    time_zone: Annotated[str, Meta(max_length=100, description="Of a deadline that has no offset")] = "UTC"
    files: Annotated[list[File], Meta(description="All that paths and globs can find. They need not be uploaded")] = []
    contents: Annotated[dict[Sha256, bytes], Meta(description="Of files that must be read, and are not uploaded")] = {}


class DraftStep(Struct, kw_only=True):
    name: str
    needs: list[str]
    jobs: Annotated[int, Meta(description="Null if that is known only once other steps have run")] | None
    command: Annotated[list[str], Meta(description="Its first job's, cut short if long; placeholders may remain")]


class Draft(Struct, kw_only=True):
    """It has `workflow`, or else `error` or `unread`."""

    workflow: Annotated[Workflow, Meta(description="To post to /applications, once its files are uploaded")] | None = (
        None
    )
    error: Annotated[str, Meta(description="The first mistake, with its key, or its file and line")] | None = None
    unread: Annotated[File, Meta(description="Upload this file, or put it in `contents`, and ask again")] | None = None
    description: str = ""
    parameters: Annotated[dict[str, Parameter], Meta(description="Null if reading did not get so far")] | None = None
    warnings: list[str] = []
    hashes: Annotated[list[Sha256], Meta(description="Of the files that the workflow needs")] = []
    jobs: Annotated[int, Meta(description="Those known now, before any step is skipped or repeated")] = 0
    jobs_may_grow: Annotated[bool, Meta(description="It has a loop, or a sweep over earlier outputs")] = False
    step_count: Annotated[int, Meta(description="Those that run a command")] = 0
    steps: Annotated[list[DraftStep], Meta(description="The first 100 of those")] = []
