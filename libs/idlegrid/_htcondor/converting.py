"""A workflow as a file would have it: the reverse of `keys`, for the steps that HTCondor's files are read into."""

import io
import json
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace
from ruamel.yaml import YAML
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import SafeRepresenter

from idlegrid_model.spec import Step, Workflow
from idlegrid_workflows.rebasing import rebased

_UNFOLDED = 2**30


def workflow_keys(workflow: Workflow, offset: str = "") -> dict[str, Any]:
    """`offset` leads from the folder of the file to be written to the one that the workflow's paths start at."""
    steps = {name: _step_keys(step, offset) for name, step in workflow.steps.items()}
    keys = {"name": workflow.name, "categories": workflow.categories, "steps": steps}
    return {key: value for key, value in keys.items() if value}


def _step_keys(step: Step, offset: str) -> dict[str, Any]:
    transfer, node = step.transfer and rebased(step.transfer, offset), step.node and rebased(step.node, offset)
    keys: dict[str, Any] = msgspec.to_builtins(replace(step, transfer=transfer, node=node))
    if (table := step.each_row) is not None:
        keys["each_row"] = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
    return keys


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def text(self, text: str) -> ScalarNode:
        # Only double quotes can hold any character. A block is for descriptions, which are read by people.
        lines = text.split("\n")
        is_printable = all(line.isprintable() for line in lines)
        is_block = is_printable and len(lines) > 2 and text[0] not in " \n" and not text.endswith("\n\n")
        style = "|" if is_block else None if is_printable and len(lines) == 1 else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_Representer.add_representer(str, _Representer.text)


def as_yaml(keys: Mapping[str, Any]) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.width = _UNFOLDED
    yaml.default_flow_style = None
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(keys, written := io.StringIO())
    return written.getvalue()


def as_json(keys: Mapping[str, Any]) -> str:
    return json.dumps(keys, indent=2, ensure_ascii=False) + "\n"
