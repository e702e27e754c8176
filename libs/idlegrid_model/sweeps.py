"""The sweep forms behind one interface. A sweep computes its jobs on demand, so a million cost nothing."""

import math
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File, laid_over, merge_files
from idlegrid_model.paths import clean_path, escape_glob, glob_matches
from idlegrid_model.placeholders import fill, has_placeholder
from idlegrid_model.spec import ITERATION, Step

SWEEP_KEYS = ("array", "each_file", "each_line", "each_row", "param", "each_job")
FILE_PLACEHOLDERS = ("file", "dir", "stem")

_ARRAY = re.compile(r"\s*(-?\d{1,18})\s*(?:-\s*(-?\d{1,18})\s*(?::\s*(\d{1,18})\s*)?)?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Sweep:
    indexes: range
    """Each job's `{index}`, by its position."""

    names: tuple[str, ...] = ()
    row: Callable[[int], Sequence[str]] = lambda position: ()
    files: Sequence[File] = ()

    def __len__(self) -> int:
        return len(self.indexes)

    def params(self, position: int) -> dict[str, str]:
        return dict(zip(self.names, self.row(position), strict=True))

    def values(self, position: int) -> dict[str, str]:
        """What each placeholder stands for in one job."""
        return placeholder_values(self.indexes[position], self.params(position))


def placeholder_values(index: int, params: dict[str, str]) -> dict[str, str]:
    return {"index": str(index), **params}


def sweep_forms(step: Step) -> list[str]:
    return [key for key in SWEEP_KEYS if getattr(step, key) is not None]


def is_sweep(step: Step) -> bool:
    return bool(sweep_forms(step))


def sweep_of(step: Step, matched: Sequence[File] = ()) -> Sweep:
    """The step's jobs. `matched` holds the outputs of earlier steps that its `each_file` glob found."""
    if step.array is not None:
        return Sweep(parse_array(step.array))
    if step.each_file is not None:
        files = matched if isinstance(step.each_file, str) else step.each_file
        return Sweep(range(len(files)), FILE_PLACEHOLDERS, lambda position: _file_row(files[position].path), files)
    if (lines := step.each_line) is not None:
        return Sweep(range(len(lines)), ("line",), lambda position: (lines[position],))
    if (table := step.each_row) is not None:
        return Sweep(range(len(table.rows)), tuple(table.columns), table.rows.__getitem__)
    if step.param is not None:
        axes = list(step.param.values())
        count = math.prod(map(len, axes)) if axes else 0
        return Sweep(range(count), tuple(step.param), lambda position: _product_row(axes, position))
    return Sweep(range(1 if step.each_job is None else 0))


def divide_files(
    step: Step, given: list[File], outputs: list[File], iteration: str | None = None
) -> tuple[list[File], list[File]]:
    """Of what its round gives it and what its needs made: the files that every job gets, and those that get a job."""
    everything = laid_over(given, outputs)
    if not isinstance(step.each_file, str) or step.unfolds:
        return everything, []
    values = step.values if iteration is None else step.values | {ITERATION: iteration}
    pattern = clean_path(fill(step.each_file, values, escape_glob))
    matched = [file for file in merge_files(outputs if step.needs else given) if glob_matches(pattern, file.path)]
    paths = {file.path for file in matched}
    return [file for file in everything if file.path not in paths], matched


def as_swept(steps: Mapping[str, Step]) -> dict[str, Step]:
    """Each step that follows another item by item, as if it had that one's sweep. The steps must have no cycle."""
    swept = dict(steps)
    for name in steps:
        followers = []
        while (leader := swept[name].each_job) is not None:
            followers.append(name)
            name = leader
        for follower in followers:
            swept[follower] = replace(swept[follower], **{key: getattr(swept[name], key) for key in SWEEP_KEYS})
    return swept


def following(leader: Sweep, step: Step) -> Sweep:
    """The jobs of a step that goes item by item. An item's file comes along only if the step names it."""
    names_file = any(has_placeholder(text, ("file",)) for text in step.templates())
    return leader if names_file else Sweep(leader.indexes, leader.names, leader.row)


def parse_array(text: str) -> range:
    match = _ARRAY.fullmatch(text)
    if match is None or int(match[3] or 1) == 0:
        raise InvalidError(f"array {text!r} is not FIRST-LAST or FIRST-LAST:STEP, such as 1-100 or 0-90:10")
    return range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))


def _file_row(path: str) -> tuple[str, str, str]:
    folder, name = posixpath.split(path)
    return path, folder or ".", posixpath.splitext(name)[0]


def _product_row(axes: Sequence[Sequence[str]], position: int) -> list[str]:
    """The last axis varies fastest, as in nested loops."""
    row = []
    for axis in reversed(axes):
        position, at = divmod(position, len(axis))
        row.append(axis[at])
    return row[::-1]
