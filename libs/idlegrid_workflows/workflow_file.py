"""Workflow files, in YAML 1.2 or JSON. Every scalar stays the text that was typed: `no`, `007`, `1.10`."""

import json
import re
from itertools import chain
from pathlib import PurePath
from typing import NamedTuple

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.limits import MAX_EXPANDED_VALUES, MAX_NESTING, MAX_REQUEST_BYTES
from idlegrid_model.nesting import TOO_DEEP, check_nesting
from idlegrid_model.readers import Null
from idlegrid_model.units import format_size
from idlegrid_workflows.disks import Disk
from idlegrid_workflows.origins import KeyPath, Origin
from idlegrid_workflows.yaml_file import YamlFile, text_of

_NULLS = ("", "~", "null", "Null", "NULL")
_MERGE_KEY = "<<"
_TAG = re.compile(r"!(?!!(?:str|int|float|bool|seq|map)\s)")
_TOO_MANY_VALUES = (
    f"with its aliases written out, this is too large: the limit on alias expansion is {MAX_EXPANDED_VALUES:,} values"
    f" and {format_size(MAX_REQUEST_BYTES)} of text"
)


class _Extent(NamedTuple):
    depth: int
    values: int
    characters: int


class WorkflowFile(Origin):
    def __init__(self, disk: Disk, path: PurePath) -> None:
        self._file = YamlFile(disk, path, "workflow")
        self._converted: dict[int, object] = {}
        self._indexed: dict[int, dict[str, tuple[Node, Node]]] = {}

    def content(self) -> object:
        try:
            if content := self._as_json():
                check_nesting(self._file.text.encode(errors="replace"), f"{self._file.name}: this")
                return content
            self._measure(self._file.root, {}, 0)
            return self._convert(self._file.root)
        except RecursionError:
            raise self._file.too_deep() from None

    def line(self, path: KeyPath) -> list[str]:
        try:
            nearest = self._file.root
        except InvalidError:
            return [self._file.name]
        node: Node | None = nearest
        for name in path:
            nearest, node = self._entries(node).get(name, (nearest, None))
        return [self._file.place(nearest)]

    def _as_json(self) -> object:
        """JSON is YAML too, but its own parser is a hundred times quicker. What it refuses, YAML's will explain."""
        try:
            return _JSON.decode(self._file.text)
        except ValueError:
            return None

    def _entries(self, node: Node | None) -> dict[str, tuple[Node, Node]]:
        """A mapping's keys and values, by name."""
        if not isinstance(node, MappingNode):
            return {}
        if id(node) not in self._indexed:
            self._indexed[id(node)] = {str(key.value): (key, value) for key, value in node.value}
        return self._indexed[id(node)]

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
            raise self._file.error(
                node, f"this is nested too deeply, or an alias contains itself: {TOO_DEEP}", TooLargeError
            )
        if extent.values > MAX_EXPANDED_VALUES or extent.characters > MAX_REQUEST_BYTES:
            raise self._file.error(node, _TOO_MANY_VALUES, TooLargeError)
        return extent

    def _convert(self, node: Node) -> object:
        # YAML would take the start of `! grep -q x log` for a tag, and drop it.
        if _TAG.match(self._file.text, node.start_mark.index):
            raise self._file.error(node, "put text that starts with ! in quotes")
        if isinstance(node, ScalarNode):
            return Null(node.value) if not node.style and node.value in _NULLS else text_of(node)
        # Each alias shares its anchor's value, so that aliases of aliases cannot multiply the work.
        if id(node) not in self._converted:
            is_list = isinstance(node, SequenceNode)
            self._converted[id(node)] = [self._convert(item) for item in node.value] if is_list else self._mapping(node)
        return self._converted[id(node)]

    def _mapping(self, node: Node) -> dict[str, object]:
        own: dict[str, object] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise self._file.error(key, "put text that has braces in quotes")
            if key.value in own:
                raise self._file.error(key, f"the key {key.value!r} is given twice")
            own[key.value] = self._convert(value)
        merged = own.pop(_MERGE_KEY, [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise self._file.error(node, f"{_MERGE_KEY} takes the alias of a mapping")
            own = defaults | own
        return own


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


_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_object)
