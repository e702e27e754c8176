"""A graph as a Mermaid flowchart."""

import re
from collections.abc import Iterator, Sequence

from idlegrid._charts.outline import FILLS, Link, Node, edges, walk

_ARROWS = {Link.NEEDS: "-->", Link.ITEM_BY_ITEM: "==>", Link.REGARDLESS: "-.->", Link.LOOP: "-->"}
# Mermaid reads HTML, Markdown, formulas, icons and its own directives in a label, so only plain signs stay as they are.
# Even within quotes, `direction TB` is a statement.
_SPECIAL = re.compile(r"[^\w .,=+/(){}!?'-]|(?<![^\W_])_|_(?![^\W_])|(?<=direction) ")
# No escape hides `$$`, `\n` or an icon's name, so something invisible goes in their middle.
_READ_AFTER_DECODING = re.compile(r"(?<=\$)(?=\$)|(?<=\\)(?=n)|(?<=:)(?=fa-)")


def draw(nodes: Sequence[Node]) -> str:
    lines = ["flowchart TD", *_statements(nodes, "  ")]
    for state, fill in FILLS.items():
        if ids := [node.id for node in walk(nodes) if node.state == state and not node.inner]:
            lines += [f"  classDef {state} fill:{fill},color:#222", f"  class {','.join(ids)} {state}"]
    return "\n".join([*lines, ""])


def _statements(nodes: Sequence[Node], indent: str) -> Iterator[str]:
    for node in nodes:
        if node.inner:
            # A title of several lines would lie over the steps.
            yield f"{indent}subgraph {node.id} [{_quoted([', '.join(node.lines())])}]"
            yield from _statements(node.inner, f"{indent}  ")
            yield f"{indent}end"
        else:
            opening, closing = ("{{", "}}") if node.when else ("[[", "]]") if node.sweep else ("[", "]")
            yield f"{indent}{node.id}{opening}{_quoted(node.lines())}{closing}"
    for source, target, link, label in edges(nodes):
        yield f"{indent}{source.id} {_ARROWS[link]}{f'|{_quoted([label])}|' if label else ''} {target.id}"


def _quoted(lines: Sequence[str]) -> str:
    parted = (_READ_AFTER_DECODING.sub("\N{WORD JOINER}", line) for line in lines)
    return '"' + "<br/>".join(_SPECIAL.sub(lambda match: f"#{ord(match[0])};", line) for line in parted) + '"'
