"""Readers of the keys that mean the same on any machine. Each takes the value as typed, or as Python has it."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from numbers import Number
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

from idlegrid_model.errors import InvalidError
from idlegrid_model.gangs import Ending
from idlegrid_model.images import check_image_text
from idlegrid_model.modules import parse_module_reference
from idlegrid_model.moments import portable_moment
from idlegrid_model.spec import REFRESH, Amount, Duration, ReservationId, Size, Step, Table
from idlegrid_model.sweeps import parse_array
from idlegrid_model.units import parse_duration, parse_size
from idlegrid_model.words import listing

Readers = Mapping[str, Callable[[object], object]]


class Null(str):
    """YAML's `null`, `~` or nothing: a key with this value is absent, but as an argument it is the text."""


def text(value: object) -> str:
    if hasattr(value, "__fspath__"):
        value = value.__fspath__()
    if isinstance(value, Mapping):
        raise InvalidError(f"expected text, not {show(value)}; in YAML, quote text that has braces or a colon")
    if not isinstance(value, str | Number):
        raise InvalidError(f"expected text, not {show(value)}")
    result = str(value)
    if not result.isascii() and re.search("[\ud800-\udfff]", result):
        raise InvalidError(f"{result[:60]!r} is not valid UTF-8")
    return result


def is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def items(value: Any) -> Iterable[object]:
    return value if is_list(value) else [value]


def texts(value: object) -> list[str]:
    return [text(item) for item in items(value)]


def _module(value: object) -> str:
    parse_module_reference(text(value))
    return text(value)


def switch(value: object) -> bool:
    if (word := text(value).strip().lower()) not in ("true", "yes", "false", "no"):
        raise InvalidError(f"expected true or false, not {show(value)}")
    return word in ("true", "yes")


def _ending(value: object) -> str:
    if (word := text(value).strip().lower()) not in (endings := get_args(Ending)):
        raise InvalidError(f"it must be {listing(endings, 'or')}, not {show(value)}")
    return word


def _cache(value: object) -> bool | str:
    if (word := text(value).strip().lower()) == REFRESH:
        return word
    try:
        return switch(value)
    except InvalidError:
        raise InvalidError(f"expected true, false or refresh, not {show(value)}") from None


def pairs(value: object, form: str) -> dict[str, object]:
    """From a mapping, or from texts of the form NAME=VALUE."""
    if isinstance(value, Mapping):
        return {text(name): item for name, item in value.items()}
    found: dict[str, object] = {}
    for entry in texts(value):
        name, equals, item = entry.partition("=")
        if not name or not equals:
            raise InvalidError(f"{entry!r} is not of the form {form}")
        if found.setdefault(name, item) != item:
            raise InvalidError(f"{name!r} is given twice")
    return found


def _param(value: object) -> dict[str, list[str]]:
    axes = {}
    for name, values in pairs(value, "NAME=VALUE,VALUE").items():
        axes[name] = (values.split(",") if values else []) if isinstance(values, str) else values
    return {name: texts(values) for name, values in axes.items()}


def _array(value: object) -> str:
    if isinstance(value, range):
        if value.step < 0:
            raise InvalidError(f"{value} counts down; give one that counts up")
        return f"{value.start}-{value.stop - 1}" + (f":{value.step}" if value.step > 1 else "")
    if not isinstance(value, str):
        raise InvalidError(f"expected a range, or text such as 1-100, not {show(value)}")
    parse_array(value)
    return str(value)


def integer(key: str, value: object, owner: type = Step) -> int:
    """Within the bounds that `owner` has for that field."""
    if not re.fullmatch(r"\s*[+-]?\d{1,4000}\s*", text(value), re.ASCII):
        raise InvalidError(f"{value!r} is not a whole number")
    number = int(text(value))
    try:
        msgspec.convert(number, owner.__annotations__[key])
    except msgspec.ValidationError as error:
        bound = re.search(r"[<>]=? \S+", str(error))
        raise InvalidError(f"{number} is out of range" + (f"; it must be {bound[0]}" if bound else "")) from None
    return number


def _size(key: str, value: object) -> int | str:
    if isinstance(value, int):
        return integer(key, value)
    parse_size(text(value))
    return text(value)


def _duration(value: object) -> float | str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, int | float) and not isinstance(value, bool):
        if not 0 < value < math.inf:
            raise InvalidError(f"{value} is not a number of seconds above zero")
        return value
    parse_duration(text(value))
    return text(value)


def moment(value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        value = f"+{_duration(value):.3f}s"
    return portable_moment(value if isinstance(value, datetime | timedelta) else text(value), datetime.now(UTC))


def amount(value: object) -> float:
    try:
        number: float = msgspec.convert(float(text(value)), Amount)
    except (ValueError, msgspec.ValidationError):
        raise InvalidError(f"{show(value)} is not an amount: give a number such as 12.5, with no unit") from None
    return number


def reservation_id(value: object) -> str:
    try:
        id: str = msgspec.convert(text(getattr(value, "id", value)).strip(), ReservationId)
    except msgspec.ValidationError:
        raise InvalidError(f"{show(value)} is not a reservation's id; `idlegrid reservation list` has them") from None
    return id


def _expression_text(value: object) -> str:
    if isinstance(value, Mapping) or is_list(value):
        raise InvalidError(
            f"expected a ClassAd expression as text, not {show(value)}; put all of it in single quotes,"
            """ as in 'A && B' or '{"a", "b"}'"""
        )
    return str(value).lower() if isinstance(value, bool) else text(value).strip()


def expression(value: object) -> str:
    # Imported late: a submit without expressions has no use for the language.
    from idlegrid_model.expressions import check_expression

    check_expression(_expression_text(value), "")
    return _expression_text(value)


def _attr(value: object) -> dict[str, str]:
    from idlegrid_model.ads import JOB_ATTRIBUTES
    from idlegrid_model.expressions import check_attributes

    if not isinstance(value, Mapping):
        value = ["=".join(side.strip() for side in entry.split("=", 1)) for entry in texts(value)]
    given = pairs(value, "NAME=EXPR").items()
    attr = {name: _expression_text(item) for name, item in given if item is not None and not isinstance(item, Null)}
    check_attributes(attr, JOB_ATTRIBUTES)
    return attr


def _max_failures(value: object) -> int | str:
    if not (typed := text(value).replace(" ", "")).endswith("%"):
        return integer("max_failures", value)
    try:
        return msgspec.convert({"max_failures": typed}, Step).max_failures
    except msgspec.ValidationError:
        raise InvalidError(f"{value!r} is not a percentage from 0% to 100%") from None


def show(value: object) -> str:
    if value is None or isinstance(value, Null):
        return "nothing"
    if isinstance(value, Mapping):
        return f"a mapping with the keys {list(value)[:5]}"
    return "a list" if isinstance(value, list) else repr(value)[:60]


def rows(value: object) -> Table:
    found: list[Mapping[object, object]] = []
    for number, row in enumerate(items(value), start=1):
        if not isinstance(row, Mapping):
            raise InvalidError(f"expected a file, or rows that map columns to values, not {show(row)}")
        if found and row.keys() != found[0].keys():
            raise InvalidError(f"row {number} has the columns {list(row)}, but the first has {list(found[0])}")
        found.append(row)
    columns = list(found[0]) if found else []
    return Table(texts(columns), [[text(row[column]) for column in columns] for row in found])


def _plain_readers() -> Iterator[tuple[str, Callable[[object], object]]]:
    """A size, duration, whole number or switch is read as its field in Step says."""
    for key, kind in Step.__annotations__.items():
        if kind == Size | None:
            yield key, partial(_size, key)
        elif kind == Duration | None:
            yield key, _duration
        elif _bare_types(kind) == {int}:
            yield key, partial(integer, key)
        elif _bare_types(kind) == {bool}:
            yield key, switch


def _bare_types(kind: object) -> set[object]:
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    return {get_args(each)[0] if get_origin(each) is Annotated else each for each in members} - {type(None)}


EXPRESSION_READERS: Readers = {**dict.fromkeys(("requirements", "rank", "when", "until"), expression), "attr": _attr}
LIST_READERS: Readers = {"param": _param, "each_line": texts, "each_row": rows}
LEVEL_READERS: Readers = {"deadline": moment, "budget": amount, "reserve": switch}
"""An application's service level."""

READERS: Readers = {
    "module": _module,
    "image": lambda value: check_image_text(text(value)),
    "array": _array,
    "reservation": reservation_id,
    **LIST_READERS,
    **EXPRESSION_READERS,
    **dict(_plain_readers()),
    "cache": _cache,
    "mpi_ends": _ending,
    "max_failures": _max_failures,
}
