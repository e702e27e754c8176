"""Modules: named, versioned programs with a build for each platform."""

import re
from datetime import datetime
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File

_REFERENCE = re.compile(r"([A-Za-z0-9][\w.+-]{0,99})(?:@([A-Za-z0-9][\w.+-]{0,99}))?", re.ASCII)


class Build(Struct, frozen=True):
    file: File
    archive: Annotated[bool, Meta(description="A ZIP or tar of the module's root, rather than one program")] = False
    environment: Annotated[
        bool, Meta(description="A plain tar of manifest.json and conda packages, which each worker sets up")
    ] = False


class Module(Struct):
    name: str
    version: str
    owner: str
    created: datetime
    builds: dict[str, Build]

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


class NewBuild(Struct, kw_only=True, forbid_unknown_fields=True):
    name: str
    version: (
        Annotated[str, Meta(description="By default the highest, or the next if that has this platform")] | None
    ) = None
    platform: str
    build: Build


class ModuleReference(NamedTuple):
    name: str
    version: str | None


def parse_module_reference(text: str) -> ModuleReference:
    return parse_reference(text, "module")


def parse_reference(text: str, noun: str) -> ModuleReference:
    match = _REFERENCE.fullmatch(text)
    if match is None:
        raise InvalidError(f"{text!r} is not a {noun}: write NAME or NAME@VERSION, in letters, digits and . _ + -")
    return ModuleReference(match[1], match[2])
