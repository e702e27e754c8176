"""Functions of arguments and environments, as submit files write them: split by spaces, kept together by ' quotes."""

import re
from collections.abc import Iterable

from idlegrid_classad.functions.registry import builtin
from idlegrid_classad.limits import Meter
from idlegrid_classad.values import ERROR, UNDEFINED, Value

_QUOTED = r"'((?:[^']|'')*+)'"


def _split(meter: Meter, text: str) -> list[str] | None:
    meter.spend(len(text))
    if text.count("'") % 2:
        return None
    words = re.finditer(rf"(?:[^' \t\r\n]|{_QUOTED})++", text)
    return [re.sub(_QUOTED, lambda quoted: quoted[1].replace("''", "'"), word[0]) for word in words]


def _join(meter: Meter, words: Iterable[str]) -> str:
    texts = []
    for word in words:
        meter.spend(1 + len(word))
        texts.append(re.sub(r"[' \t\r\n]+", lambda run: "'" + run[0].replace("'", "''") + "'", word) or "''")
    return " ".join(texts)


def _environment(meter: Meter, settings: list[str]) -> Value:
    if any(setting.find("=") < 1 for setting in settings):
        return ERROR
    return _join(meter, {setting.partition("=")[0]: setting for setting in settings}.values())


@builtin("argsToList", takes=(str,))
def _arguments_to_list(meter: Meter, text: str) -> Value:
    words = _split(meter, text)
    return ERROR if words is None else tuple(words)


@builtin("listToArgs", takes=(tuple,))
def _list_to_arguments(meter: Meter, items: tuple[Value, ...]) -> Value:
    words = [item for item in items if isinstance(item, str)]
    return _join(meter, words) if len(words) == len(items) else ERROR


@builtin("envV1ToV2", takes=(str,), strict=(UNDEFINED,))
def _from_old_environment(meter: Meter, text: str) -> Value:
    meter.spend(len(text) // 2)
    return _environment(meter, [setting for part in re.split("[;\n]", text) if (setting := part.lstrip())])


@builtin("mergeEnvironment")
def _merge_environments(meter: Meter, *environments: Value) -> Value:
    settings = []
    for text in environments:
        words = _split(meter, text) if isinstance(text, str) else [] if text is UNDEFINED else None
        if words is None:
            return ERROR
        settings += words
    return _environment(meter, settings)
