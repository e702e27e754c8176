import inspect
import sys
from contextlib import contextmanager

import pytest

from idlegrid_classad import (
    ERROR,
    Budget,
    BudgetSpentError,
    ClassAd,
    ClassAdSyntaxError,
    Expression,
    format_value,
    parse,
    parse_ad,
)
from idlegrid_classad.functions import regular
from idlegrid_classad.limits import MAX_AD_LENGTH, MAX_HEIGHT, MAX_LENGTH, MAX_NESTING, MAX_STEPS, MAX_TERMS

PLENTY = 10**9


def measured(text, **attributes):
    budget = Budget(PLENTY)
    return parse(text).evaluate(ClassAd(attributes), budget=budget), PLENTY - budget.left


def chain(form, last, length):
    """a0 is `form` of a1, which is `form` of a2..."""
    return {f"a{index}": parse(form.replace("@", f"a{index + 1}")) for index in range(length)} | {f"a{length}": last}


@contextmanager
def frames(count):
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + count)
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('"' + "a" * MAX_LENGTH + '"', "characters"),
        ('"' + "\x01" * (MAX_LENGTH // 2) + '"', "characters"),
        ("{" + "1," * MAX_TERMS + "1}", "terms"),
        ("1" + "+1" * MAX_HEIGHT, "chains"),
        ("a" + ".a" * 5000, "chains"),
        *[(opening * 5000, "nested") for opening in ("(", "{", "[a=", "f(", "!", "a[", "a?b:", "a?:")],
    ],
    ids=lambda each: ascii(each[:10]),
)
def test_text_that_is_too_large_is_refused(text, words):
    with frames(650), pytest.raises(ClassAdSyntaxError, match=words):
        parse(text)


def test_an_ad_that_is_too_long_is_refused():
    with pytest.raises(ClassAdSyntaxError, match="characters"):
        parse_ad("a = 1\n" * (MAX_AD_LENGTH // 5))


def test_long_lists_of_machines_are_within_the_limits():
    names = [f"pc{number}.lab.example.org" for number in range(1000)]
    assert measured(" || ".join(f'Machine == "{name}"' for name in names), Machine=names[-1])[0] is True
    assert measured("member(Machine, names)", Machine=names[-1], names=names)[0] is True
    assert measured("regexp(any, Machine)", Machine=names[79], any="|".join(names[:80]))[0] is True


@pytest.mark.parametrize("form", ["@ + 1", "{@}", "debug(@)", "[x = @].x", "eval(@)", "countMatches(@ + 0, {[]})"])
@pytest.mark.parametrize("nesting", [1, MAX_NESTING // 2 - 2])
def test_depth_ends_in_an_error_well_before_the_recursion_limit(form, nesting):
    nested = "@"
    for _ in range(nesting):
        nested = form.replace("@", nested)
    attributes = chain(nested, 1, 300 // nesting)
    with frames(650):
        assert measured("a0", **attributes)[0] is ERROR


def test_the_tallest_trees_can_be_used_from_deep_within_an_evaluation():
    tall = "debug(" * (MAX_NESTING - 1) + "1" + "+1" * (MAX_HEIGHT - MAX_NESTING) + ")" * (MAX_NESTING - 1)
    with frames(650):
        assert (parse(tall).evaluate(), parse(str(parse(tall)))) == (MAX_HEIGHT - MAX_NESTING + 1, parse(tall))
        for last in ("tall", "eval(source)", "size(unparse(tall))"):
            ads = [chain("debug(@)", parse(last), length) for length in range(0, 70, 3)]
            values = [measured("a0", source=tall, tall=Expression(parse(tall).node), **ad)[0] for ad in ads]
            assert (type(values[0]), values[-1]) == (int, ERROR)


def test_a_python_value_that_is_too_deep_is_cut_off():
    value = []
    value.append(value)
    assert format_value(parse(str(Expression.of(value))).evaluate()).strip("{}") == "error"


@pytest.mark.parametrize(
    "form", ["@ + @", "{@, @}", "isError(@) || isError(@)", 'eval("@ + @")', "[x = @; y = x + x].y"]
)
def test_doubling_work_stops_at_the_step_limit(form):
    assert measured("a0", **chain(form, 1, 18)) == (ERROR, MAX_STEPS)


@pytest.mark.parametrize("form", ["strcat(@, @)", 'replaceAll("", @, "ab")', "string({@})", "join(@, big)"])
def test_growing_strings_stop_at_a_limit(form):
    assert measured("isError(a0)", big=["x"] * 99, **chain(form, '"', 20))[0] is ERROR


@pytest.mark.parametrize(
    "text",
    [
        *("s == s", "toUpper(s)", "split(s)", "stringListSize(s)", "stringListMax(s)", "versioncmp(s, s)"),
        *("argsToList(s)", "eval(s)", "formatTime(0, s)", "member(2, l)", "sum(l)", "join(l)", "string(l)"),
        *("quantize(2, l)", 'regexpMember("x", split(s))', "string(MY)", "unparse(l)", "l.x"),
    ],
)
def test_work_is_charged_by_size(text):
    small, large = (measured(text, s="1 " * size, l=[1] * size)[1] for size in (4, 400))
    assert large >= small + 20


def test_comparing_a_long_string_with_each_item_is_charged_each_time():
    assert measured("member(s, l)", s="a" * 6000, l=["b"] * 1000) == (ERROR, MAX_STEPS)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 << 9223372036854775807", -(2**63)),
        ("pow(7, 9223372036854775807)", -(2**63)),
        ("pow(1, 9223372036854775807)", 1),
        ('formatTime(0, "%999999999Y")', ERROR),
        ("quantize(1e308, 1e-7)", float("inf")),
    ],
)
def test_huge_numbers_cost_little(text, value):
    result, steps = measured(text)
    assert (result, steps < 50) == (value, True)


@pytest.mark.parametrize(
    ("pattern", "subject"),
    [
        ("((a{100}){100}){100}", "a"),
        ("(?:" * 30 + "a" + ")+" * 30, "a"),
        ("(?x)(a{99}) {9 9 9 9}", "a"),
        ("(?x)a{9#\n999999}", "a"),
        ("((a{99})\\Q\\E{99})\\Q\\E{99}", "a"),
        ("a{99999999}", "a"),
        ("a" * 3000, "a"),
    ],
    ids=lambda each: each[:20],
)
def test_a_pattern_that_is_costly_to_compile_never_reaches_the_library(pattern, subject, monkeypatch):
    monkeypatch.delattr(regular, "_compile")
    assert measured("isError(regexp(p, s))", p=pattern, s=subject)[0] is ERROR


@pytest.mark.parametrize(
    ("pattern", "subject"),
    [("(a|a)*b|c", "a" * 60), ("(?R)", "a"), ("[^" + r"\p{Greek}" * 200 + "]*[xy]", "a" * 60_000)],
    ids=["backtracking", "recursion", "slow between looks at the clock"],
)
def test_an_endless_search_ends_the_evaluation(pattern, subject):
    value, steps = measured("isError(regexp(p, s))", p=pattern, s=subject)
    assert (value, steps > 900) == (ERROR, True)


def test_compiling_is_charged_once_and_never_changes_the_value():
    pattern = "|".join(f"once{number}" for number in range(250))
    (first, cold), (second, warm) = (measured("regexp(p, s)", p=pattern, s="once7") for _ in range(2))
    assert (first, second, cold > MAX_STEPS > warm) == (True, True, True)


def test_a_budget_is_shared_and_raises_when_spent():
    expression, (_, steps) = parse("1 + 2 * 3"), measured("1 + 2 * 3")
    budget = Budget(10 * steps + 1)
    assert [expression.evaluate(budget=budget) for _ in range(10)] == [7] * 10
    for _ in range(2):
        with pytest.raises(BudgetSpentError):
            expression.holds(budget=budget)
        assert budget.left == 0
