"""A workflow that waits for its arguments. The client and the api service both bind them here."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from idlegrid_model.checks import check_depth, naming_step
from idlegrid_model.errors import InvalidError, TooLargeError, naming
from idlegrid_model.files import File
from idlegrid_model.limits import MAX_REQUEST_BYTES
from idlegrid_model.parameters import Argument, Parameter, Scope, check_parameters
from idlegrid_model.readers import EXPRESSION_READERS, LIST_READERS, READERS, Null, is_list, items, text
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.sweeps import sweep_of
from idlegrid_model.units import format_size

BLANK_KEYS = tuple(key for key in READERS if key not in ("priority", "cache", "always", "reservation"))
"""The keys that can have parameters, besides the texts that have placeholders anyway."""

FILE_KEYS = ("inputs", "unpack", "each_file")

Arguments = Mapping[str, Argument | None]
_LONGEST_NAME = 200


class Blanks(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What the arguments decide of one step, apart from its placeholders."""

    keys: Annotated[dict[str, Any], Meta(description="Keys such as cpus or when, as text with parameters")] = {}
    inputs: Annotated[list[str], Meta(description="{name} for a parameter's files, or a glob that starts so")] = []
    unpack: list[str] = []
    each_file: list[str] = []
    set: Annotated[dict[str, Argument | None], Meta(description="For a sub-workflow; texts may have parameters")] = {}
    form: "Annotated[Form, Meta(description='Of its sub-workflow')] | None" = None


class Form(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """One workflow's parameters, and where they go."""

    parameters: dict[str, Parameter] = {}
    steps: dict[str, Blanks] = {}
    inherits: Annotated[bool, Meta(description="The parameters of the workflow around it are its own too")] = False

    def files(self) -> Iterator[File]:
        arguments = [parameter.default for parameter in self.parameters.values()]
        for blanks in self.steps.values():
            arguments += blanks.set.values()
            yield from blanks.form.files() if blanks.form else ()
        yield from (file for argument in arguments if isinstance(argument, list) for file in argument)


class Blueprint(Struct, forbid_unknown_fields=True):
    workflow: Workflow
    form: Form = msgspec.field(default_factory=Form)

    def files(self) -> Iterator[File]:
        yield from self.workflow.files()
        yield from self.form.files()


def bind(blueprint: Blueprint, arguments: Arguments) -> Workflow:
    """Raises InvalidError, naming the parameter or the step. An argument of None gets a stand-in, for checking."""
    workflow, form = blueprint.workflow, blueprint.form
    if form == Form() and not arguments:
        return workflow
    check_parameters(form.parameters)
    scope = Scope().declaring(form.parameters, arguments)
    steps = _Binding().steps(workflow.steps, form, scope, "")
    return replace(workflow, name=scope.fill(workflow.name)[:_LONGEST_NAME], steps=steps)


def stand_ins(parameters: Mapping[str, Parameter]) -> Arguments:
    """For the parameters that have no default."""
    return {name: None for name, parameter in parameters.items() if parameter.default is None}


def texts_in(value: object) -> Iterator[str]:
    """Of a key's value as it was typed."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(item)


def read_blank(key: str, value: object, scope: Scope) -> object:
    """The key as a step has it. Until the arguments are known that is a stand-in, or None if it needs none."""
    if key not in BLANK_KEYS:
        raise InvalidError("this key cannot have parameters")
    is_known = all(scope.unknown.isdisjoint(scope.names_in(each)) for each in texts_in(value))
    if not (is_known or key in EXPRESSION_READERS or key in LIST_READERS):
        return "0" if key == "array" else None
    return READERS[key](as_texts(value, scope.fill_expression if key in EXPRESSION_READERS else scope.fill))


def as_texts(value: object, change: Callable[[str], str] = str, depth: int = 2) -> object:
    """With nothing but texts in it, as JSON can hold it."""
    if isinstance(value, Mapping) and depth:
        present = ((name, item) for name, item in value.items() if item is not None and not isinstance(item, Null))
        return {text(name): as_texts(item, change, depth - 1) for name, item in present}
    if is_list(value) and depth:
        return [as_texts(item, change, depth - 1) for item in items(value)]
    return change(text(value))


def inner_arguments(given: Arguments, parameters: Mapping[str, Parameter], scope: Scope) -> Arguments:
    """From a step's `set`, in the scope of the workflow that the step is in."""
    arguments: dict[str, Argument | None] = {}
    for name, argument in given.items():
        if not isinstance(argument, str):
            arguments[name] = argument
        elif scope.unknown.intersection(scope.names_in(argument)):
            arguments[name] = None
        elif scope.file_parameter(argument) and (name not in parameters or parameters[name].takes_files):
            arguments[name] = [replace(file, path=file.path.partition("/")[2]) for file in scope.files_for(argument)]
        else:
            arguments[name] = scope.fill(argument)
    return arguments


def values_for(texts: Iterable[str], scope: Scope) -> dict[str, str]:
    """Only those that the texts name, so that no other makes a step larger or spoils its cached results."""
    joined = "\n".join(texts)
    return {name: value for name, value in scope.values.items() if f"{{{name}}}" in joined}


class _Binding:
    def __init__(self) -> None:
        self._size = 0

    def steps(self, steps: Mapping[str, Step], form: Form, scope: Scope, prefix: str) -> dict[str, Step]:
        check_depth(prefix.count(".") + 1)
        if stray := next((name for name in form.steps if name not in steps), None):
            raise InvalidError(f"the form names {prefix + stray!r}, which is not a step")
        bound = {}
        for name, step in steps.items():
            blanks = form.steps.get(name) or Blanks()
            with naming_step(prefix + name):
                bound[name] = self._step(step, blanks, scope)
                if step.workflow is None or blanks.form is None:
                    continue
                inner = _inner_scope(blanks.form, blanks.set, scope)
            within = self.steps(step.workflow.steps, blanks.form, inner, f"{prefix}{name}.")
            bound[name].workflow = replace(step.workflow, steps=within)
        return bound

    def _step(self, step: Step, blanks: Blanks, scope: Scope) -> Step:
        _check_apart(step.files(), scope.files)
        if step.workflow is not None:
            # A sub-workflow's inputs are laid over those of its steps.
            _check_apart(step.workflow.files(), set(filter(None, map(scope.file_parameter, blanks.inputs))))
        changes: dict[str, Any] = {}
        for key, value in blanks.keys.items():
            with naming(f"{key}: "):
                if (read := read_blank(key, value, scope)) is not None:
                    changes[key] = read
        for key in FILE_KEYS:
            if patterns := getattr(blanks, key):
                with naming(f"{key}: "):
                    files = list(dict.fromkeys(file for pattern in patterns for file in scope.files_for(pattern)))
                # Of two archives the later prevails, and that must be the workflow's own.
                changes[key] = files if key == "each_file" else [*files, *getattr(step, key)]
        if scope.unknown:
            # A stand-in would ask for files that are not there.
            changes["job_inputs"] = {}
        step = replace(step, **changes)
        glob = [step.each_file] if isinstance(step.each_file, str) else []
        step.values = step.values | values_for([*step.templates(), *glob], scope)
        if clash := next((name for name in sweep_of(step).names if name in scope.values), None):
            key = "each_row" if step.each_row else "param"
            raise InvalidError(f"{key}: {{{clash}}} is a parameter of the workflow too; rename one of them")
        self._count(len(msgspec.json.encode(replace(step, workflow=None))))
        return step

    def _count(self, size: int) -> None:
        self._size += size
        if self._size > MAX_REQUEST_BYTES:
            raise TooLargeError(
                f"with its arguments, the workflow passes the limit on request size, {format_size(MAX_REQUEST_BYTES)}"
            )


def _inner_scope(form: Form, given: Arguments, scope: Scope) -> Scope:
    with naming("set: "):
        check_parameters(form.parameters)
        arguments = inner_arguments(given, form.parameters, scope)
        return (scope if form.inherits else Scope()).declaring(form.parameters, arguments)


def _check_apart(own: Iterable[File], parameters: Collection[str]) -> None:
    for file in own if parameters else ():
        if (top := file.path.partition("/")[0]) in parameters:
            raise InvalidError(
                f"inputs: {file.path!r} lies where the files of the parameter {top!r} go; rename one of them"
            )
