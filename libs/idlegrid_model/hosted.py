"""Hosted applications: named, versioned workflows that others run with their own arguments."""

import hashlib
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from idlegrid_model.blueprints import Blueprint, bind, stand_ins
from idlegrid_model.checks import Feature, check_can_be, check_workflow
from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.files import File, check_paths
from idlegrid_model.limits import MAX_HOSTED_BYTES, MAX_PRIORITY
from idlegrid_model.modules import Module, ModuleReference, parse_reference
from idlegrid_model.moments import seconds_ahead
from idlegrid_model.parameters import Argument, Parameter
from idlegrid_model.sharing import Audience
from idlegrid_model.spec import LEVEL_KEYS, Amount, Moment, ReservationId, Step, Workflow
from idlegrid_model.units import format_size

KIND = "hosted application"


class Hosted(Struct, kw_only=True):
    name: str
    version: str
    owner: str
    created: datetime
    description: str
    platform: Annotated[str | None, Meta(description="Where its steps without a module run; null for anywhere")]
    parameters: dict[str, Parameter]
    shared_with: Audience | None = None

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def full_reference(self) -> str:
        """It means the same to every user."""
        return f"{self.owner}/{self.reference}"


class HostedWorkflow(Hosted, kw_only=True):
    """With all that it takes to run it."""

    blueprint: Blueprint
    modules: Annotated[
        dict[str, Module], Meta(description="What its steps' modules stood for, if the caller may use them")
    ]
    digest: str
    size: int

    def summary(self) -> Hosted:
        return Hosted(**{name: getattr(self, name) for name in Hosted.__struct_fields__})


class NewHosted(Struct, kw_only=True, forbid_unknown_fields=True):
    name: str
    version: Annotated[str, Meta(description="By default the highest if it is the same, or else the next")] | None = (
        None
    )
    description: str = ""
    blueprint: Blueprint


class HostedRun(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    set: Annotated[
        dict[str, str | int | float | bool | File | list[File]],
        Meta(description="By parameter. Only a string keeps its spelling, as in 007 or 1.10"),
    ] = {}
    name: Annotated[str, Meta(max_length=200, description="By default NAME@VERSION")] | None = None
    priority: Annotated[int, Meta(ge=-MAX_PRIORITY, le=MAX_PRIORITY)] | None = None
    after: list[str] = []
    cache: bool | Literal["refresh"] | None = None
    reservation: ReservationId | None = None
    deadline: Moment | None = None
    budget: Amount | None = None
    reserve: bool | None = None


def parse_hosted_reference(text: str) -> ModuleReference:
    return parse_reference(text, KIND)


def check_hosted(new: NewHosted) -> Workflow:
    """Returns what it is with its defaults, and stand-ins for the other arguments."""
    if (size := len(msgspec.json.encode(new))) > MAX_HOSTED_BYTES:
        raise TooLargeError(
            f"describing this takes {format_size(size)}, and the limit on a hosted application is"
            f" {format_size(MAX_HOSTED_BYTES)}; pack its many files into an archive, or make a sweep's list in a step"
        )
    blueprint = new.blueprint
    check_paths(blueprint.files())
    check_workflow(trial := bind(blueprint, stand_ins(blueprint.form.parameters)))
    check_can_be(Feature.HOSTED, trial)
    if trial.deadline is not None and seconds_ahead(trial.deadline) is None:
        raise InvalidError("a hosted application's deadline counts from each submit, so give a duration such as 2h")
    return trial


def digest_of(new: NewHosted, modules: dict[str, Module]) -> str:
    """Equal for two that would do the same."""
    pinned = {name: (module.full_reference, module.created) for name, module in modules.items()}
    return hashlib.sha256(msgspec.json.encode((new.description, new.blueprint, pinned))).hexdigest()


def workflow_for(hosted: HostedWorkflow, run: HostedRun) -> Workflow:
    workflow = bind(hosted.blueprint, {name: _argument(value) for name, value in run.set.items()})
    steps = {name: replace(_with_options(step, run), after=run.after) for name, step in workflow.steps.items()}
    level = {key: value for key in LEVEL_KEYS if (value := getattr(run, key)) is not None}
    return replace(workflow, name=hosted.reference[:200] if run.name is None else run.name, steps=steps, **level)


def _argument(value: str | float | File | list[File]) -> Argument:
    if isinstance(value, File):
        return [value]
    return value if isinstance(value, str | list) else str(value).lower()


def _with_options(step: Step, run: HostedRun) -> Step:
    step = replace(step, priority=step.priority if run.priority is None else run.priority)
    step.reservation = run.reservation
    if step.workflow is not None:
        steps = {name: _with_options(each, run) for name, each in step.workflow.steps.items()}
        step.workflow = replace(step.workflow, steps=steps)
    elif run.cache is not None:
        step.cache = run.cache
    return step
