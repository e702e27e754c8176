"""The keys of a step and of a workflow, each with a reader that takes the value as typed or as Python has it."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from functools import partial
from numbers import Number
from pathlib import PureWindowsPath
from typing import Any

import msgspec

from idlegrid._submission.origins import KeyPath, Origin
from idlegrid_model.checkpoints import AUTO
from idlegrid_model.checks import check_checkpoint_path
from idlegrid_model.errors import InvalidError
from idlegrid_model.ids import parse_application_id
from idlegrid_model.images import check_image_text
from idlegrid_model.modules import parse_module_reference
from idlegrid_model.paths import clean_path
from idlegrid_model.spec import Step, Table
from idlegrid_model.sweeps import parse_array
from idlegrid_model.units import parse_duration, parse_size
from idlegrid_model.words import suggestion

Keys = dict[str, Any]
Readers = Mapping[str, Callable[[object], object]]

_MAX_NAME_LENGTH = 200
_MEANT_AS_A_SWITCH = (AUTO, "true", "false", "yes", "no", "on", "off")
_ON_WINDOWS = os.name == "nt"


class Null(str):
    """YAML's `null`, `~` or nothing: a key with this value is absent, but as an argument it is the text."""


def read_keys(given: object, readers: Readers, origin: Origin, path: KeyPath = ()) -> Keys:
    if not isinstance(given, Mapping):
        raise origin.error(path, f"expected keys with values, such as `{next(iter(readers))}: ...`, not {_show(given)}")
    keys = {}
    for key, value in given.items():
        if key not in readers:
            hint = suggestion(str(key).lower(), readers) or f"; the keys are {', '.join(readers)}"
            words = [*origin.line((*path, str(key))), *origin.place(path), f"unknown key {key!r}{hint}"]
            raise InvalidError(": ".join(words))
        if value is not None and not isinstance(value, Null):
            with origin.at(*path, key):
                keys[key] = readers[key](value)
    return keys


def text(value: object) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, Mapping):
        raise InvalidError(f"expected text, not {_show(value)}; in YAML, quote text that has braces or a colon")
    if not isinstance(value, str | Number):
        raise InvalidError(f"expected text, not {_show(value)}")
    result = str(value)
    if not result.isascii() and re.search("[\ud800-\udfff]", result):
        raise InvalidError(f"{result[:60]!r} is not valid UTF-8")
    return result


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _items(value: Any) -> Iterable[object]:
    return value if _is_list(value) else [value]


def _texts(value: object) -> list[str]:
    return [text(item) for item in _items(value)]


def _with_slashes(path: str) -> str:
    """Elsewhere a backslash is part of a name."""
    return path.replace("\\", "/") if _ON_WINDOWS else path


def _path(value: object) -> str:
    path = _with_slashes(text(value))
    if not path or "\0" in path:
        raise InvalidError(f"{path!r} is not a path")
    return path


def _paths(value: object) -> list[str]:
    return [_path(item) for item in _items(value)]


def _outputs(value: object) -> list[str]:
    return [clean_path(_with_slashes(pattern)) for pattern in _texts(value)]


def _command(value: object) -> list[str]:
    if isinstance(value, str) and len(value.split()) > 1:
        raise InvalidError("give the command as a list of its arguments, or use shell for a line of bash")
    words = _texts(value)
    if words and not PureWindowsPath(words[0]).anchor:
        words[0] = _with_slashes(words[0])
    return words


def _module(value: object) -> str:
    parse_module_reference(text(value))
    return text(value)


def _image(value: object) -> str:
    return check_image_text(_with_slashes(text(value)))


def _switch(value: object) -> bool:
    if (word := text(value).strip().lower()) not in ("true", "yes", "false", "no"):
        raise InvalidError(f"expected true or false, not {_show(value)}")
    return word in ("true", "yes")


def _checkpoint(value: object) -> list[str]:
    paths = list(dict.fromkeys(_paths(value)))
    # Taken for a file that the program never writes, such a word would lose its work without a sign.
    if word := next((path for path in paths if path != AUTO and path.lower() in _MEANT_AS_A_SWITCH), None):
        raise InvalidError(
            f"expected the path in which the program saves its state, or 'auto', not {word!r};"
            f" write a file so named as ./{word}"
        )
    return list(map(check_checkpoint_path, paths))


def _pairs(value: object, form: str) -> dict[str, object]:
    """From a mapping, or from texts of the form NAME=VALUE."""
    if isinstance(value, Mapping):
        return {text(name): item for name, item in value.items()}
    pairs: dict[str, object] = {}
    for entry in _texts(value):
        name, equals, item = entry.partition("=")
        if not name or not equals:
            raise InvalidError(f"{entry!r} is not of the form {form}")
        if pairs.setdefault(name, item) != item:
            raise InvalidError(f"{name!r} is given twice")
    return pairs


def _env(value: object) -> dict[str, str]:
    return {name: text(item) for name, item in _pairs(value, "NAME=VALUE").items()}


def _param(value: object) -> dict[str, list[str]]:
    axes = {}
    for name, values in _pairs(value, "NAME=VALUE,VALUE").items():
        axes[name] = (values.split(",") if values else []) if isinstance(values, str) else values
    return {name: _texts(values) for name, values in axes.items()}


def _array(value: object) -> str:
    if isinstance(value, range):
        if value.step < 0:
            raise InvalidError(f"{value} counts down; give one that counts up")
        return f"{value.start}-{value.stop - 1}" + (f":{value.step}" if value.step > 1 else "")
    if not isinstance(value, str):
        raise InvalidError(f"expected a range, or text such as 1-100, not {_show(value)}")
    parse_array(value)
    return str(value)


def _each_line(value: object) -> str | list[str]:
    return _texts(value) if _is_list(value) else _path(value)


def _each_row(value: object) -> str | Table:
    if not _is_list(value):
        return _path(value)
    rows: list[Mapping[object, object]] = []
    for number, row in enumerate(_items(value), start=1):
        if not isinstance(row, Mapping):
            raise InvalidError(f"expected a file, or rows that map columns to values, not {_show(row)}")
        if rows and row.keys() != rows[0].keys():
            raise InvalidError(f"row {number} has the columns {list(row)}, but the first has {list(rows[0])}")
        rows.append(row)
    columns = list(rows[0]) if rows else []
    return Table(_texts(columns), [[text(row[column]) for column in columns] for row in rows])


def _integer(key: str, value: object) -> int:
    if not re.fullmatch(r"\s*[+-]?\d{1,4000}\s*", text(value), re.ASCII):
        raise InvalidError(f"{value!r} is not a whole number")
    number = int(text(value))
    try:
        msgspec.convert({key: number}, Step)
    except msgspec.ValidationError as error:
        bound = re.search(r"[<>]=? \S+", str(error))
        raise InvalidError(f"{number} is out of range" + (f"; it must be {bound[0]}" if bound else "")) from None
    return number


def _size(key: str, value: object) -> int | str:
    if isinstance(value, int):
        return _integer(key, value)
    parse_size(text(value))
    return text(value)


def _duration(value: object) -> float | str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, int | float):
        if not 0 < value < math.inf:
            raise InvalidError(f"{value} is not a number of seconds above zero")
        return value
    parse_duration(text(value))
    return text(value)


def _expression_text(value: object) -> str:
    if isinstance(value, Mapping) or _is_list(value):
        raise InvalidError(
            f"expected a ClassAd expression as text, not {_show(value)}; put all of it in single quotes,"
            """ as in 'A && B' or '{"a", "b"}'"""
        )
    return str(value).lower() if isinstance(value, bool) else text(value).strip()


def _expression(value: object) -> str:
    # Imported late: a submit without expressions has no use for the language.
    from idlegrid_model.expressions import check_expression

    check_expression(_expression_text(value), "")
    return _expression_text(value)


def _attr(value: object) -> dict[str, str]:
    from idlegrid_model.ads import JOB_ATTRIBUTES
    from idlegrid_model.expressions import check_attributes

    if not isinstance(value, Mapping):
        value = ["=".join(side.strip() for side in entry.split("=", 1)) for entry in _texts(value)]
    given = _pairs(value, "NAME=EXPR").items()
    attr = {name: _expression_text(item) for name, item in given if item is not None and not isinstance(item, Null)}
    check_attributes(attr, JOB_ATTRIBUTES)
    return attr


def _after(value: object) -> list[str]:
    return [str(parse_application_id(text(getattr(item, "id", item)))) for item in _items(value)]


def _workflow(value: object) -> object:
    return value if isinstance(value, Mapping) else _path(value)


def _max_failures(value: object) -> int | str:
    if not (typed := text(value).replace(" ", "")).endswith("%"):
        return _integer("max_failures", value)
    try:
        return msgspec.convert({"max_failures": typed}, Step).max_failures
    except msgspec.ValidationError:
        raise InvalidError(f"{value!r} is not a percentage from 0% to 100%") from None


def _name(value: object) -> str:
    if len(text(value)) > _MAX_NAME_LENGTH:
        raise InvalidError(f"a name may have at most {_MAX_NAME_LENGTH} characters")
    return text(value)


def _steps(value: object) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise InvalidError(f"expected each step under its name, as in `split: {{shell: ...}}`, not {_show(value)}")
    return {text(name): step for name, step in value.items()}


def _show(value: object) -> str:
    if value is None or isinstance(value, Null):
        return "nothing"
    if isinstance(value, Mapping):
        return f"a mapping with the keys {list(value)[:5]}"
    return "a list" if isinstance(value, list) else repr(value)[:60]


STEP_KEYS: Readers = {
    "run": _command,
    "shell": text,
    "module": _module,
    "inputs": _paths,
    "unpack": _paths,
    "stdin": _path,
    "env": _env,
    "outputs": _outputs,
    "array": _array,
    "each_file": _paths,
    "each_line": _each_line,
    "each_row": _each_row,
    "param": _param,
    "each_job": text,
    "cpus": partial(_integer, "cpus"),
    "memory": partial(_size, "memory"),
    "disk": partial(_size, "disk"),
    "gpus": partial(_integer, "gpus"),
    "requirements": _expression,
    "rank": _expression,
    "attr": _attr,
    "timeout": _duration,
    "image": _image,
    "network": _switch,
    "checkpoint": _checkpoint,
    "checkpoint_every": _duration,
    "checkpoint_exit_code": partial(_integer, "checkpoint_exit_code"),
    "retries": partial(_integer, "retries"),
    "priority": partial(_integer, "priority"),
    "replicas": partial(_integer, "replicas"),
    "needs": _texts,
    "after": _after,
    "workflow": _workflow,
    "when": _expression,
    "until": _expression,
    "max_iterations": partial(_integer, "max_iterations"),
    "always": _switch,
    "max_running": partial(_integer, "max_running"),
    "max_failures": _max_failures,
    "cache": _switch,
    "speculate": _switch,
    "estimate": _duration,
}
WORKFLOW_KEYS: Readers = {
    "steps": _steps,
    "name": _name,
    **{key: STEP_KEYS[key] for key in ("priority", "after", "cache")},
}
