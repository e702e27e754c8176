"""Functions that take a regular expression."""

import re
from collections.abc import Sequence

from idlegrid_classad.functions.registry import builtin
from idlegrid_classad.functions.regular import Pattern, prepared
from idlegrid_classad.functions.string_lists import SEPARATORS, items_of
from idlegrid_classad.limits import Meter
from idlegrid_classad.values import ERROR, UNDEFINED, Value, decoded, encoded

_STRICT = (ERROR, UNDEFINED)


@builtin("regexp", takes=(str, str, str), strict=_STRICT)
def _regexp(meter: Meter, source: str, subject: str, options: str = "") -> Value:
    pattern = prepared(meter, source, options)
    return ERROR if pattern is None else pattern.search(meter, encoded(subject)) is not None


@builtin("regexpMember", takes=(str, tuple, str), strict=_STRICT)
def _regexp_member(meter: Meter, source: str, subjects: tuple[Value, ...], options: str = "") -> Value:
    return _any_matches(meter, prepared(meter, source, options), subjects)


@builtin("stringList_regexpMember", takes=(str, str, str, str))
def _string_list_member(meter: Meter, source: str, text: str, separators: str = SEPARATORS, options: str = "") -> Value:
    pattern = prepared(meter, source, options)
    if pattern is None:
        return ERROR
    subjects = items_of(meter, text, separators)
    return _any_matches(meter, pattern, subjects) if subjects else UNDEFINED


def _any_matches(meter: Meter, pattern: Pattern | None, subjects: Sequence[Value]) -> Value:
    result: Value = False
    for subject in subjects:
        if subject is UNDEFINED:
            result = UNDEFINED
        elif not isinstance(subject, str):
            return ERROR
        elif pattern and pattern.search(meter, encoded(subject)):
            return True
    return result


def _declare_substitution(name: str, implied_options: str) -> None:
    """With the option `f` the rest of the subject is kept, and with `g` every match is replaced."""

    @builtin(name, takes=(str, str, str, str), strict=_STRICT)
    def substitute(meter: Meter, source: str, subject: str, template: str, options: str = "") -> Value:
        pattern = prepared(meter, source, options)
        if pattern is None:
            return ERROR
        options = options.lower() + implied_options
        return _substituted(meter, pattern, encoded(subject), encoded(template), "f" in options, "g" in options)


_declare_substitution("regexps", "")
_declare_substitution("replace", "f")
_declare_substitution("replaceAll", "fg")


def _substituted(meter: Meter, pattern: Pattern, subject: bytes, template: bytes, keep: bool, every: bool) -> Value:
    meter.spend(template.count(b"\\"))
    parts = re.split(rb"\\([0-9])", template)
    result = bytearray()
    copied = start = 0
    while start <= len(subject) and (found := pattern.search(meter, subject, start)):
        meter.spend(len(parts))
        result += subject[copied : found.start()] if keep else b""
        for index, part in enumerate(parts):
            if index % 2 and int(part) > found.re.groups:
                return ERROR
            result += (found[int(part)] or b"") if index % 2 else part
            meter.require_length(len(result))
        copied, start = found.end(), max(found.end(), found.start() + 1)
        if not every:
            break
    return decoded(bytes(result) + (subject[copied:] if keep else b""))
