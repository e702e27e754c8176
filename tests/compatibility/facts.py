"""A fact is a line. Most are kept only by the same line, but three kinds may change in the direction that harms nobody:

SUBJECT takes A | B = DEFAULT    may come to take more, such as `integer 1..64` for `integer 1..8`, or get a default
SUBJECT gives A | B              may come to give fewer kinds of thing; its default is what `absent` stands for
SUBJECT requires A | B           may come to require less
"""

import math
import re
from collections import defaultdict

_FACT = re.compile(r"(?P<subject>.+?) (?P<verb>takes|gives|requires) (?P<kinds>.+?)(?: = (?P<default>.*))?")
_RANGE = re.compile(r"(.*?)(?: (-?[\d.e+]*?)\.\.(-?[\d.e+]*))?")
NOTHING = "nothing"
NO_DEFAULT = object()


def fact(subject, verb, kinds, default=NO_DEFAULT):
    line = f"{subject} {verb} {' | '.join(dict.fromkeys(kinds)) or NOTHING}"
    return line if default is NO_DEFAULT else f"{line} = {default}"


def bounded(kind, least, most):
    ends = ["" if end is None else str(end) for end in (least, most)]
    return f"{kind} {'..'.join(ends)}" if any(ends) else kind


def broken(promised, present):
    """Each promised fact that no longer holds, with what is now said of its subject."""
    by_subject = defaultdict(list)
    for line in present:
        by_subject[_subject(line)].append(line)
    now = {line: by_subject[_subject(line)] for line in sorted(promised - present)}
    return {line: others for line, others in now.items() if not any(_keeps(other, line) for other in others)}


def _subject(line):
    return found.group("subject", "verb") if (found := _FACT.fullmatch(line)) else line.partition(" = ")[0]


def _keeps(present, promised):
    now, then = _FACT.fullmatch(present), _FACT.fullmatch(promised)
    if not (now and then):
        return False
    is_always_given = now["verb"] == "gives" and now["default"] is None and "absent" not in now["kinds"]
    if then["default"] not in (None, now["default"]) and not is_always_given:
        return False
    fewer, more = (then, now) if then["verb"] == "takes" else (now, then)
    others = more["kinds"].split(" | ")
    return all(any(_within(kind, other) for other in others) for kind in fewer["kinds"].split(" | ") if kind != NOTHING)


def _within(inner, outer):
    (kind, least, most), (other, lowest, highest) = _range(inner), _range(outer)
    return other == "anything" or (kind == other and lowest <= least and most <= highest)


def _range(kind):
    name, least, most = _RANGE.fullmatch(kind).groups()
    return name, float(least or -math.inf), float(most or math.inf)
