"""The language beside HTCondor's: recorded answers, and its library on generated expressions."""

import json
import re
import sys
from pathlib import Path
from random import Random

import pytest

from idlegrid_classad import ClassAdSyntaxError, Expression, parse, parse_ad, to_json, type_name
from idlegrid_classad.syntax import Binary, Call, Subscript, children, walk
from idlegrid_classad.values import AdValue, RelativeTime
from tests.idlegrid_classad.generating import question
from tests.idlegrid_classad.oracle import ours, theirs

needs_the_library = pytest.mark.skipif(sys.platform != "linux", reason="HTCondor's wheel is for Linux only")


def _is_wide(value):
    number = value.seconds if isinstance(value, RelativeTime) else value
    return isinstance(number, int | float) and not abs(number) < 2**31


def _is_negative(value):
    return isinstance(value, int) and value < 0


# Where the library is at fault: an example, our value for it, and whether an operation with these operands is a case.
FAULTS = {
    "32 bits": (
        "{5, 6}[4294967296]",
        "error",
        lambda name, values, result: (
            (name in ("[]", "substr", "interval") and any(map(_is_wide, values)))
            or (RelativeTime in map(type, values) and any(map(_is_wide, [*values, result])))
            or (isinstance(result, RelativeTime) and _is_wide(result))
        ),
    ),
    "pow": (
        "pow(-2, 3)",
        "-8",
        lambda name, values, result: (
            name == "pow" and type(result) is int and (values[0] < 0 or abs(result) >= 2**52 or values[1] >= 2**53)
        ),
    ),
    "shifts": (
        "-8 >>> 0",
        "-8",
        lambda name, values, _: name in (">>", ">>>") and _is_negative(values[0]) and values[1] not in range(1, 64),
    ),
    "quantize": (
        "quantize(2, -1)",
        "2",
        lambda name, values, result: (
            name == "quantize"
            and type(result) is int
            and any(
                _is_negative(each) or abs(each) > 2**62
                for value in values
                for each in (value if isinstance(value, tuple) else [value])
                if isinstance(each, int)
            )
        ),
    ),
    "stringListMax": (
        'stringListMax("-1,-2")',
        "-1",
        lambda name, _, result: name == "stringListMax" and isinstance(result, int | float) and result <= 0,
    ),
    "join": ('join(",", "", "a")', "',a'", lambda name, values, _: name == "join" and "''" in repr(values)),
    "split": (
        'split("a,b ,c")',
        ["'a'", "'b'", "'c'"],
        lambda name, values, _: name == "split" and re.search(r",.*\s,", str(values[0])),
    ),
    "versions": (
        'versionGT("é", "z")',
        "True",
        lambda name, values, _: name.startswith("version") and not repr(values).isascii(),
    ),
    "dividing a time by zero": (
        "relTime(5) / 0",
        "error",
        lambda name, values, _: name == "/" and isinstance(values[0], RelativeTime) and values[1] == 0,
    ),
    "half a character": (
        'substr("é", 1)',
        "'\ufffd'",
        lambda name, values, result: isinstance(result, str) and "\ufffd" in result,
    ),
    # Not a fault: it keeps a list's items as they were typed, and we keep their values.
    "lists as text": (
        "string({1 + 2})",
        "'{ 3 }'",
        lambda name, values, result: (
            name.isalpha()
            and not isinstance(result, tuple)
            and re.match("str(ing$|c|i)|to|join|version", name)
            and any(isinstance(value, tuple | AdValue) for value in values)
        ),
    ),
}


def excuse(text, my, target):
    """The fault that some part of the expression, or of either ad, runs into."""
    my, target = parse_ad(my), parse_ad(target)
    pending, seen = [(parse(text), my, target)], set()
    while pending:
        expression, mine, other = pending.pop()
        for node in walk(expression.node):
            name = {Call: getattr(node, "function", ""), Binary: getattr(node, "operator", ""), Subscript: "[]"}
            *values, result = [Expression(each).evaluate(mine, other) for each in (*children(node), node)]
            for fault, (_, _, applies) in FAULTS.items():
                if applies(name.get(type(node), ""), values, result):
                    return fault
        for reference in expression.references():
            for ad, facing in ((mine, other), (other, mine)):
                if reference.name in ad and (id(ad), reference.name) not in seen:
                    seen.add((id(ad), reference.name))
                    pending.append((ad[reference.name], ad, facing))
    return None


def test_recorded_answers():
    for line in (Path(__file__).parent / "cases.jsonl").read_text(encoding="utf-8").splitlines():
        case = json.loads(line)
        try:
            value = parse(case["expr"]).evaluate(parse_ad(case["my"] or ""), parse_ad(case["target"] or ""))
            answer = {"type": type_name(value), "value": to_json(value)}
        except ClassAdSyntaxError:
            answer = {"type": "syntax-error"}
        assert repr({key: answer.get(key) for key in case["expect"]}) == repr(case["expect"]), case


@needs_the_library
def test_generated_expressions_agree():
    random = Random(1)
    questions = [question(random) for _ in range(3000)]
    answers = theirs(questions)
    differing = [(each, answer) for each, answer in zip(questions, answers, strict=True) if ours(*each) != answer]
    assert [(each, ours(*each), answer) for each, answer in differing if not excuse(*each)] == []
    assert len(differing) < len(questions) * 0.03
    assert sum(answer not in ("error", "undefined", "syntax-error") for answer in answers) > len(questions) / 2


@needs_the_library
def test_each_listed_fault_is_still_one():
    answers = theirs([(example, "[]", "[]") for example, _, _ in FAULTS.values()])
    for (fault, (example, right, _)), answer in zip(FAULTS.items(), answers, strict=True):
        assert (ours(example), excuse(example, "[]", "[]")) == (right, fault)
        assert answer != right, fault
