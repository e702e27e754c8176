import subprocess
import sys
from enum import StrEnum

import pytest

from idlegrid_classad import (
    EMPTY,
    ERROR,
    UNDEFINED,
    ClassAd,
    ClassAdSyntaxError,
    Expression,
    Reference,
    Scope,
    format_value,
    is_attribute_name,
    parse,
    parse_ad,
    to_json,
)


def test_names_ignore_case_and_keep_their_spelling():
    ad = ClassAd({"OpSys": "LINUX", "Tags": ["a", 1], "Twice": parse("cpus * 2")}) | {"Cpus": 4, "OPSYS": "macOS"}
    assert list(ad) == ["OPSYS", "Tags", "Twice", "Cpus"]
    assert (ad["opsys"], ad.get("missing"), "TAGS" in ad) == (parse('"macOS"'), None, True)
    assert [ad.evaluate(name) for name in ("TWICE", "tags", "missing")] == [8, ("a", 1), UNDEFINED]


def test_a_constant_needs_no_evaluation():
    ad = ClassAd({"a": 1, "b": parse("-2.5"), "c": None, "d": parse("a + 1"), "e": [1], "f": StrEnum("F", "x").x})
    assert [ad.constant(name) for name in "ABcdefg"] == [1, -2.5, UNDEFINED, None, None, "x", UNDEFINED]
    assert type(ad.constant("f")) is str


def test_equality_tells_types_apart():
    assert len({Expression.of(value) for value in (1, 1.0, True, "1")} | {parse("(1)")}) == 4
    assert len({ClassAd({"a": 1}), parse_ad("A = 1"), ClassAd({"a": True}), EMPTY, ClassAd()}) == 3


@pytest.mark.parametrize(
    ("text", "holds"),
    [("true", True), ("-0.5", True), ("0", False), ("undefined", False), ("1/0", False), ('"true"', False)],
)
def test_what_holds(text, holds):
    assert parse(text).holds() is holds


def test_clauses_are_the_operands_of_the_outermost_and():
    assert list(map(str, parse("(a && b > 1) && (c || d && e)").clauses())) == ["a", "b > 1", "c || d && e"]
    assert parse("a || b").clauses() == (parse("a || b"),)


def test_references_leave_out_what_a_nested_ad_defines():
    assert parse("Memory > MY.Need + size([x = 1; y = x + MY.x + other.X + Z]) + CurrentTime").references() == {
        Reference("memory"),
        Reference("need", Scope.MY),
        Reference("x", Scope.TARGET),
        Reference("z"),
    }


def test_what_is_dynamic():
    dynamic = ['eval("a")', 'TARGET["a"]', "size(MY)", "TIME()", "currenttime", "random(5)", "formatTime()", "Gpu.Cap"]
    fixed = ["TARGET.a > MY.b", 'regexp("a", b)', "formatTime(0)", "a[0]", "unknown()"]
    assert [text for text in dynamic + fixed if parse(f"1 + {text}").is_dynamic] == dynamic


def test_a_misspelt_function_is_named_and_is_an_error():
    expression = parse('regex("a", TOUPPER(b)) || regex(ifThenElse(1, 2, nope()))')
    assert (expression.unknown_functions(), expression.evaluate()) == (["regex", "nope"], ERROR)


def test_ads_that_share_an_expression_are_not_taken_for_a_circle():
    shared = parse("[x = Asks ? TARGET.Gpu.x : 5]")
    asking, answering = (ClassAd({"Gpu": shared, "Asks": asks}) for asks in (True, False))
    assert parse("Gpu.x").evaluate(asking, answering) == 5


def test_attribute_names():
    names = ["Dept", "_a1", "1a", "a-b", "é", "", "a\n", "TRUE", "isnt", "Target"]
    assert list(filter(is_attribute_name, names)) == ["Dept", "_a1"]


@pytest.mark.parametrize(
    "text",
    [
        'Memory = 2048\nPath = "C:\\temp\\"',
        '\ufeff# saved by Notepad\r\n\r\n  Memory=2048  // MB\r\n\tPath = "C:\\temp\\" \r\n\x1a',
        'Memory = 1\rPath = "C:\\temp\\"\rmemory = 2048\r',
        '\ufeff# a worker\r\n[\r\n  Memory = 2048; // MB\r\n  Path = "C:\\\\temp\\\\";\r\n]\r\n',
    ],
)
def test_ads_as_people_save_them(text):
    assert parse_ad(text) == ClassAd({"Memory": 2048, "Path": "C:\\temp\\"})


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("a = 1\n# note\nb = 2 +\nc = 3", "line 3, column 8: expected a value"),
        ("a = 1\r\nb == 2", "line 2, column 1: expected an attribute"),
        ("a = 1\nb =\nc = 3", "line 2, column 4: the expression is empty"),
        ("[a = 1\n b = 2]", "line 2, column 2: expected ; or ]"),
        ("[a = 1] [b = 2]", "column 9: expected nothing after the ad"),
    ],
)
def test_a_fault_in_an_ad_is_placed(text, start):
    with pytest.raises(ClassAdSyntaxError) as caught:
        parse_ad(text)
    assert str(caught.value).startswith(start)


def test_values_as_text_and_as_json():
    value = parse('{1, 2.0, "a\\n", undefined, error, real("nan"), [x = {true}; y = x + 1], relTime(90)}').evaluate()
    assert (
        format_value(value) == '{1, 2.0, "a\\n", undefined, error, real("NaN"), [x = {true}; y = x + 1], relTime(90.0)}'
    )
    assert to_json(value) == [
        *(1, 2.0, "a\n", None, "/Expr(error)/", '/Expr(real("NaN"))/'),
        *({"x": [True], "y": "/Expr(x + 1)/"}, "/Expr(relTime(90.0))/"),
    ]


def test_the_functions_and_their_library_are_imported_only_when_needed():
    program = (
        "import sys, idlegrid_classad as c; loaded = lambda: print('idlegrid_classad.functions' in sys.modules, "
        "'regex' in sys.modules); e = c.parse('regexp(a, a)'); loaded(); e.evaluate(); loaded(); "
        "e.evaluate(c.ClassAd({'a': 'x'})); loaded()"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["False False", "True False", "True True"]
