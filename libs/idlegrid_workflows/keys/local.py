"""Readers of the keys that name local things or shape a workflow. The model has those that mean the same anywhere."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

from idlegrid_model.checkpoints import AUTO
from idlegrid_model.checks import check_checkpoint_path
from idlegrid_model.errors import InvalidError, naming
from idlegrid_model.ids import parse_application_id
from idlegrid_model.images import check_image_text
from idlegrid_model.parameters import ParameterType, number_in
from idlegrid_model.paths import clean_path
from idlegrid_model.readers import Readers, integer, is_list, items, pairs, rows, show, text, texts
from idlegrid_model.spec import Table
from idlegrid_model.words import suggestion

_MAX_NAME_LENGTH = 200
_MEANT_AS_A_SWITCH = (AUTO, "true", "false", "yes", "no", "on", "off")
_ON_WINDOWS = sys.platform == "win32"


@dataclass(frozen=True)
class Section:
    """The reader of a key that has keys of its own."""

    readers: Readers
    make: Callable[..., object]

    def __call__(self, keys: Any) -> object:
        return self.make(**keys)


def _with_slashes(path: str) -> str:
    """Elsewhere a backslash is part of a name."""
    return path.replace("\\", "/") if _ON_WINDOWS else path


def one_path(value: object) -> str:
    path = _with_slashes(text(value))
    if not path or "\0" in path:
        raise InvalidError(f"{path!r} is not a path")
    return path


def paths(value: object) -> list[str]:
    return [one_path(item) for item in items(value)]


def outputs(value: object) -> list[str]:
    return [clean_path(_with_slashes(pattern)) for pattern in texts(value)]


def command(value: object) -> list[str]:
    if isinstance(value, str) and len(value.split()) > 1:
        raise InvalidError("give the command as a list of its arguments, or use shell for a line of bash")
    words = texts(value)
    if words and not PureWindowsPath(words[0]).anchor:
        words[0] = _with_slashes(words[0])
    return words


def image(value: object) -> str:
    return check_image_text(_with_slashes(text(value)))


def checkpoint(value: object) -> list[str]:
    found = list(dict.fromkeys(paths(value)))
    # Taken for a file that the program never writes, such a word would lose its work without a sign.
    if word := next((path for path in found if path != AUTO and path.lower() in _MEANT_AS_A_SWITCH), None):
        raise InvalidError(
            f"expected the path in which the program saves its state, or 'auto', not {word!r};"
            f" write a file so named as ./{word}"
        )
    return list(map(check_checkpoint_path, found))


def env(value: object) -> dict[str, str]:
    return {name: text(item) for name, item in pairs(value, "NAME=VALUE").items()}


def each_line(value: object) -> str | list[str]:
    return texts(value) if is_list(value) else one_path(value)


def each_row(value: object) -> str | Table:
    return rows(value) if is_list(value) else one_path(value)


def after(value: object) -> list[str]:
    return [str(parse_application_id(text(getattr(item, "id", item)))) for item in items(value)]


def workflow(value: object) -> object:
    return value if isinstance(value, Mapping) else one_path(value)


def application_name(value: object) -> str:
    if len(text(value)) > _MAX_NAME_LENGTH:
        raise InvalidError(f"a name may have at most {_MAX_NAME_LENGTH} characters")
    return text(value)


def steps(value: object) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise InvalidError(f"expected each step under its name, as in `split: {{shell: ...}}`, not {show(value)}")
    return {text(name): step for name, step in value.items()}


def _as_typed(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else text(value)


def argument(value: object) -> list[str]:
    """Only a parameter for files can have none, or several."""
    return [_as_typed(item) for item in items(value)]


def arguments(value: object) -> dict[str, list[str]]:
    if isinstance(value, Mapping):
        return {text(name): argument(item) for name, item in value.items() if item is not None}
    given: dict[str, list[str]] = {}
    for entry in texts(value):
        for name, item in pairs(entry, "NAME=VALUE").items():
            given.setdefault(name, []).append(text(item))
    return given


def parameters(value: object) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise InvalidError(f"expected each parameter under its name, as in `seed: 42`, not {show(value)}")
    return {text(name): parameter for name, parameter in value.items()}


def parameter_type(value: object) -> ParameterType:
    if (word := text(value).strip().lower()) not in tuple(ParameterType):
        hint = suggestion(word, map(str, ParameterType)) or f"; they are {', '.join(ParameterType)}"
        raise InvalidError(f"{word[:60]!r} is not a type{hint}")
    return ParameterType(word)


def bound(value: object) -> float:
    if (number := number_in(text(value))) is None:
        raise InvalidError(f"{show(value)} is not a number")
    return number


def constants(value: object) -> dict[str, str]:
    values = env(value)
    if "index" in values:
        raise InvalidError("{index} is each job's own; give yours another name")
    return values


def categories(value: object) -> dict[str, int]:
    limits = {}
    for name, limit in pairs(value, "CATEGORY=NUMBER").items():
        with naming(f"{name}: "):
            limits[name] = integer("max_running", limit)
    return limits
