"""How a built-in function is declared, and what is done for it around each call."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct

from idlegrid_classad.limits import CHARACTERS_PER_STEP, MAX_TERMS, LimitError, Meter
from idlegrid_classad.syntax import Special
from idlegrid_classad.values import ERROR, AdValue, Value

ALWAYS = sys.maxsize
_TAKES_ANY_NUMBER = 0x04
"""The flag of a code object whose function has *arguments."""

Body = TypeVar("Body", bound=Callable[..., Value])


class Function(Struct, frozen=True):
    name: str
    call: Callable[[AdValue, Meter, list[Any]], Value]
    least: int
    most: int
    lazy: bool
    dynamic_below: int


FUNCTIONS: dict[str, Function] = {}


def builtin(
    *names: str,
    takes: tuple[Any, ...] = (),
    strict: tuple[Special, ...] = (),
    lazy: bool = False,
    dynamic_below: int = 0,
) -> Callable[[Body], Body]:
    """Declares a function. Its parameters give the number of arguments, after any that are named `place` and `meter`.

    takes: the exact type, or a set of types, of each argument; any other makes the call an error.
    strict: the first of these that is among the arguments is the call's value.
    lazy: the arguments come as programs, not evaluated.
    dynamic_below: with fewer arguments than this, the value depends on more than the arguments.
    """

    def declare(body: Body) -> Body:
        code = body.__code__
        parameters = code.co_varnames[: code.co_argcount]
        context = [name for name in parameters if name in ("place", "meter")]
        count = len(parameters) - len(context)
        least = count - len(body.__defaults__ or ())
        most = ALWAYS if code.co_flags & _TAKES_ANY_NUMBER else count
        kinds = [{kind} if isinstance(kind, type) else kind for kind in takes]
        call = _caller(body, len(context), kinds, strict)
        FUNCTIONS.update({name.lower(): Function(name, call, least, most, lazy, dynamic_below) for name in names})
        return body

    return declare


def _caller(
    body: Callable[..., Value], context: int, kinds: list[set[type]], strict: tuple[Special, ...]
) -> Callable[[AdValue, Meter, list[Any]], Value]:
    def call(place: AdValue, meter: Meter, arguments: list[Any]) -> Value:
        for special in strict:
            if special in arguments:
                return special
        for kind, argument in zip(kinds, arguments, strict=False):
            if type(argument) not in kind:
                return ERROR
        result = body(*(place, meter)[2 - context :], *arguments)
        if isinstance(result, str):
            meter.require_length(len(result))
            meter.spend(len(result) // CHARACTERS_PER_STEP)
        elif isinstance(result, tuple):
            if len(result) > MAX_TERMS:
                raise LimitError
            meter.spend(len(result) // 2)
        return result

    return call
