"""A workflow on its way from keys to the form that the grid is sent, with the workflows that are its steps."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from idlegrid_model.blueprints import Blanks, Form, inner_arguments
from idlegrid_model.checks import Feature, check_depth, check_step_count
from idlegrid_model.errors import InvalidError
from idlegrid_model.graphs import CycleError, check_links, step_order
from idlegrid_model.limits import MAX_WORKFLOW_DEPTH
from idlegrid_model.parameters import Parameter, Scope
from idlegrid_model.paths import escape_glob
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.words import suggestion
from idlegrid_workflows.disks import Disk, Hashed
from idlegrid_workflows.folders import CURRENT, Folder
from idlegrid_workflows.keys import WORKFLOW_KEYS, Keys, level_in, read_keys
from idlegrid_workflows.mounts import Offers
from idlegrid_workflows.origins import Included, Inside, KeyPath, Origin
from idlegrid_workflows.parameters import ArgumentFiles, blaming, local_path, read_parameters, read_step
from idlegrid_workflows.patterns import output_globs
from idlegrid_workflows.rebasing import offset_between, rebased
from idlegrid_workflows.steps import StepDraft

_HANDED_DOWN = ("priority", "cache", "reservation")
_NO_BLANKS = (Blanks(), Blanks(form=Form()))


@dataclass
class Shared:
    """What all the workflows of one application have in common."""

    arguments: ArgumentFiles
    steps: list[StepDraft] = field(default_factory=list)
    contents: dict[PurePath, tuple[Origin, object]] = field(default_factory=dict)
    """Of the workflow files that have been read."""

    offers: Offers = field(default_factory=Offers)
    encrypts: bool = False
    signs: bool = False
    """An option asks for it, or any one of the workflows."""

    level: Keys = field(default_factory=dict)
    """The outermost workflow's deadline and budget, or the options'."""

    @property
    def protections(self) -> list[Feature]:
        return [Feature.ENCRYPT] * self.encrypts + [Feature.SIGN] * self.signs

    @property
    def disk(self) -> Disk:
        return self.arguments.disk

    def read(self, path: PurePath) -> tuple[Origin, object]:
        from idlegrid_workflows.workflow_file import WorkflowFile

        if path not in self.contents:
            file = WorkflowFile(self.disk, path)
            self.contents[path] = file, file.content()
        return self.contents[path]

    def count_steps(
        self, workflow: object, base: PurePath, counts: dict[tuple[int, PurePath], int], depth: int = 1
    ) -> int:
        """At least so many, going through each file once, however often it is named. Drafting finds the mistakes."""
        if isinstance(workflow, str) and "{" not in workflow:
            try:
                path = Folder(self.disk, base).find_one(workflow).local
                workflow, base = self.read(path)[1], path.parent
            except InvalidError:
                return 0
        steps = workflow.get("steps") if isinstance(workflow, Mapping) and depth <= MAX_WORKFLOW_DEPTH else None
        if not isinstance(steps, Mapping):
            return 0
        if (key := (id(steps), base)) not in counts:
            counts[key] = 0
            inner = (step["workflow"] for step in steps.values() if isinstance(step, Mapping) and "workflow" in step)
            counts[key] = len(steps) + sum(self.count_steps(each, base, counts, depth + 1) for each in inner)
        return counts[key]


@dataclass(frozen=True)
class Context:
    """Where a workflow's keys were found, and what those around it have decided for it."""

    shared: Shared
    origin: Origin
    base: PurePath = CURRENT
    root: PurePath = CURRENT
    """The outermost workflow's base."""

    defaults: Keys = field(default_factory=dict)
    chosen: Keys = field(default_factory=dict)
    """Options, which replace the steps' own keys."""

    parameters: dict[str, Parameter] = field(default_factory=dict)
    scope: Scope = field(default_factory=Scope)
    files: tuple[PurePath, ...] = ()
    """Its own and those that lead to it."""

    depth: int = 1

    def in_file(self, path: PurePath, origin: Origin) -> "Context":
        root = path.parent if self.depth == 1 else self.root
        return replace(self, origin=origin, base=path.parent, root=root, files=(*self.files, path), scope=Scope())


class WorkflowDraft:
    def __init__(self, steps: Mapping[str, tuple[Keys, Blanks]], context: Context) -> None:
        self.origin = context.origin
        self.shared = context.shared
        self.base = context.base
        self.categories: dict[str, int] = {}
        self._parameters = context.parameters
        self._has_scope = bool(context.scope.values)
        self._keys = {name: keys for name, (keys, _) in steps.items()}
        folder = Folder(self.shared.disk, context.base)
        self._steps = {name: StepDraft(name, *step, folder, self.origin, context.scope) for name, step in steps.items()}
        for draft in self._steps.values():
            draft.find_mounts(self.shared.offers)
        self.shared.steps += self._steps.values()
        with self.origin.at("steps"):
            check_step_count(len(self.shared.steps))
        self._inner: dict[str, WorkflowDraft] = {}
        for name, keys in self._keys.items():
            if "workflow" in keys:
                self._inner[name] = self._read_inner(name, keys, context)
            elif "set" in keys:
                raise self.origin.error(("steps", name, "set"), "this is for a step that is a workflow")
        self._order = self._checked_order()

    @classmethod
    def of(cls, top: Keys, context: Context) -> "WorkflowDraft":
        """From the keys at the top of a workflow. The context has its parameters already."""
        context = replace(context, defaults=context.defaults | _handed_down(top))
        context.shared.encrypts |= any(keys.get("encrypt") for keys in (top, context.chosen))
        context.shared.signs |= any(keys.get("sign") for keys in (top, context.chosen))
        if not top.get("steps"):
            raise InvalidError(
                ": ".join([*context.origin.line(("steps",)), *context.origin.place(()), "the workflow has no steps"])
            )
        if context.depth > 1 and top.get("after"):
            raise context.origin.error(
                ("after",), "this is not for a sub-workflow; put it on the step that is the workflow"
            )
        if context.depth == 1:
            context.shared.level = level_in(top | context.chosen)
        elif key := next(iter(level_in(top)), None):
            raise context.origin.error((key,), "this is for the whole application; put it in the outermost workflow")
        after = [*top.get("after", ()), *context.chosen.get("after", ())]
        steps = {}
        for name, given in top["steps"].items():
            own, blanks = read_step(given, context.scope, context.origin, ("steps", name))
            keys = context.defaults | own | _handed_down(context.chosen)
            keys["after"] = list(dict.fromkeys([*own.get("after", ()), *after]))
            if "each_job" in own:
                keys["needs"] = list(dict.fromkeys([own["each_job"], *own.get("needs", ())]))
            steps[name] = keys | _from_outermost(own, context), blanks
        draft = cls(steps, context)
        draft.categories = top.get("categories", {})
        return draft

    def parts(self) -> Iterator[tuple[str, Keys, Step, "WorkflowDraft | None"]]:
        """In order, each step's name, keys, draft and sub-workflow."""
        for name in self._order:
            yield name, self._keys[name], self._steps[name].step, self._inner.get(name)

    def read_sweeps(self, given: Sequence[str] = ()) -> list[str]:
        """`given` has globs for the files that all its steps get. Returns globs for its own outputs."""
        outputs: dict[str, list[str]] = {}
        for name in self._order:
            draft = self._steps[name]
            made = [glob for need in draft.step.needs for glob in outputs[need]]
            draft.read_sweep(made, given, self._steps.get(draft.follows or ""), self.shared.arguments)
            if name in self._inner:
                draft.inputs.find()
                inputs = [
                    *(escape_glob(source.path) for source in draft.inputs.sources()),
                    *draft.inputs.parameter_folders(),
                ]
                outputs[name] = self._inner[name].read_sweeps([*given, *made, *inputs])
            else:
                outputs[name] = output_globs(name, draft.step)
        needed = {need for draft in self._steps.values() for need in draft.step.needs}
        return [glob for name, globs in outputs.items() if name not in needed for glob in globs]

    def commands(self) -> Iterator[StepDraft]:
        """The steps that are not workflows."""
        for name, draft in self._steps.items():
            yield from self._inner[name].commands() if name in self._inner else [draft]

    def steps(self, hashed: Hashed | None = None) -> dict[str, Step]:
        """Without `hashed` they have no inputs, and can be checked before any file is read."""
        steps = {name: draft.finish(hashed) for name, draft in self._steps.items()}
        for name, inner in self._inner.items():
            steps[name].workflow = Workflow(steps=inner.steps(hashed), categories=inner.categories)
        return steps

    def form(self) -> Form:
        steps = {}
        for name, draft in self._steps.items():
            if name in self._inner:
                form = draft.blanks.form = self._inner[name].form()
                form.inherits = self._has_scope and isinstance(self._keys[name]["workflow"], Mapping)
            if draft.blanks not in _NO_BLANKS:
                steps[name] = draft.blanks
        return Form(parameters=self._parameters, steps=steps)

    def line_of(self, name: str, message: str) -> list[str]:
        """Of a step, `outer.inner`; or of the first of its keys that the message names."""
        own, _, inner = name.partition(".")
        if inner and own in self._inner:
            return self._inner[own].line_of(inner, message)
        keys = self._keys[name] | self._steps[name].blanks.keys if name in self._keys else {}
        words = re.findall(r"\w+", re.sub(r"(?<!\w)'[^']*'", "", message))
        named = (word for word in words if word in keys and word != "workflow")
        return self.origin.line(("steps", name, next(named, "")))

    def _checked_order(self) -> list[str]:
        steps = {name: draft.step for name, draft in self._steps.items()}
        for name, draft in self._steps.items():
            if (unknown := next((need for need in draft.step.needs if need not in steps), None)) is not None:
                key = "each_job" if unknown == draft.follows else "needs"
                raise self.origin.error(("steps", name, key), f"{unknown!r} is not a step{suggestion(unknown, steps)}")
            try:
                check_links(name, draft.step, steps)
            except InvalidError as error:
                place = [*self.line_of(name, str(error)), *self.origin.place(("steps", name))]
                raise InvalidError(": ".join([*place, str(error)])) from None
        try:
            return step_order(steps)
        except CycleError as error:
            raise InvalidError(": ".join([*self.origin.line(("steps", error.steps[0], "needs")), str(error)])) from None

    def _read_inner(self, name: str, keys: Keys, around: Context) -> "WorkflowDraft":
        around = replace(
            around, defaults=_handed_down(keys), chosen=_handed_down(around.chosen), depth=around.depth + 1
        )
        path, source = ("steps", name, "workflow"), keys["workflow"]
        with self.origin.at(*path):
            check_depth(around.depth)
            file = _checked_file(source, around) if isinstance(source, str) else None
        if file is None:
            context = replace(around, origin=Inside(self.origin, path))
        else:
            origin, source = self._read_file(file, path)
            context = around.in_file(file, origin)
        top = read_keys(source, WORKFLOW_KEYS, context.origin)
        files, given, blame = self.shared.arguments, keys.get("set", {}), blaming(self.origin, ("steps", name, "set"))
        parameters = read_parameters(top.get("parameters", {}), context.origin, context.base, files, given)
        blanks = self._steps[name].blanks
        blanks.set = files.arguments(parameters, given, around.base, blame, around.scope)
        with self.origin.at("steps", name, "set"):
            arguments = inner_arguments(blanks.set, parameters, around.scope)
        scope = context.scope.declaring(parameters, arguments, blame)
        inner = self.of(top, replace(context, parameters=parameters, scope=scope))
        for draft in inner._steps.values() if file else ():
            draft.out_of_reach = around.scope
        return inner

    def _read_file(self, file: PurePath, path: KeyPath) -> tuple[Origin, object]:
        try:
            own, content = self.shared.read(file)
        except InvalidError as error:
            raise type(error)(": ".join([*Included(Origin(), self.origin, path).line(()), str(error)])) from None
        return Included(own, self.origin, path), content


def _handed_down(keys: Keys) -> Keys:
    return {key: keys[key] for key in _HANDED_DOWN if key in keys}


def _from_outermost(keys: Keys, context: Context) -> Keys:
    """A file's paths start at its own folder, but the shared folder is that of the outermost workflow."""
    if context.base == context.root:
        return {}
    offset = offset_between(context.shared.disk, context.root, context.base)
    return {key: rebased(keys[key], offset) for key in ("transfer", "node") if key in keys}


def _checked_file(text: str, around: Context) -> PurePath:
    path = Folder(around.shared.disk, around.base).find_one(local_path(text, around.scope)).local
    for at, earlier in enumerate(around.files):
        if around.shared.disk.is_same(earlier, path):
            cycle = " -> ".join(each.name for each in (*around.files[at:], path))
            raise InvalidError(f"workflows contain each other in a cycle: {cycle}; to repeat steps, use until")
    return path
