"""The paths that some steps' outputs can have, as far as their definitions tell."""

import fnmatch
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from idlegrid_model.errors import InvalidError
from idlegrid_model.gangs import RANK, before_setting_aside
from idlegrid_model.paths import clean_path, escape_glob, glob_matches, is_glob, parents
from idlegrid_model.placeholders import fill, has_placeholder
from idlegrid_model.spec import ITERATION, OUTCOME, Step
from idlegrid_model.sweeps import FILE_PLACEHOLDERS, as_swept, is_sweep, sweep_of

_MOST_JOBS_LISTED = 20_000
_MOST_GLOBS = 200
_SET_BY_THE_GRID = {"index": "[-0-9]*", ITERATION: "[0-9]*", RANK: "[0-9]*", OUTCOME: "[cfs]*ed"}

# These stand in for globs while the other values are escaped. No path has a NUL in it.
_MARKS = {name: f"\0{name}\1" for name in _SET_BY_THE_GRID}
_ANYTHING = "\0\0"
_ANYTHING_OR_FOLDERS = re.compile(r"(?:\0\0|\*\*)/?")


class OutputPlaces:
    """A placeholder stands for its sweep's values. Where those are unknown or very many, it stands for anything."""

    def __init__(self, steps: Mapping[str, Step], keys: Iterable[str]) -> None:
        self._paths: set[str] = set()
        self._globs: set[str] = set()
        self._loose: set[str] = set()
        self._has_ranks = False
        self._add(steps, keys)

    def __contains__(self, path: str) -> bool:
        return self._holds(path) or (self._has_ranks and self._holds(before_setting_aside(path)))

    def _holds(self, path: str) -> bool:
        """An output that is a folder stands for all that is in it."""
        return any(
            each in self._paths
            or any(glob_matches(glob, each) for glob in self._globs)
            or any(fnmatch.fnmatchcase(each, glob) for glob in self._loose)
            for each in (path, *parents(path))
        )

    def _add(self, steps: Mapping[str, Step], keys: Iterable[str]) -> None:
        swept = as_swept(steps)
        for key in keys:
            if (inner := steps[key].workflow) is not None:
                self._add(inner.steps, inner.steps)
            for pattern in steps[key].outputs:
                self._add_pattern(key, swept[key], pattern)

    def _add_pattern(self, key: str, step: Step, pattern: str) -> None:
        sweep = sweep_of(step)
        names = FILE_PLACEHOLDERS if isinstance(step.each_file, str) else sweep.names
        constants = {name: mark for name, mark in _MARKS.items() if name != RANK or step.mpi} | step.values
        self._has_ranks |= bool(step.mpi)
        if is_sweep(step) and not has_placeholder(pattern, ("index", *names)):
            pattern = f"{escape_glob(key)}/{{index}}/{pattern}"
        rows: Iterable[Mapping[str, str]] = map(sweep.params, range(len(sweep)))
        if not has_placeholder(pattern, names):
            rows = [{}]
        elif not 0 < len(sweep) <= _MOST_JOBS_LISTED:
            rows = []
        listed = set(_filled(pattern, constants, rows))
        if listed and sum(map(is_glob, listed)) <= _MOST_GLOBS:
            for each in listed:
                (self._globs if is_glob(each) else self._paths).add(each)
        else:
            self._loose.update(_filled(pattern, constants, [dict.fromkeys(names, _ANYTHING)], is_loose=True))


def _filled(
    pattern: str, constants: Mapping[str, str], rows: Iterable[Mapping[str, str]], *, is_loose: bool = False
) -> Iterator[str]:
    for row in rows:
        glob = fill(pattern, {**constants, **row}, escape_glob)
        for name, mark in _MARKS.items():
            glob = glob.replace(mark, _SET_BY_THE_GRID[name])
        with suppress(InvalidError):
            yield clean_path(_ANYTHING_OR_FOLDERS.sub("*", glob) if is_loose else glob)
