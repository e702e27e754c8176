"""Types as facts. A record of the OpenAPI document goes by its name there; any other, by the way to it."""

import re
from enum import Enum

import msgspec
from msgspec import inspect as kinds

from idlegrid_model import states
from tests.compatibility.facts import NO_DEFAULT, bounded, fact

_WORDS = {
    kinds.AnyType: "anything",
    kinds.RawType: "anything",
    kinds.NoneType: "null",
    kinds.BoolType: "boolean",
    kinds.IntType: "integer",
    kinds.FloatType: "number",
    kinds.StrType: "text",
    kinds.BytesType: "base64",
    kinds.DateTimeType: "time",
    kinds.DateType: "date",
}
_RECORDS = (kinds.StructType, kinds.TypedDictType, kinds.NamedTupleType, kinds.DataclassType)


class Records:
    def __init__(self, named):
        self.named = named
        self.given, self.taken = set(), set()
        self._enums = {each for each in vars(states).values() if isinstance(each, type) and issubclass(each, Enum)}
        self._seen = set()

    def describe(self, subject, verb, type):
        """The facts of what `subject` gives or takes. Those of named records are collected here."""
        facts = set()
        facts.add(fact(subject, verb, self._kinds(kinds.type_info(type), subject, verb, facts)))
        return facts

    def describe_fields(self, prefix, verb, type):
        facts = set()
        self._fields(kinds.type_info(type), prefix, verb, facts)
        return facts

    def states(self):
        return (f"{enum.__name__} has {member.value}, as {member.name}" for enum in self._enums for member in enum)

    def _kinds(self, info, path, verb, facts):
        def inner(each, step=""):
            return self._kinds(each, path + step, verb, facts)

        match info:
            case kinds.Metadata():
                return inner(info.type)
            case kinds.UnionType():
                return [kind for each in info.types for kind in inner(each)]
            case kinds.LiteralType():
                return [_json(value) for value in info.values]
            case kinds.EnumType():
                self._enums.add(info.cls)
                return [info.cls.__name__]
            case kinds.CollectionType():
                items = inner(info.item_type, "[]")
                return [f"list of {kind}" for kind in items]
            case kinds.TupleType():
                return [f"[{', '.join(' or '.join(inner(each, f'[{n}]')) for n, each in enumerate(info.item_types))}]"]
            case kinds.DictType():
                return [f"map of {kind}" for kind in inner(info.value_type, ".*")]
            case _ if isinstance(info, _RECORDS):
                return [self._record(info, path, verb, facts)]
        return [_bounded(_WORDS[type(info)], info, verb)]

    def _record(self, info, path, verb, facts):
        if info.cls not in self.named:
            self._fields(info, f"{path}.", verb, facts)
            return "object"
        if (info.cls, verb) not in self._seen:
            self._seen.add((info.cls, verb))
            self._fields(info, f"{info.cls.__name__}.", verb, self.given if verb == "gives" else self.taken)
        return info.cls.__name__

    def _fields(self, info, prefix, verb, facts):
        config = getattr(info.cls, "__struct_config__", None)
        is_list = isinstance(info, kinds.NamedTupleType) or (config and config.array_like)
        for place, field in enumerate(info.fields):
            subject = prefix + field.encode_name
            found, default = self._kinds(field.type, subject, verb, facts), _default(field)
            if verb == "gives" and not field.required and (not config or config.omit_defaults or default is NO_DEFAULT):
                found.append("absent")
            elif verb == "gives":
                default = NO_DEFAULT
            facts.add(fact(subject, verb, found, default))
            if is_list:
                facts.add(f"{subject} is item {place}")
            if field.name != field.encode_name:
                facts.add(f"{subject} is {field.name} in Python")
        if tag := getattr(info, "tag", None):
            facts.add(fact(prefix + info.tag_field, verb, [_json(tag)]))
        if verb == "takes":
            facts.add(
                fact(prefix.rstrip(". "), "requires", [each.encode_name for each in info.fields if each.required])
            )


def records_in(types):
    """Every record's class that these types lead to."""
    found, waiting = set(), list(kinds.multi_type_info(types))
    while waiting:
        info = waiting.pop()
        if isinstance(info, _RECORDS) and info.cls not in found:
            found.add(info.cls)
            waiting += [field.type for field in info.fields]
        waiting += [getattr(info, name) for name in ("type", "item_type", "value_type") if hasattr(info, name)]
        waiting += [*getattr(info, "types", ()), *getattr(info, "item_types", ())]
    return found


def _bounded(kind, info, verb):
    def first(*names):
        return next((value for name in names if (value := getattr(info, name, None)) is not None), None)

    return bounded(kind, first("ge", "gt", "min_length"), first("le", "lt", "max_length")) if verb == "takes" else kind


def _default(field):
    if field.default_factory is not msgspec.NODEFAULT:
        return _json(field.default_factory())
    return NO_DEFAULT if field.default in (msgspec.NODEFAULT, msgspec.UNSET) else _json(field.default)


def _json(value):
    """A record that is a default has its own facts, and may gain fields."""
    return re.sub(r"^\{.+", "{...}", msgspec.json.encode(value).decode())
