"""A workflow on its way from keys to the form that the grid is sent, with the workflows that are its steps."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from idlegrid._submission.keys import STEP_KEYS, WORKFLOW_KEYS, Keys, read_keys
from idlegrid._submission.local_files import Hashed, LocalFolder
from idlegrid._submission.origins import Inside, Origin
from idlegrid._submission.patterns import output_globs
from idlegrid._submission.steps import StepDraft
from idlegrid_model.checks import check_depth, check_step_count
from idlegrid_model.errors import InvalidError
from idlegrid_model.graphs import CycleError, check_links, step_order
from idlegrid_model.paths import escape_glob
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.words import suggestion

_HANDED_DOWN = ("priority", "cache")


@dataclass(frozen=True)
class Context:
    """Where a workflow's keys were found, and what those around it have decided for it."""

    origin: Origin
    base: Path
    defaults: Keys = field(default_factory=dict)
    chosen: Keys = field(default_factory=dict)
    """Options, which replace the steps' own keys."""

    files: tuple[Path, ...] = ()
    """Its own and those that lead to it."""

    depth: int = 1


def read_file(path: Path, around: Context) -> tuple[Keys, Context]:
    from idlegrid._submission.workflow_file import WorkflowFile

    file = WorkflowFile(path)
    context = replace(around, origin=file, base=path.parent, files=(*around.files, path))
    return read_keys(file.content(), WORKFLOW_KEYS, file), context


class WorkflowDraft:
    def __init__(self, steps: Mapping[str, Keys], context: Context, every_step: list[StepDraft] | None = None) -> None:
        """`every_step` gathers the steps of all the workflows of one application."""
        self.origin = context.origin
        self.every_step = [] if every_step is None else every_step
        self._steps = {
            name: StepDraft(name, keys, LocalFolder(context.base), self.origin) for name, keys in steps.items()
        }
        self.every_step += self._steps.values()
        check_step_count(len(self.every_step))
        self._inner = {
            name: self._read_inner(name, keys, context) for name, keys in steps.items() if "workflow" in keys
        }
        self._order = self._checked_order()

    @classmethod
    def of(cls, top: Keys, context: Context, every_step: list[StepDraft] | None = None) -> "WorkflowDraft":
        """From the keys at the top of a workflow."""
        context = replace(context, defaults=context.defaults | _handed_down(top))
        origin, after = context.origin, [*top.get("after", ()), *context.chosen.get("after", ())]
        steps = {
            name: read_keys(keys, STEP_KEYS, origin, ("steps", name)) for name, keys in top.get("steps", {}).items()
        }
        for name, keys in steps.items():
            steps[name] = context.defaults | keys | _handed_down(context.chosen)
            steps[name]["after"] = list(dict.fromkeys([*keys.get("after", ()), *after]))
            if "each_job" in keys:
                steps[name]["needs"] = list(dict.fromkeys([keys["each_job"], *keys.get("needs", ())]))
        return cls(steps, context, every_step)

    def read_sweeps(self, given: Sequence[str] = ()) -> list[str]:
        """`given` has globs for the files that all its steps get. Returns globs for its own outputs."""
        outputs: dict[str, list[str]] = {}
        for name in self._order:
            draft = self._steps[name]
            made = [glob for need in draft.step.needs for glob in outputs[need]]
            draft.read_sweep(made, given, self._steps.get(draft.follows or ""))
            if name in self._inner:
                draft.find_inputs()
                inputs = [escape_glob(source.path) for source in draft.sources()]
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
            steps[name].workflow = Workflow(steps=inner.steps(hashed))
        return steps

    def line_of(self, name: str, message: str) -> list[str]:
        """Of a step, `outer.inner`; or of that one of its keys with which the message begins."""
        own, _, inner = name.partition(".")
        if inner and own in self._inner:
            return self._inner[own].line_of(inner, message)
        return self.origin.line(("steps", name, message.partition(" ")[0].removesuffix(":")))

    def _checked_order(self) -> list[str]:
        steps = {name: draft.step for name, draft in self._steps.items()}
        for name, draft in self._steps.items():
            if unknown := next((need for need in draft.step.needs if need not in steps), None):
                key = "each_job" if unknown == draft.follows else "needs"
                raise self.origin.error(("steps", name, key), f"{unknown!r} is not a step{suggestion(unknown, steps)}")
            with self.origin.at("steps", name):
                check_links(name, draft.step, steps)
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
        if file is not None:
            return self.of(*read_file(file, around), self.every_step)
        inside = Inside(self.origin, path)
        return self.of(read_keys(source, WORKFLOW_KEYS, inside), replace(around, origin=inside), self.every_step)


def _handed_down(keys: Keys) -> Keys:
    return {key: keys[key] for key in _HANDED_DOWN if key in keys}


def _checked_file(text: str, around: Context) -> Path:
    path = LocalFolder(around.base).find_one(text).local
    for at, earlier in enumerate(around.files):
        if os.path.samefile(earlier, path):
            cycle = " -> ".join(each.name for each in (*around.files[at:], path))
            raise InvalidError(f"workflows contain each other in a cycle: {cycle}; to repeat steps, use until")
    return path
