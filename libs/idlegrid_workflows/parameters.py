"""A workflow's parameters and a user's arguments, from what was typed to what the model binds."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import PurePath

from idlegrid_model.blueprints import BLANK_KEYS, FILE_KEYS, Blanks, as_texts, read_blank, texts_in
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.parameters import Argument, Blame, Parameter, ParameterType, Scope, check_known, check_parameters
from idlegrid_model.readers import is_list
from idlegrid_workflows.disks import Disk, Hashed, Source
from idlegrid_workflows.folders import Folder, common_folder
from idlegrid_workflows.keys import PARAMETER_KEYS, STEP_KEYS, Keys, read_keys
from idlegrid_workflows.origins import KeyPath, Origin

Typed = Mapping[str, list[str]]
"""Arguments, as the key `set` is read."""

_TEXT_KEYS = ("run", "shell", "env", "stdin")


class ArgumentFiles:
    """Finds and hashes the files that are given to parameters, each choice of them once."""

    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        self.sources: dict[str, Source] = {}
        """By hash."""

        self._found: dict[tuple[PurePath, tuple[str, ...]], list[File]] = {}

    def argument(self, parameter: Parameter, typed: list[str], base: PurePath) -> Argument | None:
        """None leaves the parameter open, which only a subclass does."""
        if not parameter.takes_files:
            if len(set(typed)) != 1:
                raise InvalidError(f"it takes one value, not {len(typed)}; only the type files takes several")
            return typed[0]
        if (key := (base, tuple(typed))) not in self._found:
            sources = from_common_folder(Folder(self.disk, base), typed) if typed else []
            hashed = Hashed(sources, self.disk)
            self.sources |= hashed.sources
            self._found[key] = hashed.files(sources)
        return self._found[key]

    def arguments(
        self,
        parameters: Mapping[str, Parameter],
        typed: Typed,
        base: PurePath,
        blame: Blame,
        scope: Scope | None = None,
    ) -> dict[str, Argument | None]:
        """Texts that have parameters of `scope` are left for the model, unless they name local files."""
        for name in typed:
            with blame(name):
                check_known(name, parameters)
        arguments: dict[str, Argument | None] = {}
        for name, texts in typed.items():
            with blame(name):
                if scope and len(texts) == 1 and scope.file_parameter(texts[0]):
                    arguments[name] = texts[0]
                    continue
                paths = [local_path(each, scope) for each in texts] if scope and parameters[name].takes_files else texts
                arguments[name] = self.argument(parameters[name], paths, base)
        return arguments


def from_common_folder(folder: Folder, texts: list[str]) -> list[Source]:
    """Their paths start at the deepest folder that has them all."""
    disk, matches = folder.disk, []
    for text in texts:
        if not (found := folder.matches(text)):
            raise folder.missing(text)
        matches += [disk.normal(folder.locate(match)) for match in found]
    top = common_folder([match if disk.is_folder(match) else match.parent for match in matches])
    sources = [source for match in matches for source in disk.walk(match, "/".join(match.relative_to(top).parts))]
    if not sources:
        raise InvalidError(f"there are no files in {texts[0]!r}")
    return list(dict.fromkeys(sources))


def blaming(origin: Origin, path: KeyPath) -> Blame:
    """`path` leads to the key that has the parameters' names."""

    def blame(name: str) -> AbstractContextManager[None]:
        return origin.at(*path, name)

    return blame


def read_parameters(
    given: Mapping[str, object], origin: Origin, base: PurePath, files: ArgumentFiles, replaced: Typed
) -> dict[str, Parameter]:
    """The default files of those that are `replaced` need not exist."""
    parameters, blame = {}, blaming(origin, ("parameters",))
    for name, value in given.items():
        keys = read_keys(
            value if isinstance(value, Mapping) else {"default": value}, PARAMETER_KEYS, origin, ("parameters", name)
        )
        default = keys.pop("default", None)
        if "min" in keys or "max" in keys:
            keys.setdefault("type", ParameterType.NUMBER)
        parameter = parameters[name] = Parameter(**keys)
        if default is not None and not (default and parameter.takes_files and name in replaced):
            with origin.at("parameters", name, "default"):
                parameter.default = files.argument(parameter, default, base)
    check_parameters(parameters, blame)
    return parameters


def local_path(text: str, scope: Scope) -> str:
    check_settled(text, scope)
    return scope.fill(text)


def check_settled(text: str, scope: Scope) -> None:
    """Of a path on this machine."""
    for name in scope.names_in(text):
        if name in scope.files:
            raise InvalidError(f"{{{name}}} stands for files that are sent as they are, so it cannot be in {text!r}")
        if name in scope.unknown:
            raise InvalidError(
                f"{text!r} is read from this machine now, when {{{name}}} has no value yet; give the parameter the"
                " type file, or send the whole folder and let the command choose"
            )


def read_step(given: object, scope: Scope, origin: Origin, path: KeyPath) -> tuple[Keys, Blanks]:
    """The keys that are settled, with stand-ins for the others; and what is left to be bound."""
    blanks = Blanks()
    if not scope.values or not isinstance(given, Mapping):
        return read_keys(given, STEP_KEYS, origin, path), blanks
    own = dict(given)
    read = {}
    for key in filter(BLANK_KEYS.__contains__, given):
        names = {name for text in texts_in(given.get(key)) for name in scope.names_in(text)}
        if names and (key not in ("each_line", "each_row") or is_list(given[key])):
            with origin.at(*path, key):
                if (value := read_blank(key, own.pop(key), scope)) is not None:
                    read[key] = value
                if names & scope.unknown:
                    blanks.keys[key] = as_texts(given[key])
    keys = read_keys(own, STEP_KEYS, origin, path) | read
    _take_file_parameters(keys, blanks, scope, origin, path)
    # A step that names a parameter's files needs them.
    texts = [*texts_in([keys.get(key) for key in _TEXT_KEYS]), *texts_in(given.get("image"))]
    named = dict.fromkeys(name for text in texts for name in scope.names_in(text) if name in scope.files)
    chosen = set(map(scope.file_parameter, blanks.inputs))
    blanks.inputs += [f"{{{name}}}" for name in named if name not in chosen]
    return keys, blanks


def _take_file_parameters(keys: Keys, blanks: Blanks, scope: Scope, origin: Origin, path: KeyPath) -> None:
    for key in FILE_KEYS:
        if patterns := [pattern for pattern in keys.get(key, ()) if scope.file_parameter(pattern)]:
            setattr(blanks, key, patterns)
            keys[key] = [pattern for pattern in keys[key] if pattern not in patterns]
    if blanks.each_file and keys["each_file"]:
        raise origin.error((*path, "each_file"), "give either the files of parameters or other files, not both")
