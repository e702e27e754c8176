"""Functions that test a value's type."""

from idlegrid_classad.functions.registry import builtin
from idlegrid_classad.values import type_name

_TESTS = {
    "isUndefined": "undefined",
    "isError": "error",
    "isBoolean": "boolean",
    "isInteger": "integer",
    "isReal": "real",
    "isString": "string",
    "isList": "list",
    "isClassAd": "record",
    "isAbsTime": "absolute-time",
    "isRelTime": "relative-time",
}


def _declare(name: str, kind: str) -> None:
    builtin(name)(lambda value: type_name(value) == kind)


for _name, _kind in _TESTS.items():
    _declare(_name, _kind)
