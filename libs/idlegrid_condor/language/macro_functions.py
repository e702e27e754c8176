"""`$INT(...)`, `$Fn(...)` and the other functions of the macro language."""

import posixpath
import random
import re
from collections.abc import Callable
from typing import Protocol

from idlegrid_classad import ClassAd, Expression, Scope, Special, Value, format_value
from idlegrid_condor.language import marks
from idlegrid_condor.language.context import Context, placed
from idlegrid_condor.language.lines import BLANKS
from idlegrid_condor.language.quantities import as_number, evaluate, expression_of, plain_integer
from idlegrid_model.errors import InvalidError
from idlegrid_model.transfers import absolute_path
from idlegrid_model.words import shortened

_FORMAT = re.compile(r"((?:[^%]|%%)*)(%[-+ #0]{0,5}\d{0,3}(?:\.\d{0,3})?)(?:ll?|h)?([diuxXoeEfFgGs])((?:[^%]|%%)*)")
_SEPARATOR = re.compile(r"(?<=/)")
_UNITS_PER_CALL = 3


class OpaqueError(Exception):
    """The result is not the same for all the jobs that the text is expanded for."""


class Lookup(Protocol):
    context: Context

    @property
    def is_sketching(self) -> bool: ...

    def value(self, name: str) -> str | None: ...

    def initialdir(self) -> str: ...


def call(function: str, body: str, macros: Lookup) -> str:
    macros.context.spend(_UNITS_PER_CALL)
    try:
        if function.startswith("F"):
            return _file_parts(body, macros, function[1:].lower())
        return _FUNCTIONS[function](body, macros)
    except InvalidError as error:
        raise placed(shortened(f"${function}({body})"), error) from None


def _known(text: str) -> str:
    if marks.varies(text):
        raise OpaqueError
    return marks.without_cluster(text)


def _text(name: str, macros: Lookup) -> str:
    """A macro's value, or else what was typed."""
    value = macros.value(name.strip(BLANKS))
    return _known(name if value is None else value)


def _evaluated(expression: Expression, macros: Lookup, my: ClassAd | None = None) -> Value:
    if macros.is_sketching and expression.is_dynamic:
        raise OpaqueError
    return evaluate(expression, macros.context, my)


def _number(name: str, macros: Lookup) -> int | float:
    text = _text(name, macros)
    if (plain := plain_integer(text)) is not None:
        return plain
    return as_number(_evaluated(expression_of(text, macros.context), macros), text)


def _formatted(value: float | str, format: str) -> str:
    found = _FORMAT.fullmatch(format)
    if found is None or isinstance(value, str) != (found[3] == "s"):
        example = "%s" if isinstance(value, str) else "%03d or %.2f"
        raise InvalidError(f"{shortened(format)!r} is not a format such as {example}")
    before, flags, kind, after = found.groups()
    return f"{before}{flags}{kind}{after}" % (int(value) % 2**64 if kind in "uxXo" else value)


def _int(body: str, macros: Lookup) -> str:
    name, _, format = body.partition(",")
    if not format and macros.value(name) == marks.CLUSTER_MARK:
        return marks.CLUSTER_MARK
    return _formatted(int(_number(name, macros)), format or "%d")


def _real(body: str, macros: Lookup) -> str:
    name, _, format = body.partition(",")
    text = _formatted(float(_number(name, macros)), format or "%.16G")
    return f"{text}.0" if format and "." not in text else text


def _value_or_text(text: str, macros: Lookup) -> Value:
    try:
        expression = expression_of(text, macros.context)
    except InvalidError:
        return text
    return _evaluated(expression, macros)


def _string(body: str, macros: Lookup) -> str:
    name, _, format = body.partition(",")
    value = _value_or_text(text := _text(name, macros), macros)
    return _formatted(_without_edges(value) if isinstance(value, str) else text, format or "%s")


def _eval(body: str, macros: Lookup) -> str:
    return _unquoted(_value_or_text(_text(body, macros), macros))


def _unquoted(value: Value) -> str:
    if isinstance(value, float) and value:
        return f"{value:.15E}"
    return _without_edges(value) if isinstance(value, str) else format_value(value)


def _without_edges(text: str) -> str:
    return text.replace(marks.EDGE, "")


def _substr(body: str, macros: Lookup) -> str:
    name, *bounds = body.split(",")
    if len(bounds) not in (1, 2):
        raise InvalidError("give a macro's name, where to start, and perhaps a length")
    start, *lengths = (int(_number(bound, macros)) for bound in bounds)
    rest = _known(macros.value(name.strip(BLANKS)) or "")[start:]
    return rest[: lengths[0]] if lengths else rest


def _choices(typed: str, macros: Lookup) -> list[str]:
    listed = typed if "," in typed else _text(typed, macros)
    macros.context.spend(listed.count(",") // 10)
    if not (choices := [choice for each in listed.split(",") if (choice := each.strip(BLANKS))]):
        raise InvalidError("there is nothing to choose from")
    return choices


def _choice(body: str, macros: Lookup) -> str:
    name, _, typed = body.partition(",")
    if "," not in typed and macros.value(typed.strip(BLANKS)) is None:
        raise InvalidError("give an index, and then the choices or a macro that lists them")
    index, choices = int(_number(name, macros)), _choices(typed, macros)
    if not 0 <= index < len(choices):
        raise InvalidError(f"the index is {index}, and the choices are numbered 0 to {len(choices) - 1}")
    return choices[index]


def _random_choice(body: str, macros: Lookup) -> str:
    if macros.is_sketching:
        raise OpaqueError
    return random.choice(_choices(body, macros))


def _random_integer(body: str, macros: Lookup) -> str:
    if macros.is_sketching:
        raise OpaqueError
    match [plain_integer(each) for each in f"{body},1".split(",")]:
        case [int(least), int(most), int(step), *rest] if least <= most and step > 0 and len(rest) < 2:
            return str(random.randrange(least, most + 1, step))
    raise InvalidError("give the least number, the greatest, and perhaps a step")


def _path(name: str, macros: Lookup) -> str:
    """The cluster's mark may stay, since digits do not change how a path divides."""
    value = macros.value(name.strip(BLANKS))
    path = name if value is None else value
    if marks.varies(path):
        raise OpaqueError
    return path[1:-1] if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'" else path


def _file_parts(name: str, macros: Lookup, letters: str) -> str:
    path, context = _path(name, macros), macros.context
    if "f" in letters:
        folder = context.path(_known(macros.initialdir()))
        path = posixpath.join(absolute_path(context.folder.root, folder), path)
    if "u" in letters:
        path = path.replace("\\", "/")
    if any(letter in letters for letter in "pdnx"):
        path = _selected(path, letters)
    if "w" in letters:
        path = path.replace("/", "\\")
    quote = ("'" if "a" in letters else '"') * ("q" in letters)
    return quote + path + quote


def _selected(path: str, letters: str) -> str:
    *folders, base = _SEPARATOR.split(path)
    stem, dot, extension = base.rpartition(".") if "." in base[1:] else (base, "", "")
    kept = folders[-letters.count("d") :] if "d" in letters else folders if "p" in letters else []
    if "x" in letters and ("p" in letters or "d" in letters):
        letters += "n"
    name = stem * ("n" in letters) + (dot + extension) * ("x" in letters)
    if "b" in letters and "n" not in letters:
        return name.removeprefix(".") if "x" in letters else "".join(kept).removesuffix("/")
    return "".join(kept) + name


def _basename(body: str, macros: Lookup) -> str:
    name, _, suffix = body.partition(",")
    return _selected(_path(name, macros), "nx").removesuffix(suffix.strip(BLANKS))


def _dirname(body: str, macros: Lookup) -> str:
    return _selected(_path(body, macros), "p")


def _at_match(body: str, macros: Lookup) -> str:
    """Only what needs no machine is worked out. The rest stays, and is refused if a job would depend on it."""
    if body.upper() == "DOLLARDOLLAR":
        return "$$"
    typed = body[1:-1] if body.startswith("[") and body.endswith("]") else body
    try:
        expression = expression_of(typed, macros.context)
    except InvalidError:
        return f"$$({body})"
    numbers = {}
    for reference in expression.references():
        if reference.name not in ("procid", "clusterid") or reference.scope is Scope.TARGET:
            return f"$$({body})"
        numbers[reference.name] = plain_integer(_text(reference.name, macros))
    value = _evaluated(expression, macros, ClassAd(numbers))
    return f"$$({body})" if isinstance(value, Special) else _unquoted(value)


_FUNCTIONS: dict[str, Callable[[str, Lookup], str]] = {
    "INT": _int,
    "REAL": _real,
    "STRING": _string,
    "EVAL": _eval,
    "SUBSTR": _substr,
    "CHOICE": _choice,
    "RANDOM_CHOICE": _random_choice,
    "RANDOM_INTEGER": _random_integer,
    "BASENAME": _basename,
    "DIRNAME": _dirname,
    "$": _at_match,
}
