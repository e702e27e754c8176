"""Which paths a pattern could stand for while its placeholders have no values yet."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import product

from idlegrid_model.paths import escape_glob, glob_matches, is_glob, parents
from idlegrid_model.placeholders import fill, has_placeholder, split
from idlegrid_model.spec import ITERATION, OUTCOME, Step
from idlegrid_model.sweeps import is_sweep, sweep_of

_DEEP = "*/**/*"
_SHAPES = {"index": ["*"], "stem": ["*"], "dir": [".", "*", _DEEP]}


def placeholder_names(step: Step) -> tuple[str, ...]:
    return ("index", *sweep_of(step).names)


def globs_for(pattern: str, names: Sequence[str]) -> list[str]:
    """Globs that together match whatever the pattern can expand to."""
    parts = split(pattern, tuple(names))
    shapes = [_SHAPES.get(part, ["*", _DEEP]) if at % 2 else [part] for at, part in enumerate(parts)]
    return ["".join(choice) for choice in product(*shapes)]


def output_globs(name: str, step: Step) -> list[str]:
    """Where later steps may find this step's outputs."""
    names = placeholder_names(step)
    constants = {ITERATION: "*", OUTCOME: "*"} | {key: escape_glob(value) for key, value in step.values.items()}
    constants = {key: glob for key, glob in constants.items() if key not in names}
    globs = []
    for pattern in step.outputs:
        prefix = f"{name}/*/" if is_sweep(step) and not has_placeholder(pattern, names) else ""
        pattern = fill(pattern, constants)
        globs += [
            "/".join(part for part in (prefix + each).split("/") if part != ".") for each in globs_for(pattern, names)
        ]
    return globs


def fits(path: str, globs: Sequence[str]) -> bool:
    """An output pattern that matches a folder stands for all the files in it."""
    paths = (path, *parents(path))
    return any(each in globs for each in paths) or any(glob_matches(glob, each) for each in paths for glob in globs)


def expansions(pattern: str, names: Sequence[str], match: str) -> set[str]:
    """The texts that the pattern could expand to, such that as a glob they would find `match`."""
    parts = split(pattern, tuple(names))
    return set(_expansions(parts, match)) if any(map(is_glob, parts[::2])) else {match}


def _expansions(parts: Sequence[str], text: str) -> Iterator[str]:
    literal = parts[0]
    if len(parts) == 1:
        if fnmatchcase(text, literal):
            yield literal
        return
    for start in range(len(text)):
        if fnmatchcase(text[:start], literal):
            for end in range(start + 1, len(text) + 1):
                yield from (literal + text[start:end] + rest for rest in _expansions(parts[2:], text[end:]))
