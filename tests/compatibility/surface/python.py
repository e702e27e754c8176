"""`idlegrid.__all__`, and all that its functions and methods lead to."""

import ast
import inspect
import re
import sys
import typing
from abc import ABC
from collections.abc import Iterator
from enum import Enum, ReprEnum
from functools import cache, cached_property
from types import GenericAlias, NoneType, UnionType

import msgspec

import idlegrid
from tests.compatibility.facts import NO_DEFAULT, fact

_PROTOCOLS = {"__enter__", "__iter__", "__len__", "__eq__", "__hash__"}
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_CONSTRUCTED = ("Grid",)
"""Objects of the other classes are only given out."""

_OF_RECORDS = {"Migrations": ["pending"]}
"""Of the model's records only the fields are public, and these."""


def facts(records, package=idlegrid):
    return _Reader(records, package).facts()


class _Reader:
    def __init__(self, records, package):
        self._records, self._package = records, package
        self._exports = {name: getattr(package, name) for name in package.__all__}
        self._classes = {each: name for name, each in self._exports.items() if isinstance(each, type)}
        self._facts = {"__version__ gives str"} if isinstance(package.__version__, str) else set()

    def facts(self):
        for name, export in self._exports.items():
            if not isinstance(export, type):
                self._function(name, export)
                continue
            self._facts |= {f"{name} is a {self._name(base)}" for base in export.__mro__[1:] if self._is_known(base)}
            self._members(name, export)
            if name in _CONSTRUCTED:
                self._parameters(name, inspect.signature(export).parameters.values())
        return self._facts

    def _is_known(self, base):
        is_standard = base.__module__.partition(".")[0] in sys.stdlib_module_names
        return base in self._classes or (is_standard and base not in (object, ABC, BaseException, ReprEnum))

    def _name(self, cls):
        return self._classes.get(cls, cls.__name__)

    def _members(self, path, cls):
        self._facts |= {f"{path} has {name}" for name in _OF_RECORDS.get(cls.__name__, ()) if hasattr(cls, name)}
        if cls in self._records.named or issubclass(cls, Enum):
            self._facts |= self._records.describe(f"{path}, as a record,", "gives", cls)
        elif issubclass(cls, msgspec.Struct):
            self._facts |= self._records.describe_fields(f"{path}.", "gives", cls)
        for base in (each for each in cls.__mro__ if self._is_own(each)):
            self._facts |= {f"{path} has {name}" for name in _attributes(base)}
            for name in vars(base):
                if not name.startswith("_"):
                    self._member(f"{path}.{name}", inspect.getattr_static(cls, name), cls)
                elif name in _PROTOCOLS and inspect.isfunction(vars(base)[name]):
                    self._facts.add(f"{path} has {name}")

    def _is_own(self, cls):
        return cls.__module__.partition(".")[0] == self._package.__name__

    def _member(self, path, member, cls):
        if isinstance(member, property | cached_property):
            self._result(path, member.fget if isinstance(member, property) else member.func, cls)
        elif isinstance(member, classmethod | staticmethod):
            self._function(path, member.__func__, cls, skip=isinstance(member, classmethod))
        elif inspect.isfunction(member):
            self._function(path, member, cls, skip=True)

    def _function(self, path, function, cls=None, skip=False):
        self._parameters(path, list(inspect.signature(function).parameters.values())[skip:])
        self._result(f"{path}()", inspect.unwrap(function), cls)

    def _parameters(self, path, parameters):
        needed = []
        for place, each in enumerate(parameters, 1):
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                self._facts.add(f"{path}() has {'*args' if each.kind is each.VAR_POSITIONAL else '**keywords'}")
            elif not each.name.startswith("_"):
                name = f"argument {place}" if each.kind is each.POSITIONAL_ONLY else each.name
                ways = ["keyword"] * (name == each.name) + [f"position {place}"] * (each.kind in _POSITIONAL)
                default = NO_DEFAULT if each.default is each.empty else repr(each.default)
                self._facts.add(fact(f"{path}({name})", "takes", ways, default))
                needed += [name] * (default is NO_DEFAULT)
        self._facts.add(fact(f"{path}()", "requires", needed))

    def _result(self, path, function, cls):
        hint = function.__annotations__["return"]
        holder = type("Holder", (), {"__annotations__": {"return": hint}})
        result = typing.get_type_hints(holder, {}, _names_in(function.__module__))["return"]
        self._facts.add(fact(path, "gives", self._kinds(cls if result is typing.Self else result, path)))

    def _kinds(self, type, path):
        origin, arguments = typing.get_origin(type), typing.get_args(type)
        if origin in (UnionType, typing.Union):
            return [kind for each in arguments for kind in self._kinds(each, path)]
        if origin in (list, dict, Iterator) or isinstance(type, GenericAlias):
            return [f"{origin.__name__} of {kind}" for kind in self._kinds(arguments[-1], f"{path}[]")]
        if not inspect.isclass(type):
            return ["anything"]
        if type in self._classes:
            return [f"{self._package.__name__}.{self._classes[type]}"]
        if type in self._records.named:
            self._records.describe(path, "gives", type)
        elif self._is_own(type) or issubclass(type, msgspec.Struct):
            self._members(path, type)
            return ["object"]
        return [{NoneType: "None", typing.Any: "anything"}.get(type, type.__name__)]


def _attributes(cls):
    """Those that its constructor sets."""
    if not inspect.isfunction(constructor := vars(cls).get("__init__")):
        return []
    return re.findall(r"self\.([a-z]\w*)(?=(?:, self\.\w+)*(?::[^=\n]+)? = )", inspect.getsource(constructor))


@cache
def _names_in(module):
    """With those that it imports only for the type checker."""
    names = dict(vars(sys.modules[module]))
    for statement in ast.parse(inspect.getsource(sys.modules[module])).body if "TYPE_CHECKING" in names else ():
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING":
            exec(compile(ast.Module(statement.body, []), module, "exec"), names)
    return names
