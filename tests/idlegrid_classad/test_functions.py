"""What the comparison with HTCondor's library does not reach."""

import time
from itertools import product

import pytest

from idlegrid_classad import ClassAd, Expression, format_value, function_names, parse, parse_ad, to_json, type_name
from idlegrid_classad.functions import FUNCTIONS

MY = parse_ad('[Need = Cap >= 8 && Name != TARGET.Banned; Both = Need && Spare; Cores = 4; Text = "Cores + 1"]')
TARGET = parse_ad('[Gpus = {A, B}; A = [Cap = 8.6; Name = "x"]; B = [Cap = 7.5; Name = "y"]; Banned = "z"]')


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("evalInEachContext(Cap * 2, Gpus)", "{17.2, 15.0}"),
        ("countMatches(Cap >= 8, TARGET.Gpus)", "1"),
        ('countMatches(MY.Need, {[Cap = 9; Name = "z"], [Cap = 9; Name = "y"]})', "1"),
        ("eval(Text)", "5"),
        ('eval("1 +")', "error"),
        ("unparse(Both)", '"Need && Spare"'),
        ("unparse(missing)", '""'),
        ("unresolved(Both)", '"Banned,Cap,Name,Spare"'),
        ('relTime("1+02:03:04")', "relTime(93784.0)"),
        ('relTime("1d 2h")', "relTime(93600.0)"),
        ('relTime("-3:04")', "relTime(-184.0)"),
        ('relTime("soon")', "error"),
        ("splitTime(absTime(86400, 3600)).Hours", "1"),
        ("splitTime(relTime(3661.5)).Seconds", "1.5"),
        ('string(absTime("2020-01-02 03:04:05-05:30"))', '"2020-01-02T03:04:05-05:30"'),
        ("absTime(1e18)", "error"),
        ("+absTime(0)", "error"),
        ('replaceAll("x*", "ab", "-")', '"-a-b-"'),
        ("random(1)", "0"),
        ("random(0)", "error"),
    ],
)
def test_value(text, value):
    assert format_value(parse(text).evaluate(MY, TARGET)) == value


def test_the_time_is_now():
    before = int(time.time())
    moments = parse("{time(), CurrentTime, MY.CurrentTime, int(absTime())}").evaluate()
    assert all(before <= moment <= time.time() for moment in moments)


_AWKWARD = parse("""{undefined, error, true, -9223372036854775808, 0, 1e999, real("nan"), "", "é(%'", {},
    {1e308, 1e308, "a"}, MY, relTime(1e999), absTime(253402300799, 0)}""").node.items


def test_no_argument_makes_a_function_or_an_operator_raise():
    names = [f"a{index}" for index in range(len(_AWKWARD))]
    ad = ClassAd(dict(zip(names, map(Expression, _AWKWARD), strict=True)))
    calls = [f"x {operator} y" for operator in ["+", "-", "*", "/", "%", "<<", ">>>", "<", "=?="]] + ["x[y]", "-x"]
    for name in function_names():
        function = FUNCTIONS[name.lower()]
        counts = range(function.least, min(function.most, 4) + 1)
        calls += [f"{name}({', '.join('xyyx'[:count])})" for count in counts]
    pairs = [ad | {"x": ad[x], "y": ad[y]} for x, y in product(names, repeat=2)]
    for expression in map(parse, calls):
        for pair in pairs if "y" in str(expression) else pairs[:: len(names)]:
            value = expression.evaluate(pair)
            assert type_name(value) and format_value(value) and to_json((value,))
