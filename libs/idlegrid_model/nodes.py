"""A node of an HTCondor DAG: a step whose jobs are read from the shared folder only when it is ready."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from idlegrid_model.limits import MAX_RETRIES


class Script(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    run: Annotated[list[str], Meta(min_length=1, description="A program and its arguments, such as $RETURN")]
    defer_status: Annotated[int, Meta(description="With this status it runs again, after defer_seconds")] | None = None
    defer_seconds: Annotated[int, Meta(ge=0, le=10**9)] = 0
    log: Annotated[str, Meta(description="A file for what it prints")] | None = None
    log_streams: Annotated[Literal["all", "stdout", "stderr"], Meta(description="What goes into log")] = "all"


class Node(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """It has one of `submit`, `text` and `dag`."""

    name: Annotated[str, Meta(max_length=1000, description="As in the DAG file; by default the step's")] = ""
    dir: Annotated[str, Meta(description="What its paths are relative to, from the shared folder")] = ""
    submit: Annotated[str, Meta(description="A submit file")] | None = None
    text: Annotated[str, Meta(description="A submit description")] | None = None
    text_origin: Annotated[str, Meta(description="FILE:LINE of that text's first line, for errors")] = ""
    dag: Annotated[str, Meta(description="A DAG file")] | None = None
    vars: Annotated[dict[str, str], Meta(description="Macros that are set before the description is read")] = {}
    appended_vars: Annotated[dict[str, str], Meta(description="Macros that replace the description's own")] = {}
    env: Annotated[dict[str, str], Meta(description="Variables for its scripts, and for getenv and $ENV()")] = {}
    parents: Annotated[list[str], Meta(description="Their names in the DAG file, if not those of its needs")] = []
    pre: Script | None = None
    post: Script | None = None
    pre_skip: Annotated[int, Meta(description="If `pre` exits with this, the node has succeeded")] | None = None
    retries: Annotated[int, Meta(ge=0, le=MAX_RETRIES, description="Of the whole node, with its scripts")] = 0
    unless_exit: int | None = None
    abort_on: Annotated[int, Meta(description="With this status the node stops its whole workflow")] | None = None
    abort_return: Annotated[int, Meta(description="If 0, the workflow has then succeeded")] | None = None
    noop: Annotated[bool, Meta(description="Only its scripts run")] = False
    done: Annotated[bool, Meta(description="It has succeeded already")] = False
    category: str | None = None
