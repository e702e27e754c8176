"""`python -m idlegrid_worker.wasm.compiling SOURCE ENTRY NAME program|archive` makes a module's entry in the cache."""

import os
import sys
from collections.abc import Iterator
from functools import partial

import wasmtime

from idlegrid_model.errors import InvalidError
from idlegrid_model.states import Reason
from idlegrid_model.wasi import MAGIC, check_command
from idlegrid_worker.errors import JobError
from idlegrid_worker.inputs.archives import unpack
from idlegrid_worker.inputs.contents import root_of, seal_tree
from idlegrid_worker.inputs.set_up_child import do_chore
from idlegrid_worker.portable import local_path
from idlegrid_worker.runner.wasm.engine import new_engine
from idlegrid_worker.wasm import COMPILED, FILES

CANNOT = "the module's WebAssembly cannot be compiled"


def make_entry(source: str, entry: str, name: str, form: str) -> None:
    root = root_of(entry)
    os.makedirs(f"{root}/{COMPILED}")
    programs = dict(_unpacked_programs(source, root, name)) if form == "archive" else {name: source}
    if not programs:
        raise JobError(Reason.MODULE_INVALID, f"there is no WebAssembly program in the root or bin/ of {name!r}")
    for program, path in programs.items():
        try:
            compiled, target = _compile(path), f"{root}/{COMPILED}/{local_path(program)}"
        except (InvalidError, wasmtime.WasmtimeError) as error:
            raise JobError(Reason.MODULE_INVALID, f"{program!r} cannot run: {' '.join(str(error).split())}") from None
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with open(target, "wb") as file:
            file.write(compiled)
    seal_tree(entry)


def _compile(path: str) -> bytearray:
    with open(path, "rb") as file:
        check_command(content := file.read())
    engine = new_engine()
    module, linker = wasmtime.Module(engine, content), wasmtime.Linker(engine)
    linker.define_wasi()
    # What it imports, and what starts it, may have the right names and the wrong types.
    linker.instantiate_pre(module)
    start = next(each.type for each in module.exports if each.name == "_start")
    if not isinstance(start, wasmtime.FuncType) or start.params:
        raise InvalidError("its _start takes arguments; link it as a program, with a main")
    return module.serialize()


def _unpacked_programs(source: str, root: str, name: str) -> Iterator[tuple[str, str]]:
    """Those of bin/ first, so that one of the same name in the root takes its place, as on PATH."""
    unpack(source, unpacked := f"{root}/unpacked", name)
    tops = [each for each in os.listdir(unpacked) if each != "__MACOSX"]
    is_lone_folder = len(tops) == 1 and tops != ["bin"] and _is_real_folder(f"{unpacked}/{tops[0]}")
    os.rename(f"{unpacked}/{tops[0]}" if is_lone_folder else unpacked, files := f"{root}/{FILES}")
    for folder in filter(_is_real_folder, (f"{files}/bin", files)):
        for item in sorted(os.listdir(folder)):
            path = os.path.realpath(f"{folder}/{item}")
            if path.startswith(os.path.realpath(files) + os.sep) and os.path.isfile(path) and _is_wasm(path):
                yield item, path


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _is_wasm(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


if __name__ == "__main__":
    do_chore(partial(make_entry, *sys.argv[1:]), CANNOT)
