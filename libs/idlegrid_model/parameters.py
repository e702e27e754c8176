"""A workflow's parameters: how they are declared, which arguments they take, and what `{name}` then stands for."""

import math
import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from idlegrid_model.errors import InvalidError, TooLargeError, naming
from idlegrid_model.files import File, merge_files
from idlegrid_model.limits import MAX_ARGUMENT_CHARACTERS, MAX_PARAMETERS
from idlegrid_model.paths import clean_path, escape_glob, glob_matches
from idlegrid_model.placeholders import fill, split
from idlegrid_model.readers import switch
from idlegrid_model.spec import ITERATION, OUTCOME
from idlegrid_model.sweeps import FILE_PLACEHOLDERS
from idlegrid_model.words import listing, shortened, suggestion

Argument = str | list[File]
Blame = Callable[[str], AbstractContextManager[None]]
"""Says, of an error within it, which parameter it is about and where that was written."""

_NAME = re.compile(r"[A-Za-z_]\w{0,99}", re.ASCII)
_RESERVED = ("index", "line", *FILE_PLACEHOLDERS, ITERATION, OUTCOME)
_INTEGER = re.compile(r"[+-]?\d{1,18}", re.ASCII)
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_QUOTED = re.compile(r"""(?s)("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|//[^\n]*|/\*.*?(?:\*/|\Z))""")
_UNSAFE_IN_A_STRING = re.compile(r'[\x00-\x1f"\\{]')
_STAND_IN = File("file", "0" * 64, 0)


class ParameterType(StrEnum):
    ANY = "any"
    STRING = "string"
    INTEGER = "integer"
    NUMBER = "number"
    BOOLEAN = "boolean"
    FILE = "file"
    FILES = "files"


class Parameter(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    type: ParameterType = ParameterType.ANY
    default: Annotated[Argument, Meta(description="Without one, the parameter is required")] | None = None
    description: str = ""
    choices: list[str] = []
    min: int | float | None = None
    max: int | float | None = None

    @property
    def takes_files(self) -> bool:
        return self.type in (ParameterType.FILE, ParameterType.FILES)


def number_in(text: str) -> int | float | None:
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


def naming_parameter(name: str) -> AbstractContextManager[None]:
    return naming(f"parameter {shortened(name)!r}: ")


def check_parameters(parameters: Mapping[str, Parameter], blame: Blame = naming_parameter) -> None:
    for number, (name, parameter) in enumerate(parameters.items(), start=1):
        with blame(name):
            if number > MAX_PARAMETERS:
                raise TooLargeError(f"the limit on parameters allows a workflow {MAX_PARAMETERS:,}")
            _check_parameter(name, parameter)


def _check_parameter(name: str, parameter: Parameter) -> None:
    if not _NAME.fullmatch(name):
        raise InvalidError("a parameter's name has only letters, digits and _, and does not start with a digit")
    if name in _RESERVED:
        raise InvalidError(f"{{{name}}} is one of the grid's own placeholders; give the parameter another name")
    low, high = parameter.min, parameter.max
    if (low, high) != (None, None) and parameter.type not in (ParameterType.INTEGER, ParameterType.NUMBER):
        raise InvalidError("min and max need the type integer or number")
    if low is not None and high is not None and low > high:
        raise InvalidError(f"min is {low}, which is above max")
    if parameter.choices and parameter.takes_files:
        raise InvalidError("a parameter for files cannot have choices")
    for choice in parameter.choices:
        _checked_text(replace(parameter, choices=[]), choice)
    if parameter.default is not None:
        _checked(name, parameter, parameter.default)


def check_known(name: str, parameters: Collection[str]) -> None:
    if name not in parameters:
        others = f"; it has {listing(parameters)}" if parameters else "; it has none at all"
        raise InvalidError(f"the workflow has no such parameter{suggestion(name, parameters) or others}")


def _checked(name: str, parameter: Parameter, argument: Argument) -> Argument:
    """Files are put in a folder of the parameter's name, where they cannot replace others or be taken for options."""
    if not parameter.takes_files:
        if not isinstance(argument, str):
            raise InvalidError("it takes a value, not a file")
        return _checked_text(parameter, argument)
    if isinstance(argument, str):
        raise InvalidError(f"it takes {'a file' if parameter.type is ParameterType.FILE else 'files'}, not a text")
    if not argument and parameter.default != []:
        raise InvalidError("it needs a file; to make that optional, give it `default: []`")
    paths = [clean_path(file.path) for file in argument]
    if parameter.type is ParameterType.FILE:
        if len(paths) > 1:
            raise InvalidError(f"it takes one file, not {listing(paths)}")
        paths = [posixpath.basename(path) for path in paths]
    return merge_files(
        replace(file, path=clean_path(f"{name}/{path}")) for file, path in zip(argument, paths, strict=True)
    )


def _checked_text(parameter: Parameter, text: str) -> str:
    """It stays as typed, except that a script need not know every way of saying yes."""
    if len(text) > MAX_ARGUMENT_CHARACTERS:
        raise TooLargeError(f"the limit on a value is {MAX_ARGUMENT_CHARACTERS:,} characters; put it in a file")
    if "\0" in text:
        raise InvalidError("the value contains a NUL character, which no program can be given")
    if parameter.type is ParameterType.BOOLEAN:
        text = str(switch(text)).lower()
    if parameter.type in (ParameterType.INTEGER, ParameterType.NUMBER):
        _check_number(parameter, text)
    if parameter.choices and _meaning(parameter, text) not in (_meaning(parameter, each) for each in parameter.choices):
        raise InvalidError(f"{shortened(text)!r} is not one of the choices, {listing(map(repr, parameter.choices))}")
    return text


def _check_number(parameter: Parameter, text: str) -> None:
    number, is_whole = number_in(text), parameter.type is ParameterType.INTEGER
    if number is None or (is_whole and not isinstance(number, int)):
        raise InvalidError(f"{shortened(text)!r} is not a {'whole number' if is_whole else 'number'}")
    if parameter.min is not None and number < parameter.min:
        raise InvalidError(f"{text} is below the least value, {parameter.min}")
    if parameter.max is not None and number > parameter.max:
        raise InvalidError(f"{text} is above the greatest value, {parameter.max}")


def _meaning(parameter: Parameter, text: str) -> object:
    if parameter.type is ParameterType.BOOLEAN:
        return switch(text)
    return number_in(text) if parameter.type in (ParameterType.INTEGER, ParameterType.NUMBER) else text


@dataclass(frozen=True)
class Scope:
    """What one workflow's parameters stand for."""

    types: dict[str, ParameterType] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)
    files: dict[str, list[File]] = field(default_factory=dict)
    unknown: frozenset[str] = frozenset()
    """Those that have only a stand-in, so that the workflow can be checked before it has its arguments."""

    def declaring(
        self,
        parameters: Mapping[str, Parameter],
        arguments: Mapping[str, Argument | None],
        blame: Blame = naming_parameter,
    ) -> Self:
        """With these parameters too. An argument of None is not known yet."""
        for name in arguments:
            with blame(name):
                check_known(name, parameters)
        values, files = dict(self.values), {name: each for name, each in self.files.items() if name not in parameters}
        unknown = set(self.unknown - parameters.keys())
        for name, parameter in parameters.items():
            with blame(name):
                if (argument := arguments.get(name, parameter.default)) is not None:
                    argument = _checked(name, parameter, argument)
                elif name in arguments:
                    unknown.add(name)
                    argument = _checked(name, parameter, [_STAND_IN]) if parameter.takes_files else name
                else:
                    about = f" ({shortened(parameter.description)})" if parameter.description else ""
                    raise InvalidError(f"it has no default, so it must be set{about}")
            if isinstance(argument, list):
                files[name] = argument
                argument = (argument[0].path if parameter.type is ParameterType.FILE else name) if argument else ""
            values[name] = argument
        types = self.types | {name: parameter.type for name, parameter in parameters.items()}
        return type(self)(types, values, files, frozenset(unknown))

    def names_in(self, text: str) -> tuple[str, ...]:
        return split(text, tuple(self.values))[1::2] if self.values and "{" in text else ()

    def fill(self, text: str) -> str:
        self._check_length(text)
        return fill(text, self.values)

    def fill_expression(self, text: str) -> str:
        """Each value becomes a ClassAd literal, or part of the string that its placeholder stands in."""
        self._check_length(text)
        literals = {name: self._literal(name) for name in self.names_in(text)}
        parts = _QUOTED.split(text)
        parts[::2] = [fill(part, literals) for part in parts[::2]]
        parts[1::2] = [fill(part, self.values, _escaped) if part.startswith('"') else part for part in parts[1::2]]
        return "".join(parts)

    def file_parameter(self, pattern: str) -> str | None:
        """The one whose files a path or glob means, by starting with it."""
        name = pattern.removeprefix("./").partition("}")[0]
        return name[1:] if "}" in pattern and name[:1] == "{" and name[1:] in self.files else None

    def files_for(self, pattern: str) -> list[File]:
        """`{name}` is all of a parameter's files, and a glob such as `{name}/*.txt` is some of them."""
        if (name := self.file_parameter(pattern)) is None:
            raise InvalidError(f"{shortened(pattern)!r} does not start with a parameter for files")
        files = self.files[name]
        if not files or self.unknown.intersection(self.names_in(pattern)) or pattern.endswith(f"{{{name}}}"):
            return files
        self._check_length(pattern)
        glob = clean_path(fill(pattern, self.values, escape_glob))
        if matched := [file for file in files if glob_matches(glob, file.path)]:
            return matched
        raise InvalidError(f"{pattern!r} matches none of the parameter's files, {listing(each.path for each in files)}")

    def _check_length(self, text: str) -> None:
        if sum(len(self.values[name]) for name in self.names_in(text)) > MAX_ARGUMENT_CHARACTERS:
            raise TooLargeError(f"the limit on a value is {MAX_ARGUMENT_CHARACTERS:,} characters; put it in a file")

    def _literal(self, name: str) -> str:
        text, kind = self.values[name], self.types[name]
        if name in self.unknown:
            return "undefined"
        if kind is not ParameterType.STRING and name not in self.files:
            if text.lower() in ("true", "false"):
                return text.lower()
            if (number := number_in(text)) is not None:
                return f"({number})" if text.startswith("-") else str(number)
        return f'"{_escaped(text)}"'


def _escaped(text: str) -> str:
    """A brace too, or a value could bring a placeholder such as `{iteration}` with it."""
    return _UNSAFE_IN_A_STRING.sub(lambda found: rf"\{ord(found[0]):03o}", text)
