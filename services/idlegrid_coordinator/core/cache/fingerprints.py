"""What makes two jobs the same for `cache`, and how two that are not the same differ."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

import msgspec

from idlegrid_coordinator.core.state.history import Fingerprint
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.paths import glob_matches
from idlegrid_model.placeholders import has_placeholder
from idlegrid_model.shapes import ABOUT_PLATFORMS
from idlegrid_model.spec import Step
from idlegrid_model.template import OutputRule

Parts = dict[str, str]
"""A short digest of each thing that a result depends on, by what users call it."""

_CHANGES_NAMED = 3
_INDEX_VARIABLE = "IDLEGRID_INDEX"


class Fingerprinter:
    """For a step as it is now. What all of its jobs have in common is digested once."""

    def __init__(self, step: StepRun) -> None:
        self._step = step
        self.template = step.template
        common = _common(step)
        self.common = _parts(common)
        self.common_label = _label(step.application.owner, common)
        self.is_stored = False
        """Whether the common parts are in the application's history."""

        swept = step.source.spec
        texts = [*step.spec.templates(), *swept.templates()]
        named = [name for name in step.sweep.names if any(has_placeholder(text, (name,)) for text in texts)]
        self._item_names = ["file"] if swept.each_file is not None else named
        self._reads_index = any(_INDEX_VARIABLE in text for text in step.spec.templates())
        self._has_twin = _twins(swept, named)

    def of(self, position: int) -> Fingerprint:
        step, values = self._step, self._step.sweep.values(position)
        index, item = step.sweep.indexes[position], tuple(values[name] for name in self._item_names)
        has_twin = self._has_twin(item)
        try:
            rules = self.template.output_rules(index, values)
            own = self._own(position, values, rules)
        except InvalidError:
            # Its worker will refuse it, and say why.
            rules, own = [], {"the command": None}
        if has_twin or self._reads_index:
            own["its index"] = index
        if step.leader is not None:
            own["its item"] = item
        name = step.application.submission.workflow.name
        return Fingerprint(
            key=_label(self.common_label, own),
            item=_label(step.application.owner, name, step.name, item, index if has_twin else None),
            common=self.common_label,
            own=_parts(own),
            folder=_folder(rules),
        )

    def _own(self, position: int, values: dict[str, str], rules: list[OutputRule]) -> dict[str, object]:
        step, template = self._step, self.template
        own: dict[str, object] = {"the command": template.command(values)}
        own |= {f"variable {name}": text for name, text in template.environment(values).items()}
        own |= _files("input", step.inputs.own_files(position))
        own["the output patterns"] = sorted({(glob, bool(prefix)) for glob, prefix in rules})
        # A job's folder is renamed when its result is reused, so nothing else may be taken for it.
        if any(glob_matches(glob.partition("/")[0], template.step) for glob, prefix in rules if not prefix):
            own["the outputs' folder"] = _folder(rules)
        if step.spec.job_inputs and (missing := step.inputs.unsubmitted(position)):
            own["the inputs that it requires"] = sorted(missing)
        if (stdin := step.inputs.stdin(position)) is not None:
            own["stdin"] = stdin
        return own


def moved(outputs: list[File], old: str, new: str) -> list[File]:
    """From one job's `STEP/INDEX/` to another's."""
    if old == new:
        return outputs
    return [
        msgspec.structs.replace(file, path=new + file.path.removeprefix(old)) if file.path.startswith(old) else file
        for file in outputs
    ]


def changes(before: Parts, now: Parts) -> list[str]:
    named = [f"{name} changed" for name, digest in now.items() if before.get(name, digest) != digest]
    named += [f"{name} was added" for name in now if name not in before]
    return named + [f"{name} was removed" for name in before if name not in now]


def describe(own: list[str], common: list[str]) -> str:
    named = [*own, *common[:_CHANGES_NAMED]][:_CHANGES_NAMED]
    others = len(own) + len(common) - len(named)
    return (", ".join(named) or "its inputs changed") + (f", and {others:,} more" if others else "")


def _common(step: StepRun) -> dict[str, object]:
    spec = step.spec
    common = _files("input", (*spec.inputs, *step.inherited)) | _files("archive", spec.unpack)
    if len(spec.unpack) > 1:
        common["the order of the archives"] = [file.path for file in spec.unpack]
    if step.module is not None:
        common["the module"] = (step.module.reference, step.module.builds)
    if spec.volunteers:
        # What strangers have computed must not pass for the result of a step that has not let them.
        common["the volunteers"] = True
    if spec.image is not None:
        common["the image"] = spec.image
    if spec.quorum_size > 1:
        common["the quorum"] = spec.quorum_size
    if spec.mpi:
        common["the ranks"] = (spec.mpi, spec.mpi_ends)
    choice = spec.requirements if ABOUT_PLATFORMS.search(spec.requirements or "") else None
    common["the platform"] = (None if step.module else step.shape.platforms, choice)
    # A loop whose inputs stay the same is waiting for something else to change.
    if iterations := [each.round.number for each in step.ancestry if each.round.iteration is each.round]:
        common["the iteration"] = iterations
    return common


def _twins(swept: Step, names: list[str]) -> Callable[[tuple[str, ...]], bool]:
    """Whether other jobs of the sweep have the same values for these placeholders: then only its index is its own."""
    items: Iterable[tuple[str, ...]]
    if swept.each_line is not None:
        items = ((line,) * len(names) for line in swept.each_line)
    elif swept.each_row is not None:
        columns = [swept.each_row.columns.index(name) for name in names]
        items = (tuple(map(row.__getitem__, columns)) for row in swept.each_row.rows)
    elif (axes := swept.param) is not None:
        distinct = math.prod(len(set(axes[name])) for name in names)
        have_twins = not names or distinct < math.prod(map(len, axes.values()))
        return lambda item: have_twins
    else:
        return lambda item: swept.array is not None
    return {item for item, count in Counter(items).items() if count > 1 or not names}.__contains__


def _files(kind: str, files: Iterable[File]) -> dict[str, object]:
    """Of two that have one path, and so one content, either's run bit may count."""
    by_name: dict[str, list[object]] = {}
    for file in files:
        by_name.setdefault(f"{kind} {file.path!r}", []).extend((file.sha256, file.executable))
    return dict(by_name)


def _folder(rules: list[OutputRule]) -> str:
    return next((prefix for _, prefix in rules if prefix), "")


def _parts(values: Mapping[str, object]) -> Parts:
    """Only for telling what has changed, so they can be short."""
    return {name: _label(value)[:12] for name, value in values.items()}


def _label(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:40]
