"""Functions of strings. As in HTCondor, positions count bytes, and only ASCII letters have a case."""

from idlegrid_classad.functions.kinds import as_text
from idlegrid_classad.functions.registry import builtin
from idlegrid_classad.limits import Meter
from idlegrid_classad.syntax import Special
from idlegrid_classad.values import ERROR, UNDEFINED, Value, decoded, encoded, fold

WHITE_SPACE = " \t\n\r\v\f"


@builtin("strcat")
def _strcat(meter: Meter, *parts: Value) -> Value:
    for part in parts:
        if isinstance(part, Special):
            return part
    return _joined(meter, "", parts)


@builtin("join", strict=(ERROR,))
def _join(meter: Meter, *arguments: Value) -> Value:
    """Takes a list; or a separator, and then either a list or the items themselves."""
    match arguments:
        case [tuple() as items]:
            separator: Value = ""
        case [separator, tuple() as items]:
            pass
        case [separator, *rest]:
            items = tuple(rest)
        case _:
            return ""
    if ERROR in items:
        return ERROR
    defined = tuple(item for item in items if item is not UNDEFINED)
    if not defined and (items or separator is UNDEFINED):
        return UNDEFINED
    return _joined(meter, "" if separator is UNDEFINED else as_text(separator, meter), defined)


def _joined(meter: Meter, separator: str, parts: tuple[Value, ...]) -> str:
    meter.spend(len(parts))
    texts = [as_text(part, meter) for part in parts]
    meter.require_length(sum(map(len, texts)) + len(separator) * (len(texts) - 1))
    return separator.join(texts)


@builtin("toLower", strict=(ERROR, UNDEFINED))
def _to_lower(meter: Meter, value: Value) -> Value:
    return fold(as_text(value, meter))


@builtin("toUpper", strict=(ERROR, UNDEFINED))
def _to_upper(meter: Meter, value: Value) -> Value:
    return decoded(encoded(as_text(value, meter)).upper())


@builtin("strcmp", strict=(UNDEFINED, ERROR))
def _strcmp(meter: Meter, left: Value, right: Value) -> Value:
    return _order(as_text(left, meter), as_text(right, meter))


@builtin("stricmp", strict=(UNDEFINED, ERROR))
def _stricmp(meter: Meter, left: Value, right: Value) -> Value:
    return _order(fold(as_text(left, meter)), fold(as_text(right, meter)))


def _order(left: str, right: str) -> int:
    return (left > right) - (left < right)


@builtin("substr", takes=(str, int, int), strict=(UNDEFINED,))
def _substr(text: str, start: int, length: int | None = None) -> Value:
    return decoded(encoded(text)[start:][:length])


@builtin("splitUserName", takes=(str,))
def _split_user_name(name: str) -> Value:
    return name.partition("@")[::2]


@builtin("splitSlotName", takes=(str,))
def _split_slot_name(name: str) -> Value:
    return name.partition("@")[::2] if "@" in name else ("", name)


@builtin("split", takes=(str, str))
def _split(meter: Meter, text: str, separators: str = ", \t") -> Value:
    """There is an empty item only where a separator other than white space follows itself."""
    items: list[str] = []
    previous = ""
    position = 0
    for piece in pieces(meter, text, separators):
        if piece:
            items.append(piece)
            previous = ""
        position += len(piece) + 1
        separator = text[position - 1 : position]
        if separator.strip(WHITE_SPACE):
            if separator == previous:
                items.append("")
            previous = separator
    return tuple(items)


def pieces(meter: Meter, text: str, separators: str) -> list[str]:
    """What lies between single separators, empty or not."""
    if not separators:
        return [text]
    meter.spend(len(separators) * (1 + meter.steps_for(text)) // 4)
    for separator in separators[1:]:
        text = text.replace(separator, separators[0])
    meter.spend(text.count(separators[0]) // 2)
    return text.split(separators[0])
