from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_classad import ClassAdSyntaxError, Expression, parse, parse_ad
from idlegrid_classad.syntax import (
    PRECEDENCE,
    Binary,
    Call,
    Conditional,
    List,
    Literal,
    Logical,
    Record,
    Reference,
    Scope,
    Selection,
    Special,
    Subscript,
    Unary,
)

_LEAVES = [
    *map(Literal, [True, 0, 7, -7, -(2**63), 1.0, -0.0, 1e22, 1e-7, 1e999, "", 'a"\\\n\x011é', *Special]),
    *(Reference(name, scope) for name in ["a", "Is", "odd 'name'", "1x", ""] for scope in Scope),
]
_OPERATORS = [*(each for each in PRECEDENCE if each not in ("&&", "||")), "?:"]


def tree(random, depth):
    """Any that the parser could make: it flattens runs, and folds the sign into a number."""

    def child():
        return tree(random, random.randrange(depth))

    def logical(operator):
        operands = [each for each in (child(), child()) if getattr(each, "operator", None) != operator]
        return Logical(operator, (*operands, Literal(1), Reference("b")))

    def prefixed(operator, operand):
        return Unary("!" if isinstance(operand, Literal) else operator, operand)

    makers = [
        *[lambda: Binary(random.choice(_OPERATORS), child(), child())] * 4,
        lambda: Binary("?:", child(), child()),
        lambda: logical(random.choice(["&&", "||"])),
        lambda: prefixed(random.choice("-+!~"), child()),
        lambda: Conditional(child(), child(), child()),
        lambda: Selection(child(), random.choice(["e3", "true"])),
        lambda: Subscript(child(), child()),
        lambda: Call("f", (child(), child())),
        lambda: List((child(),)),
        lambda: Record((("a", child()), ("b c", child()))),
    ]
    return random.choice(makers)() if depth else random.choice(_LEAVES)


def test_canonical_text_parses_back_to_the_same_tree():
    random = Random(1)
    for _ in range(1500):
        node = tree(random, 4)
        assert repr(parse(str(Expression(node))).node) == repr(node)  # By repr, in which 1 is not true.


@pytest.mark.parametrize(
    ("typed", "canonical"),
    [
        ("((a))+(b*c)", "a + b * c"),
        ("(a+b)*c-(d-e)", "(a + b) * c - (d - e)"),
        ("(a&&b)&&(c&&(d||e))", "a && b && c && (d || e)"),
        ("self.a IS other.b", "MY.a =?= TARGET.b"),
        ("-(a ? : b)", "-a ?: b"),
        ("(-a) ?: (b + 1)", "(-a) ?: (b + 1)"),
        ('"a" /* and */ "\\142" // c', '"ab"'),
        ("[a=1;A=TRUE;]", "[A = true]"),
    ],
)
def test_canonical_text_has_only_the_parentheses_needed(typed, canonical):
    assert str(parse(typed)) == canonical


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ('OpSys = "LINUX"', 7, "write =="),
        ("(a = 1)", 4, "write =="),
        ("OpSys == \u201cLINUX\u201d", 10, "typographic quote"),
        ("Memory > 2GB", 11, "2048"),
        ("Memory > 2 GiB", 12, "2048"),
        ('a == "open', 6, "never closed"),
        ("a => 1", 3, "write >="),
        ("a and b", 3, "write &&"),
        ("not a", 1, "write !"),
        ("(1 + 2  ", 7, "expected ), but found the end"),
        ("1 + 2)", 6, "found ')'"),
        ("a ? 1", 6, "the : that goes with ?"),
        ("0x1F", 2, "decimal"),
        ("1.e3", 2, "decimal"),
        ("9223372036854775808", 1, "64 bits"),
        ("1" * 5000, 1, "64 bits"),
        ('"\\0"', 1, "NUL"),
        ('"\udcff"', 1, "UTF-8"),
        ("a; b", 2, "in brackets"),
        ("  ", 1, "empty"),
    ],
    ids=lambda each: ascii(each)[:20],
)
def test_a_slip_is_named_with_its_column(text, column, words):
    with pytest.raises(ClassAdSyntaxError) as caught:
        parse(text)
    assert str(caught.value) == f"column {column}: {caught.value.problem}"
    assert words in caught.value.problem


def test_the_pointer_is_under_the_fault_of_a_long_line():
    with pytest.raises(ClassAdSyntaxError) as caught:
        parse("a &&\n" + "b ||\t" * 50 + "@" + " || c" * 50)
    source, caret = caught.value.pointer().split("\n")
    assert str(caught.value).startswith("line 2, column 251: ")
    assert (source[len(caret) - 1], caret.strip(), source[:3], source[-3:]) == ("@", "^", "...", "...")


def test_without_escapes_a_backslash_is_itself():
    assert parse(r'{"a\n\"b\"", "C:\temp"}', escapes=False).evaluate() == ('a\\n"b"', "C:\\temp")
    assert parse(r'"C:\temp\" ', escapes=False).evaluate() == "C:\\temp\\"
    assert parse(r'"C:\temp"').evaluate() == "C:\temp"


_PIECES = [*"\"'\\()[]{},;.?:=!-1a \n#", "MY", "e9", "&&", "/*", "*/", "is", "\ud800", "\0", "é"]


@given(st.lists(st.sampled_from(_PIECES), max_size=8).map("".join))
def test_any_text_is_read_or_refused_with_a_pointer(text):
    for read in (parse, parse_ad):
        try:
            found = read(text)
        except ClassAdSyntaxError as error:
            assert "\n" not in str(error)
            assert error.pointer().count("\n") == 1
        else:
            assert read(str(found)) == found
