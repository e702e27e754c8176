"""classad eval."""

import os
import sys
from pathlib import Path

import click
import msgspec

from idlegrid.cli._examples import examples
from idlegrid.cli._output import print_json, printable, say
from idlegrid_classad import (
    ClassAd,
    ClassAdSyntaxError,
    Special,
    Value,
    format_value,
    function_names,
    parse,
    parse_ad,
    to_json,
    type_name,
)
from idlegrid_model.errors import InvalidError


class _Question(msgspec.Struct):
    expr: str
    my: str | None = None
    target: str | None = None


@click.group(epilog=examples("idlegrid classad eval '2 * 1024 > 2000'"))
def classad() -> None:
    """The language of requirements and ranks. It needs no grid."""


# Only --help, and unknown options as arguments, so that an expression such as `-threads` gets through whole.
@classad.command(
    "eval",
    context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]},
    epilog=examples(
        "idlegrid classad eval 'Memory >= 2 * 1024' --target '[Memory = 4096]'",
        "idlegrid classad eval Requirements --my job.ad --target worker.ad",
    ),
)
@click.argument("expression", metavar="EXPR", required=False)
@click.option("--my", metavar="AD", help="The ad that the expression belongs to: its text, or a file.")
@click.option("--target", metavar="AD", help="The other ad.")
@click.option("--batch", is_flag=True, help='Answer lines of {"expr", "my", "target"} from standard input, in JSON.')
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_context
def evaluate(
    ctx: click.Context, expression: str | None, my: str | None, target: str | None, batch: bool, as_json: bool
) -> None:
    """Print the value of an expression."""
    if expression == "-h":
        click.echo(ctx.get_help())
    elif batch == (expression is not None):
        ctx.fail("give either an expression or --batch")
    elif expression is None:
        _answer_lines(_ad(my, "--my"), _ad(target, "--target"))
    else:
        value = _value(expression, _ad(my, "--my"), _ad(target, "--target"))
        print_json(_answer(value)) if as_json else print(printable(format_value(value)))


def _value(text: str, my: ClassAd, target: ClassAd) -> Value:
    try:
        expression = parse(text)
    except ClassAdSyntaxError as error:
        raise InvalidError(f"{error}\n{error.pointer()}") from None
    for name in expression.unknown_functions():
        from idlegrid_model.words import suggestion

        say(f"warning: {name!r} is not a function{suggestion(name, function_names())}")
    return expression.evaluate(my, target)


def _ad(given: str | None, option: str) -> ClassAd:
    text, origin = given or "", option
    is_ad_like = not text.strip() or "=" in text or text.lstrip().startswith("[")
    if os.path.exists(text) or not is_ad_like:
        from idlegrid._submission.text import read_text

        text, origin = read_text(Path(text), text), text
    try:
        return parse_ad(text)
    except ClassAdSyntaxError as error:
        raise InvalidError(f"{origin}: {error}\n{error.pointer()}") from None


def _answer(value: Value) -> dict[str, object]:
    return {"type": type_name(value)} | ({} if isinstance(value, Special) else {"value": to_json(value)})


def _answer_lines(my: ClassAd, target: ClassAd) -> None:
    """A line that has no ad of its own takes the option's."""
    for number, line in enumerate(sys.stdin.buffer, 1):
        if not line.strip():
            continue
        try:
            question = msgspec.json.decode(line.decode("utf-8-sig"), type=_Question)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InvalidError(f'line {number} should be like {{"expr": "1 + 2"}}: {error}') from None
        print_json(_answer_to(question, my, target))
        sys.stdout.buffer.flush()


def _answer_to(question: _Question, my: ClassAd, target: ClassAd) -> dict[str, object]:
    try:
        my = my if question.my is None else parse_ad(question.my)
        target = target if question.target is None else parse_ad(question.target)
        return _answer(parse(question.expr).evaluate(my, target))
    except ClassAdSyntaxError as error:
        return {"type": "syntax-error", "message": str(error)}
