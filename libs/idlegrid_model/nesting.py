"""The limit on nesting, and how deep a JSON text is, found without parsing it."""

import re
from itertools import accumulate

from idlegrid_model.errors import TooLargeError
from idlegrid_model.limits import MAX_NESTING

TOO_DEEP = f"the limit on nesting depth is {MAX_NESTING} levels"

# A string that is cut off runs to the end.
_ALL_BUT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)


def json_depth(text: bytes) -> int:
    brackets = _ALL_BUT_BRACKETS.sub(b"", text)
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0)


def check_nesting(text: bytes, what: str) -> None:
    if json_depth(text) > MAX_NESTING:
        raise TooLargeError(f"{what} is nested too deeply: {TOO_DEEP}")
