"""Arguments, environments and lists of files. Text in double quotes is in the new style, and any other in the old."""

import re

from idlegrid_condor.language import marks
from idlegrid_condor.language.lines import BLANKS
from idlegrid_model.errors import InvalidError
from idlegrid_model.words import shortened

_OLD_WORD = re.compile(r"\S+", re.ASCII)
_LONE_QUOTE = re.compile(r'(?<!\\)"')
_DOUBLE_QUOTED = re.compile(r'"((?:[^"]++|"")*+)"')
_SINGLE_QUOTED = re.compile(r"'((?:[^']++|'')*+)'")
_NEW_WORD = re.compile(r"(?:[^\s']++|'(?:[^']++|'')*+')++", re.ASCII)
_REMAP_TOKEN = re.compile(r"\\([=;\\])|([=;])|(\\|[^=;\\]+)")


def arguments_of(text: str) -> list[str]:
    if text.startswith('"'):
        return _new_words(text)
    if _LONE_QUOTE.search(text):
        raise InvalidError(
            'a double quote must be written \\", unless the whole value is in them: "one \'two words\' three"'
        )
    return _OLD_WORD.findall(text.replace('\\"', '"'))


def environment_of(text: str) -> dict[str, str]:
    separators = r"[|\n]" if text.startswith("|") else r"[;\n]"
    old = (entry.lstrip(BLANKS) for entry in re.split(separators, text))
    variables = {}
    for entry in _new_words(text) if text.startswith('"') else filter(None, old):
        name, equals, value = entry.partition("=")
        if not (name and equals):
            raise InvalidError(f"{_shown(entry)} is not NAME=VALUE")
        variables[name] = value
    return variables


def files_of(text: str) -> list[str]:
    return [name for each in re.split(r"[,\n]", unquoted(text)) if (name := each.strip(BLANKS))]


def remaps_of(text: str) -> dict[str, str]:
    entries: list[list[list[str]]] = [[[]]]
    for escaped, sign, plain in _REMAP_TOKEN.findall(unquoted(text)):
        if sign == ";":
            entries.append([[]])
        elif sign == "=" and len(entries[-1]) == 1:
            entries[-1].append([])
        else:
            entries[-1][-1].append(escaped or sign or plain)
    remaps: dict[str, str] = {}
    for sides in (["".join(side).strip(BLANKS) for side in entry] for entry in entries):
        if len(sides) == 2 and re.search(r",\s*[^,=]+=", sides[1]):
            raise InvalidError(f"{_shown('='.join(sides))} has a comma where a semicolon belongs")
        if len(sides) == 2 and all(sides):
            remaps[sides[0]] = sides[1]
        elif sides != [""]:
            raise InvalidError(f"{_shown('='.join(sides))} is not NAME = NEW NAME")
    return remaps


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def _new_words(text: str) -> list[str]:
    if (found := _DOUBLE_QUOTED.fullmatch(text)) is None:
        raise InvalidError(
            "a value that starts with a double quote must end with one, and any between them must be doubled;"
            " keep words together with single quotes: \"one 'two words' three\""
        )
    inner = found[1].replace('""', '"')
    if inner.count("'") % 2:
        raise InvalidError("a single quote is not closed; for one that stands for itself, write 'it''s'")
    return [_without_single_quotes(word) if "'" in word else word for word in _NEW_WORD.findall(inner)]


def _without_single_quotes(word: str) -> str:
    return _SINGLE_QUOTED.sub(lambda quoted: quoted[1].replace("''", "'"), word)


def _shown(text: str) -> str:
    return repr(shortened(marks.shown(text)))
