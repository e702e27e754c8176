"""Reads environment.yml and requirements.txt, and keeps the line that each wish came from."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from idlegrid._submission.local_files import LocalDisk
from idlegrid._submission.text import read_text
from idlegrid_model.environments import VARIABLE_NAME
from idlegrid_model.errors import InvalidError
from idlegrid_model.words import suggestion
from idlegrid_workflows.yaml_file import YamlFile, text_of

log = logging.getLogger("idlegrid")

_KEYS = ("name", "prefix", "channels", "dependencies", "variables")
_COMMENT = re.compile(r"(^|\s)#.*")
_FILE_OPTION = re.compile(r"(?:-([rc])|--(r)equirement\b=?|--(c)onstraint\b=?)\s*(?:file:(?://)?)?(.+)")
_EDITABLE = re.compile(r"^(?:-e\s*|--editable[=\s]\s*)")
_FIND_LINKS = re.compile(r"(?:-f\s*|--find-links[=\s]\s*)(.+)")
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")
_URL = re.compile(r"\w{2,}:|\$\{")
_NOT_FOR_PIP = {
    r"@EXPLICIT|[A-Za-z_][\w.-]*=[\w.!+]+=\w+": "is conda's; write an environment.yml with `conda env export`",
    r"(name|channels|dependencies):.*": "is conda's; give the file a name that ends in .yml",
    r"(?i)python\s*([<>=~].*)?": "is not a package of pip's; choose a version with --python, or in Python python=",
}


class Line(NamedTuple):
    text: str
    origin: str
    """`FILE:LINE`, or an option."""


@dataclass
class Recipe:
    name: str
    folder: Path
    """Where its relative paths start."""

    channels: list[Line] = field(default_factory=list)
    conda: list[Line] = field(default_factory=list)
    pip: list[Line] = field(default_factory=list)
    """With the files that they include written out."""

    pip_constraints: list[Line] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)


def read_recipe(path: Path) -> Recipe:
    recipe = Recipe(str(path), path.absolute().parent)
    if path.suffix.lower() not in (".yml", ".yaml", ".txt", ".in"):
        raise InvalidError(f"{recipe.name!r} must be conda's environment.yml or pip's requirements.txt, by its ending")
    if lines := list(_lines_of(path, "")):
        if path.suffix.lower() in (".yml", ".yaml"):
            _EnvironmentFile(LocalDisk(), path, "environment").read_into(recipe)
        else:
            _add_requirements(recipe, recipe.pip, lines, (path,))
    if not recipe.conda and not recipe.pip:
        raise InvalidError(f"{recipe.name} names no package")
    return recipe


def _lines_of(path: Path, named_at: str) -> Iterator[Line]:
    """Without comments, and with continued lines joined."""
    try:
        text = read_text(path, str(path))
    except OSError as error:
        raise InvalidError(f"{named_at and named_at + ': '}cannot read {str(path)!r}: {error.strerror}") from None
    pending, first = "", 0
    for number, typed in enumerate([*text.split("\n"), ""], start=1):
        first = first if pending else number
        line = _COMMENT.sub("", typed).rstrip()
        pending += line.removesuffix("\\")
        if not line.endswith("\\"):
            if pending.strip():
                yield Line(pending.strip(), f"{path}:{first}")
            pending = ""


def _add_requirements(recipe: Recipe, into: list[Line], lines: list[Line], files: tuple[Path, ...]) -> None:
    """The last of `files` holds the lines, and was included by the one before it."""
    for line in lines:
        option = _FILE_OPTION.fullmatch(line.text)
        if option is None or "://" in option[4]:
            into.append(_standing_alone(line, files[-1]))
            continue
        path = _beside(files[-1], option[4])
        if path.resolve() in map(Path.resolve, files):
            raise InvalidError(f"{line.origin}: {str(path)!r} includes itself")
        target = recipe.pip_constraints if "c" in option.groups()[:3] else into
        _add_requirements(recipe, target, list(_lines_of(path, line.origin)), (*files, path))


def _standing_alone(line: Line, file: Path) -> Line:
    """As it must read when it is no longer in its file."""
    for pattern, complaint in _NOT_FOR_PIP.items():
        if re.fullmatch(pattern, line.text):
            raise InvalidError(f"{line.origin}: {line.text!r} {complaint}")
    if (links := _FIND_LINKS.fullmatch(line.text)) and not _URL.match(links[1]):
        if not (folder := _beside(file, links[1])).exists():
            raise InvalidError(f"{line.origin}: there is no folder {str(folder)!r}")
        return line._replace(text=f"--find-links {folder.resolve().as_uri()}")
    # An editable package would point at a folder that no worker has.
    return line._replace(text=_EDITABLE.sub("", line.text))


def _beside(file: Path, typed: str) -> Path:
    return file.parent / os.path.expanduser(typed.strip("\"'"))


class _EnvironmentFile(YamlFile):
    def read_into(self, recipe: Recipe) -> None:
        for key, value in self._pairs(self.root, "expected keys such as `dependencies:`"):
            if key.text == "channels":
                recipe.channels += map(self._line_of, self._items(value, key))
            elif key.text == "dependencies":
                self._read_dependencies(self._items(value, key), recipe)
            elif key.text == "variables" and value.value:
                self._read_variables(value, recipe)
            elif key.text == "pip":
                raise InvalidError(f"{key.origin}: `pip:` belongs among the dependencies, as `  - pip:`")
            elif key.text not in _KEYS:
                log.warning("%s: the key %r is ignored%s", key.origin, key.text, suggestion(key.text, _KEYS))

    def _read_dependencies(self, items: list[Node], recipe: Recipe) -> None:
        for item in items:
            if not isinstance(item, MappingNode):
                recipe.conda.append(self._line_of(item))
                continue
            for key, value in self._pairs(item, ""):
                if key.text != "pip":
                    raise self.error(item, f"only `pip:` can have a list of its own; write `{key.text}=VERSION`")
                lines = [self._line_of(each) for each in self._items(value, key)]
                _add_requirements(recipe, recipe.pip, lines, (Path(recipe.name),))

    def _read_variables(self, node: Node, recipe: Recipe) -> None:
        for name, value in self._pairs(node, "`variables` takes lines of `NAME: value`"):
            if not isinstance(value, ScalarNode) or not re.match(VARIABLE_NAME, name.text):
                raise self.error(value, f"{name.text!r} is not a variable with one value; put the value in quotes")
            if name.text in ("PATH", "CONDA_PREFIX", "CUDA_VISIBLE_DEVICES") or name.text.startswith("IDLEGRID_"):
                log.warning("%s: %s is ignored, since the worker sets it", name.origin, name.text)
            else:
                recipe.variables[name.text] = self._text_of(value)

    def _pairs(self, node: Node, otherwise: str) -> Iterator[tuple[Line, Node]]:
        if not isinstance(node, MappingNode):
            raise self.error(node, otherwise)
        return ((self._line_of(key), value) for key, value in node.value)

    def _items(self, node: Node, key: Line) -> list[Node]:
        if node.value and not isinstance(node, SequenceNode):
            raise self.error(node, f"`{key.text}` takes a list: start each line with a dash and a space")
        return [item for item in node.value if item.value]

    def _line_of(self, node: Node) -> Line:
        if not isinstance(node, ScalarNode):
            raise self.error(node, "expected one name here; put text that has `: ` or brackets in quotes")
        return Line(" ".join(self._text_of(node).split()), self.place(node))

    def _text_of(self, node: ScalarNode) -> str:
        if _NOT_TEXT.search(text := text_of(node)):
            raise self.error(node, "a backslash here stands for something that is not text; use single quotes")
        return text
