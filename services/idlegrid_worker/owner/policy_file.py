"""A policy file's keys and values: `key: value` in YAML, or `NAME = value` as in HTCondor's configuration."""

import re
from collections.abc import Iterator
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import KIB
from idlegrid_worker.owner.policy import Entry
from idlegrid_worker.text import decoded

_LARGEST = 64 * KIB
_ASSIGNMENT = re.compile(r"^[ ]*(\w+)[ ]*=(?![=?]|!=)((?:.*\\[ ]*\n)*.*)", re.MULTILINE)
_STRING_OR_COMMENT = re.compile(r'("[^"\n]*")|(?<!\S)#.*')
_FORM = "write `key: value` or `NAME = expression` on each line"
_QUOTES = "in YAML, put a value that starts with a sign or has ': ' in single quotes"


def read_entries(path: str) -> list[Entry]:
    """Raises OSError and InvalidError."""
    text = _read(path)
    assignments = [_assignment(match, path) for match in _ASSIGNMENT.finditer(text)]
    rest = _ASSIGNMENT.sub(lambda match: "\n" * match[0].count("\n"), text)
    return [*assignments, *_yaml_entries(rest, path)]


def _read(path: str) -> str:
    with Path(path).open("rb") as file:
        data = file.read(_LARGEST + 1)
    if len(data) > _LARGEST:
        raise InvalidError(f"{path} is not a policy, which has at most {_LARGEST // KIB} KiB")
    # A comment may be in any encoding. What is replaced in a key or a value fails its own check.
    text = decoded(data).rstrip("\x1a")
    return re.sub(r"\r+\n?", "\n", text).replace("\ufeff", "").translate({ord("\t"): " ", 0xA0: " "})


def _assignment(match: re.Match[str], path: str) -> Entry:
    value = re.sub(r"\\ *\n", " ", _STRING_OR_COMMENT.sub(r"\1", match[2]))
    line = match.string.count("\n", 0, match.start()) + 1
    return Entry(match[1], " ".join(filter(None, map(str.strip, value.split("\n")))), f"{path}:{line}", True)


def _yaml_entries(text: str, path: str) -> Iterator[Entry]:
    for root in _documents(text, path):
        if not isinstance(root, MappingNode):
            raise InvalidError(f"{path}:{root.start_mark.line + 1}: {_FORM}")
        for key, value in root.value:
            place = f"{path}:{key.start_mark.line + 1}"
            items = value.value if isinstance(value, SequenceNode) else [value]
            # YAML would take the start of `!OnBattery` for a tag, and drop it.
            if text.startswith("!", value.start_mark.index):
                raise InvalidError(f"{place}: {_QUOTES}")
            if not all(isinstance(each, ScalarNode) for each in (key, *items)):
                raise InvalidError(f"{place}: a policy has no nested keys; {_FORM}")
            yield Entry(key.value, ", ".join(item.value.strip() for item in items), place)


def _documents(text: str, path: str) -> list[Node]:
    try:
        roots = YAML(typ="base", pure=True).compose_all(text)
        return [root for root in roots if root.value or root.tag.startswith("!")]
    except MarkedYAMLError as error:
        line = (error.context_mark if "simple key" in str(error.context) else error.problem_mark).line + 1
        raise InvalidError(f"{path}:{line}: {error.problem}; {_FORM}; {_QUOTES}") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InvalidError(f"{path}:{line}: this is not text: it has the character {error.character:#x}") from None
    except RecursionError:
        raise InvalidError(f"{path}: a policy has no nested keys; {_FORM}") from None
