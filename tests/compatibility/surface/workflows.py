"""The keys of workflow files, from their JSON Schema. Python's `submit` takes the same as keywords."""

import json

from idlegrid import workflow_schema
from tests.compatibility.facts import bounded, fact


def facts(schema=None):
    schema, found = schema or workflow_schema(), set()
    for name, part in {"workflow": schema, **schema["definitions"]}.items():
        found.add(fact(name, "takes", _kinds(part, name, found)))
    return found


def _kinds(schema, path, facts):
    if "$ref" in schema:
        return [schema["$ref"].rpartition("/")[2].replace("#", "workflow")]
    if "anyOf" in schema and "properties" not in schema:
        return [kind for each in schema["anyOf"] for kind in _kinds(each, path, facts)]
    if "enum" in schema:
        return list(map(json.dumps, schema["enum"]))
    types = schema.get("type", "anything")
    return [kind for type in ([types] if isinstance(types, str) else types) for kind in _of(type, schema, path, facts)]


def _of(type, schema, path, facts):
    if type == "object" and "properties" in schema:
        facts.add(fact(path, "requires", schema.get("required", ())))
        for key, value in schema["properties"].items():
            facts.add(fact(f"{path}.{key}", "takes", _kinds(value, f"{path}.{key}", facts)))
        return ["object"]
    if type == "object":
        return [f"map of {kind}" for kind in _kinds(schema.get("additionalProperties") or {}, f"{path}.*", facts)]
    if type == "array":
        return [f"list of {kind}" for kind in _kinds(schema.get("items", {}), f"{path}[]", facts)]
    return [bounded(type, schema.get("minimum"), schema.get("maximum")) if type in ("integer", "number") else type]
