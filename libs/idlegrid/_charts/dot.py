"""A graph in Graphviz's DOT language."""

import re
from collections.abc import Iterator, Sequence

from idlegrid._charts.outline import FILLS, Link, Node, edges, last_of

_STYLES = {Link.NEEDS: [], Link.ITEM_BY_ITEM: ["penwidth=3"], Link.REGARDLESS: ["style=dashed"], Link.LOOP: []}
_FONT = 'fontname="Helvetica"'


def draw(nodes: Sequence[Node]) -> str:
    defaults = [
        f"  graph [compound=true, labeljust=l, {_FONT}]",
        f"  node [shape=box, style=filled, fillcolor=white, {_FONT}]",
        f"  edge [fontsize=12, {_FONT}]",
    ]
    return "\n".join(["digraph workflow {", *defaults, *_statements(nodes, "  "), "}\n"])


def _statements(nodes: Sequence[Node], indent: str) -> Iterator[str]:
    for node in nodes:
        attributes = [f"label={_quoted(node.lines())}"]
        if node.inner:
            yield f"{indent}subgraph cluster_{node.id} {{"
            yield f"{indent}  graph [{attributes[0]}, style=rounded]"
            yield from _statements(node.inner, f"{indent}  ")
            yield f"{indent}}}"
            continue
        if node.when or node.sweep:
            attributes.append("shape=hexagon" if node.when else "shape=box3d")
        if node.state in FILLS:
            attributes.append(f'fillcolor="{FILLS[node.state]}"')
        yield f"{indent}{node.id} [{', '.join(attributes)}]"
    for source, target, link, label in edges(nodes):
        attributes = [*_STYLES[link], *([f"label={_quoted([f' {label}'])}"] if label else [])]
        # An edge joins nodes, so one of a cluster stands for it, and the edge is cut off at the border.
        attributes += [f"{end}=cluster_{node.id}" for end, node in (("ltail", source), ("lhead", target)) if node.inner]
        yield f"{indent}{_exit(source).id} -> {_entry(target).id}" + (f" [{', '.join(attributes)}]" * bool(attributes))


def _entry(node: Node) -> Node:
    return _entry(min(node.inner, key=lambda each: (each.always, bool(each.needs)))) if node.inner else node


def _exit(node: Node) -> Node:
    return _exit(max(reversed(last_of(node.inner)), key=lambda each: each.always)) if node.inner else node


def _quoted(lines: Sequence[str]) -> str:
    # Graphviz reads HTML's entities in any label.
    escaped = (re.sub(r"&(?=#?\w+;)", "&amp;", re.sub(r'(["\\])', r"\\\1", line)) for line in lines)
    return '"' + r"\n".join(escaped) + '"'
