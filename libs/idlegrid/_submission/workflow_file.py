"""Workflow files, in YAML 1.2 or JSON. Every scalar stays the text that was typed: `no`, `007`, `1.10`."""

import json
import re
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from idlegrid._submission.keys import Null
from idlegrid._submission.origins import KeyPath, Origin
from idlegrid._submission.text import read_text
from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.limits import MAX_EXPANDED_VALUES, MAX_NESTING, MAX_REQUEST_BYTES
from idlegrid_model.nesting import TOO_DEEP, check_nesting
from idlegrid_model.units import format_size

_NULLS = ("", "~", "null", "Null", "NULL")
_MERGE_KEY = "<<"
_TAG = re.compile(r"!(?!!(?:str|int|float|bool|seq|map)\s)")
_REMEDIES = {
    "\u00a0": "the lines near it have a no-break space, as pasted text often does; type a plain one",
    "```": "remove the lines of backticks",
    " // ": "comments start with #, not //",
    "'\\t'": "indent with spaces, not tabs",
    "undefined alias": "put text that starts with * in quotes",
    "scanning an alias": "put text that starts with * in quotes",
    "mapping values are not allowed": "check the indentation, and put text that contains ': ' in quotes",
    "escape character": "inside double quotes a backslash starts an escape; use single quotes",
    "": "check the indentation, and put text that has { } [ ] or quotes of its own in quotes",
}
_TOO_MANY_VALUES = (
    f"with its aliases written out, this is too large: the limit on alias expansion is {MAX_EXPANDED_VALUES:,} values"
    f" and {format_size(MAX_REQUEST_BYTES)} of text"
)


class _Extent(NamedTuple):
    depth: int
    values: int
    characters: int


class WorkflowFile(Origin):
    def __init__(self, path: Path) -> None:
        self._name = str(path)
        try:
            self._text = read_text(path, self._name)
        except OSError as error:
            raise InvalidError(f"cannot read the workflow file {self._name!r}: {error.strerror}") from None
        self._converted: dict[int, object] = {}

    def content(self) -> object:
        try:
            if content := self._as_json():
                check_nesting(self._text.encode(errors="replace"), f"{self._name}: this")
                return content
            self._measure(self._root, {}, 0)
            return self._convert(self._root)
        except RecursionError:
            raise TooLargeError(f"{self._name}: this is nested too deeply: {TOO_DEEP}") from None

    def line(self, path: KeyPath) -> list[str]:
        try:
            nearest = self._root
        except InvalidError:
            return [self._name]
        node: Node | None = nearest
        for name in path:
            pairs = node.value if isinstance(node, MappingNode) else ()
            nearest, node = next(((key, value) for key, value in pairs if key.value == name), (nearest, None))
        return [f"{self._name}:{nearest.start_mark.line + 1}"]

    def _as_json(self) -> object:
        """JSON is YAML too, but its own parser is a hundred times quicker. What it refuses, YAML's will explain."""
        try:
            return json.loads(self._text, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_object)
        except ValueError:
            return None

    @cached_property
    def _root(self) -> Node:
        try:
            documents = list(YAML(typ="base", pure=True).compose_all(self._text))
        except MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except ReaderError as error:
            line = self._text.count("\n", 0, error.position) + 1
            raise InvalidError(f"{self._name}:{line}: YAML does not allow the character {error.character:#x}") from None
        roots: list[Node] = [root for root in documents if root.value]
        if not roots:
            raise InvalidError(f"{self._name} is empty; a workflow needs `steps`")
        if len(roots) > 1:
            raise self._error(roots[1], "a second document starts here; a file holds one workflow")
        return roots[0]

    def _measure(self, node: Node, known: dict[int, _Extent], level: int) -> _Extent:
        """As if each alias were written out. Raises as soon as that passes a limit."""
        if isinstance(node, ScalarNode):
            return _Extent(0, 1, len(node.value))
        if id(node) not in known and level < MAX_NESTING:
            children = node.value if isinstance(node, SequenceNode) else chain.from_iterable(node.value)
            depths, values, sizes = zip(
                (0, 1, 0), *(self._measure(each, known, level + 1) for each in children), strict=True
            )
            known[id(node)] = _Extent(1 + max(depths), sum(values), sum(sizes))
        extent = known.get(id(node))
        if extent is None or level + extent.depth > MAX_NESTING:
            raise self._error(
                node, f"this is nested too deeply, or an alias contains itself: {TOO_DEEP}", TooLargeError
            )
        if extent.values > MAX_EXPANDED_VALUES or extent.characters > MAX_REQUEST_BYTES:
            raise self._error(node, _TOO_MANY_VALUES, TooLargeError)
        return extent

    def _convert(self, node: Node) -> object:
        # YAML would take the start of `! grep -q x log` for a tag, and drop it.
        if _TAG.match(self._text, node.start_mark.index):
            raise self._error(node, "put text that starts with ! in quotes")
        if isinstance(node, ScalarNode):
            return self._scalar(node)
        # Each alias shares its anchor's value, so that aliases of aliases cannot multiply the work.
        if id(node) not in self._converted:
            is_list = isinstance(node, SequenceNode)
            self._converted[id(node)] = [self._convert(item) for item in node.value] if is_list else self._mapping(node)
        return self._converted[id(node)]

    def _scalar(self, node: ScalarNode) -> str:
        if not node.style and node.value in _NULLS:
            return Null(node.value)
        # JSON writes an emoji as two escapes, which YAML leaves apart.
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")

    def _mapping(self, node: Node) -> dict[str, object]:
        own: dict[str, object] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise self._error(key, "put text that has braces in quotes")
            if key.value in own:
                raise self._error(key, f"the key {key.value!r} is given twice")
            own[key.value] = self._convert(value)
        merged = own.pop(_MERGE_KEY, [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise self._error(node, f"{_MERGE_KEY} takes the alias of a mapping")
            own = defaults | own
        return own

    def _error(self, node: Node, message: str, kind: type[InvalidError] = InvalidError) -> InvalidError:
        return kind(f"{self._name}:{node.start_mark.line + 1}: {message}")

    def _syntax_error(self, error: MarkedYAMLError) -> InvalidError:
        line = (error.problem_mark or error.context_mark).line + 1
        context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        evidence = " ".join([f"{error.problem}{context}", *self._text.split("\n")[max(0, line - 2) : line]])
        remedy = next(remedy for sign, remedy in _REMEDIES.items() if sign in evidence)
        return InvalidError(f"{self._name}:{line}: {error.problem}{context}; {remedy}")


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return {key: _as_typed(value) for key, value in pairs}


def _as_typed(value: object) -> object:
    if isinstance(value, list):
        return [_as_typed(item) for item in value]
    if value is None:
        return Null("null")
    return json.dumps(value) if isinstance(value, bool) else value
