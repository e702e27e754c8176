"""Modules: named, versioned programs with a build for each platform."""

import re
from datetime import datetime
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.sharing import Audience

_WORD = r"[A-Za-z0-9][\w.+-]{0,99}"
_REFERENCE = re.compile(rf"(?:([A-Za-z0-9][\w.@-]{{0,63}})/)?({_WORD})(?:@({_WORD}))?", re.ASCII)


class Build(Struct, frozen=True):
    file: File
    archive: Annotated[bool, Meta(description="A ZIP or tar of the module's root, rather than one program")] = False
    environment: Annotated[
        bool, Meta(description="A plain tar of manifest.json and conda packages, which each worker sets up")
    ] = False
    wasm: Annotated[bool, Meta(description="It is for wasm32-wasi. The grid sets this, by the build's platform")] = (
        False
    )


class Module(Struct):
    name: str
    version: str
    owner: str
    created: datetime
    builds: dict[str, Build]
    shared_with: Audience | None = None

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def full_reference(self) -> str:
        """It means the same to every user."""
        return f"{self.owner}/{self.reference}"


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
    owner: str | None = None


def parse_module_reference(text: str) -> ModuleReference:
    return parse_reference(text, "module")


def parse_reference(text: str, noun: str) -> ModuleReference:
    match = _REFERENCE.fullmatch(text)
    if match is None:
        raise InvalidError(f"{text!r} is not a {noun}: write [OWNER/]NAME[@VERSION], in letters, digits and . _ + -")
    return ModuleReference(match[2], match[3], match[1])


def parse_new_reference(text: str, noun: str = "module") -> tuple[str, str | None]:
    """The name and version of what the caller adds."""
    name, version, owner = parse_reference(text, noun)
    if owner is not None:
        raise InvalidError(f"a {noun} belongs to whoever adds it; leave out {owner}/")
    return name, version
