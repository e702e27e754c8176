"""Pickles a wave's calls. Whatever is large becomes a file of its own, which travels once however many calls use it."""

import dis
import hashlib
import io
import marshal
import os
import pickle
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from inspect import getattr_static
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from idlegrid._executor.calls import Call
from idlegrid._executor.remote import CLASS_PREFIX, FOLDER, Pickled, is_plain_function
from idlegrid._executor.runtime import marshalled
from idlegrid._executor.sources import imported_by
from idlegrid._files.transfers import Content
from idlegrid_model.files import File
from idlegrid_model.limits import KIB

LARGE = 32 * KIB

_NO_CLASSES = pickle.dumps({})
_SMALL = frozenset({int, float, bool, complex, type(None)})
_WITHOUT_IDENTITY = (str, bytes, type, FunctionType, ModuleType)


class Piece(NamedTuple):
    pickled: Pickled
    files: tuple[File, ...] = ()
    classes: "tuple[tuple[str, Piece], ...]" = ()
    """The definitions of those that it only names."""


class Packed(NamedTuple):
    function: Piece
    arguments: Piece

    def files(self) -> Iterator[File]:
        for piece in (*self, *(definition for _, definition in self.function.classes + self.arguments.classes)):
            yield from piece.files


class _Shared(NamedTuple):
    value: object
    """Held, so that nothing else gets its id."""

    file: File
    parts: frozenset[int]
    """The ids of the objects within it."""


class _Method:
    """Pickled by name, as `pickle` does it, so that a fresh copy of its object costs no copy of its code."""

    def __init__(self, method: MethodType) -> None:
        self._method = method

    def __reduce__(self) -> tuple[object, ...]:
        owner, function = self._method.__self__, self._method.__func__
        if isinstance(function, FunctionType) and getattr_static(owner, function.__name__, None) is function:
            return getattr, (owner, function.__name__)
        return MethodType, (function, owner)


class _TooLargeError(BaseException):
    pass


class _Small(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > LARGE:
            raise _TooLargeError
        return super().write(data)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the modules that the worker will have to import, and the classes that it cannot."""

    def __init__(self, file: object, modules: set[str]) -> None:
        super().__init__(file)
        self.defined: dict[str, type] = {}
        self.referred: dict[str, None] = {}
        self._modules = modules

    def dump_with_classes(self, value: object) -> None:
        self.dump(value)
        self.dump(dict(self.defined))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            # cloudpickle would leave out the file's name, which tracebacks need.
            return marshal.loads, (marshalled(value),)
        if value is os.environ or value is getattr(os, "environb", os.environ):
            # By value they would carry this process's secrets.
            return getattr, (os, "environ" if value is os.environ else "environb")
        reduced = super().reducer_override(value)
        if isinstance(value, ModuleType):
            self._modules.add(value.__name__)
        elif reduced is NotImplemented:
            if callable(value) and isinstance(module := getattr(value, "__module__", None), str):
                self._modules.add(module)
        elif isinstance(value, FunctionType):
            self._modules |= imported_by(value.__code__, value.__globals__.get("__package__") or "")
        elif isinstance(value, type) and value.__module__ != "builtins":
            self.defined[f"{CLASS_PREFIX}{id(value):x}"] = value
        return reduced


class _ReferringPickler(_Pickler):
    def __init__(self, file: object, modules: set[str], apart: Mapping[int, str]) -> None:
        super().__init__(file, modules)
        self._apart = apart

    def persistent_id(self, value: object) -> str | None:
        if (name := self._apart.get(id(value))) is not None:
            self.referred[name] = None
        return name


class Packer:
    """It knows objects by identity, so it serves one wave: by the next, they may have changed."""

    def __init__(self, folder: Path) -> None:
        self.contents: dict[str, Content] = {}
        self.modules: set[str] = set()
        self.bytes_packed = 0
        self._folder = folder
        self._functions: dict[Hashable, tuple[object, Piece]] = {}
        self._shared: dict[int, _Shared] = {}
        self._classes: dict[str, type] = {}
        self._class_names: dict[int, str] = {}
        self._definitions: dict[str, Piece] = {}

    def pack(self, call: Call) -> Packed:
        """Raises PicklingError."""
        call.classes = self._classes
        try:
            return Packed(self._function(call.function), self._arguments(call.args, dict(call.kwargs)))
        except Exception as error:
            raise pickle.PicklingError(f"the call of {call.name} cannot be pickled: {error}") from error

    def keep(self, name: str, data: bytes) -> File:
        (path := self._folder / "new").write_bytes(data)
        return self._as_file(path, hashlib.sha256(data).hexdigest(), name)

    def _function(self, function: Callable[..., object]) -> Piece:
        # Each look at `thing.method` makes a new object.
        key = (id(function.__self__), id(function.__func__)) if isinstance(function, MethodType) else id(function)
        if key not in self._functions:
            self._functions[key] = (function, self._callable(function))
        return self._functions[key][1]

    def _callable(self, function: Callable[..., object]) -> Piece:
        if is_plain_function(function):
            return self._piece(function, list(_held_by(function)), {})[0]
        whole, owner = (
            (_Method(function), function.__self__) if isinstance(function, MethodType) else (function, function)
        )
        # It is unpickled for each call, so it should only name its classes, as it does the second time.
        self._naming_classes(whole, [owner])
        return self._naming_classes(whole, [owner])

    def _arguments(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Piece:
        if not (members := [each for each in (*args, *kwargs.values()) if type(each) not in _SMALL]):
            return Piece(pickle.dumps((args, kwargs)) + _NO_CLASSES)
        return self._naming_classes((args, kwargs), members)

    def _naming_classes(self, whole: object, members: Sequence[object]) -> Piece:
        """A class's definition takes far longer than its instance, so later pieces only name it."""
        piece, pickler = self._piece(whole, members, self._class_names)
        self._class_names |= {id(each): name for name, each in pickler.defined.items()}
        names = [name for name in pickler.referred if name.startswith(CLASS_PREFIX)]
        return piece._replace(classes=tuple((name, self._definition(name)) for name in names)) if names else piece

    def _definition(self, name: str) -> Piece:
        if name not in self._definitions:
            self._definitions[name] = self._piece(self._classes[name], (), {})[0]
        return self._definitions[name]

    def _piece(self, whole: object, members: Sequence[object], named: Mapping[int, str]) -> tuple[Piece, _Pickler]:
        if not any(id(member) in self._shared for member in members) and (small := self._if_small(whole, named)):
            return Piece(small[0]), small[1]
        large = [each for member in members if (each := self._if_large(member)) and not _is_entangled(each, members)]
        # Numbered, because two equal values are one file and must still be two objects.
        apart = {**named, **{id(each.value): f"{each.file.sha256} {at}" for at, each in enumerate(large)}}
        files = tuple(each.file for each in large)
        if small := self._if_small(whole, apart):
            return Piece(small[0], files), small[1]
        file, pickler = self._write(whole, apart)
        return Piece(file.sha256, (file, *files)), pickler

    def _if_small(self, value: object, apart: Mapping[int, str]) -> tuple[bytes, _Pickler] | None:
        try:
            (pickler := self._pickler(file := _Small(), apart)).dump_with_classes(value)
        except _TooLargeError:
            return None
        self._classes |= pickler.defined
        self.bytes_packed += file.tell()
        return file.getvalue(), pickler

    def _if_large(self, value: object) -> _Shared | None:
        if id(value) not in self._shared and not self._if_small(value, {}):
            file, pickler = self._write(value, {})
            self._shared[id(value)] = _Shared(value, file, frozenset(pickler.memo.copy()))
        return self._shared.get(id(value))

    def _write(self, value: object, apart: Mapping[int, str]) -> tuple[File, _Pickler]:
        with (path := self._folder / "new").open("w+b") as file:
            (pickler := self._pickler(file, apart)).dump_with_classes(value)
            file.seek(0)
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        self._classes |= pickler.defined
        return self._as_file(path, sha256, sha256), pickler

    def _pickler(self, file: object, apart: Mapping[int, str]) -> _Pickler:
        return _ReferringPickler(file, self.modules, apart) if apart else _Pickler(file, self.modules)

    def _as_file(self, path: Path, sha256: str, name: str) -> File:
        if sha256 not in self.contents:
            self.contents[sha256] = Content(self._folder / sha256, size := path.stat().st_size)
            self.bytes_packed += size
            os.replace(path, self._folder / sha256)
        return File(f"{FOLDER}/{name}", sha256, self.contents[sha256].size)


def _is_entangled(shared: _Shared, members: Sequence[object]) -> bool:
    """As a graph is with one of its nodes. Pickled apart, the node would no longer be the graph's."""
    others = (each for each in members if each is not shared.value and not isinstance(each, _WITHOUT_IDENTITY))
    return any(id(other) in shared.parts for other in others)


def _held_by(function: object) -> Iterator[object]:
    """What may be large and shared, although the function is new for each call."""
    if isinstance(function, FunctionType) and not _is_importable(function):
        yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        yield from (function.__globals__.get(name) for name in _globals_of(function.__code__))
        for cell in function.__closure__ or ():
            with suppress(ValueError):
                yield cell.cell_contents


def _is_importable(function: FunctionType) -> bool:
    return cloudpickle.Pickler(io.BytesIO()).reducer_override(function) is NotImplemented


@lru_cache(maxsize=1024)
def _globals_of(code: CodeType) -> tuple[str, ...]:
    own = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _globals_of(each)]
    return tuple(dict.fromkeys(own + inner))
