"""Text to tokens."""

import re
from collections.abc import Iterator
from functools import cache

from msgspec import Struct

from idlegrid_classad.errors import ClassAdSyntaxError
from idlegrid_classad.syntax import DEFAULT, KEYWORDS

_TOKEN = r"""(?xs)
    (?P<space> \s+ | //[^\n]* | /\*.*?\*/ )
  | (?P<name> [A-Za-z_][A-Za-z0-9_]* )
  | (?P<number> (?: [0-9]*\.[0-9]+ | [0-9]+ ) (?: [eE][-+]?[0-9]+ )? ) (?P<suffix> [A-Za-z_.]\w* )?
  | (?P<string> "STRING" )
  | (?P<quoted> '(?: [^'\\] | \\. )*+' )
  | (?P<slip> === | !== | => | =< | <> | /\* )
  | (?P<default> \?\s*: )
  | (?P<symbol> =\?= | =!= | >>> | << | >> | [<>=!]= | && | \|\| | [-+*/%<>=!~&|^?:;,.(){}\[\]] )
  | (?P<other> . )
"""
_ESCAPED_STRING = r'(?: [^"\\] | \\. )*+'
# The one escape is \", and not even that where the quote ends the text, as in "C:\temp\".
_LITERAL_STRING = r'(?: \\"(?!\s*\Z) | [^"] )*+'

ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}

_SLIPS = {
    "===": "write == to compare, or =?= to compare exactly",
    "!==": "write != to compare, or =!= to compare exactly",
    "=>": "write >=, not =>",
    "=<": "write <=, not =<",
    "<>": "write !=, not <>",
    "/*": "this comment is never closed with */",
    '"': "this string is never closed",
    "'": "this quoted name is never closed",
    "#": "# does not start a comment here; use // or /* */",
    **dict.fromkeys("\u201c\u201d\u201e\u2018\u2019\u00ab\u00bb", 'this is a typographic quote; write a plain "'),
    **dict.fromkeys("\u2013\u2014\u2212", "this is a typographic dash; write a plain -"),
}
NO_UNITS = "a number cannot have a unit; Memory counts in MB and Disk in kB, so 2 GB of Memory is 2048"


class Token(Struct):
    kind: str
    """`name`, `number`, `string` or `end`; or else the symbol or the lower-cased keyword itself."""

    text: str
    """Without quotes and escapes."""

    offset: int


def is_unit(word: str) -> bool:
    return re.fullmatch("(?i)[kmgt](i?b)?", word) is not None


def tokens(text: str, start: int, end: int, *, escapes: bool) -> Iterator[Token]:
    for found in _pattern(escapes).finditer(text, start, end):
        kind, word, offset = found.lastgroup, found[0], found.start()
        if kind == "symbol":
            yield Token(word, word, offset)
        elif kind == "default":
            yield Token(DEFAULT, DEFAULT, offset)
        elif kind == "name":
            yield Token(word.lower() if word.lower() in KEYWORDS else kind, word, offset)
        elif kind == "number":
            yield Token(kind, word, offset)
        elif kind == "string" and not escapes:
            yield Token(kind, _checked(word[1:-1].replace('\\"', '"'), text, offset), offset)
        elif kind in ("string", "quoted"):
            yield Token("name" if kind == "quoted" else kind, _checked(_unescape(word[1:-1]), text, offset), offset)
        elif kind == "suffix":
            problem = NO_UNITS if is_unit(found["suffix"]) else "a number is written in decimal, as in 42, 0.5 or 1e6"
            raise ClassAdSyntaxError(problem, text, found.start("suffix"))
        elif kind != "space":
            raise ClassAdSyntaxError(_SLIPS.get(word, f"{word!r} has no meaning outside a string"), text, offset)
    yield Token("end", "", start + len(text[start:end].rstrip()))


@cache
def _pattern(escapes: bool) -> re.Pattern[str]:
    return re.compile(_TOKEN.replace("STRING", _ESCAPED_STRING if escapes else _LITERAL_STRING))


def _unescape(body: str) -> str:
    return re.sub(r"(?s)((?:\\(?:[0-3][0-7]{0,2}|[4-7][0-7]?))+)|\\(.)", _meaning, body) if "\\" in body else body


def _meaning(escape: re.Match[str]) -> str:
    if escape[1]:
        return bytes(int(octal, 8) for octal in escape[1].split("\\")[1:]).decode(errors="replace")
    return ESCAPES.get(escape[2], escape[2])


def _checked(body: str, text: str, offset: int) -> str:
    """Neither kind of character could be stored or sent."""
    if not body.isprintable() and re.search("[\0\ud800-\udfff]", body):
        raise ClassAdSyntaxError("a string cannot hold a NUL, or bytes that are not UTF-8", text, offset)
    return body
