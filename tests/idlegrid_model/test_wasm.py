"""What is a WASI command, which build a job runs, and which steps are refused."""

import random
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from wasmtime import wat2wasm

from idlegrid_model.checks import Feature, check_can_be
from idlegrid_model.checks.modules import check_modules
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.modules import Build, Module
from idlegrid_model.platforms import WASM, parse_build_platform
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.wasi import PAGE, check_command
from idlegrid_model.wasm import build_for, platforms_for

LINUX = "linux-x86_64"
MEMORY, START = '(memory (export "memory") 200)', '(func (export "_start"))'
EXIT = '(import "wasi_snapshot_preview1" "proc_exit" (func (param i32)))'
PROGRAM = Build(File("pi.wasm", "0" * 64, 1), wasm=True)
NATIVE = Build(File("pi", "1" * 64, 1))


def wasm(*parts):
    return bytes(wat2wasm(f"(module {' '.join(parts)})"))


def module(**builds):
    builds = {{"wasm": WASM, "linux": LINUX}[name]: build for name, build in builds.items()}
    return Module("pi", "1", "ada", datetime.now(UTC), builds)


def check(module, key_id=None, **keys):
    step = Step(**{"run": ["pi"], "module": "pi"} | keys)
    check_modules(Workflow(steps={"main": step}, key_id=key_id), {"pi": module})


def test_a_command_is_accepted():
    assert check_command(wasm(EXIT, MEMORY, START)) == 200 * PAGE


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not WebAssembly"),
        (b"\x7fELF\x02", "not WebAssembly"),
        (b"\xef\xbb\xbf\r\n(module)", "wat2wasm"),
        (b"\0asm\x0d\0\x01\0", "component"),
        (wasm(MEMORY, START)[:-3], "cut short"),
        (wasm(MEMORY), "library"),
        (wasm("(memory 1)", START), "exports no memory"),
        (wasm('(import "env" "emscripten_resize_heap" (func))', MEMORY, START), "env.emscripten_resize_heap"),
        (wasm('(import "wasi_snapshot_preview1" "sock_open" (func))', MEMORY, START), "sock_open"),
        (wasm('(import "env" "memory" (memory 1 1 shared))', START), "threads"),
        (wasm('(memory (export "memory") i64 1)', START), "32 bits"),
        (wasm(MEMORY, "(memory 1)", START), "one memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_is_refused_with_the_cause(content, cause):
    with pytest.raises(InvalidError, match=cause):
        check_command(content)


def test_no_damage_gives_any_other_error():
    chance, whole = random.Random(0), wasm(EXIT, MEMORY, START)
    for _ in range(2000):
        damaged = bytearray(whole)
        for _ in range(chance.randint(1, 4)):
            damaged[chance.randrange(4, len(damaged))] = chance.choice([0, 1, 0x7F, 0xFF, chance.randrange(256)])
        with suppress(InvalidError):
            assert check_command(bytes(damaged)) % PAGE == 0


def test_the_platform_has_one_spelling():
    assert {parse_build_platform(each) for each in ("wasm32-wasi", " WASM32-wasip1", "wasm")} == {WASM}
    with pytest.raises(InvalidError, match="preview 1"):
        parse_build_platform("wasm32-wasip2")


def test_a_native_build_is_preferred_except_with_volunteers():
    both, plain, shared = module(wasm=PROGRAM, linux=NATIVE), Step(run=["pi"]), Step(run=["pi"], volunteers=True)
    assert [build_for(plain, both, each) for each in (LINUX, "macos-aarch64")] == [NATIVE, PROGRAM]
    assert build_for(shared, both, LINUX) == PROGRAM
    steps = (plain, shared, Step(shell="pi"))
    assert [platforms_for(step, both) for step in steps] == [(LINUX, WASM), (WASM,), (LINUX,)]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"run": None, "shell": "pi"}, "no shell"),
        ({"image": "debian"}, "no container"),
        ({"gpus": 1}, "GPU"),
        ({"mpi": 2}, "MPI"),
        ({"network": True}, "network"),
        ({"checkpoint": "auto"}, "process image"),
        ({"run": ["tau"]}, "the one program 'pi'"),
    ],
)
def test_what_needs_a_native_build_is_refused_only_where_none_would_run(keys, cause):
    check(both := module(wasm=PROGRAM, linux=NATIVE), **keys)
    with pytest.raises(InvalidError, match=cause):
        check(module(wasm=PROGRAM), **keys)
    with pytest.raises(InvalidError, match=cause):
        check(both, volunteers=True, **keys)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"cpus": 2}, "one thread"),
        ({"memory": "5G"}, "of memory at most"),
        ({"inputs": [File("large", "2" * 64, 300 * 2**20)]}, "a browser holds"),
        ({"unpack": [File("a.zip", "2" * 64, 1)]}, "unpacks no archives"),
        ({"checkpoint": "state"}, "saves nothing"),
        ({"key_id": "3" * 32}, "would need the key"),
        ({"run": ["{program}"], "param": {"program": ["pi"]}}, "the one program"),
    ],
)
def test_what_only_a_machine_can_do_is_refused_for_volunteers(keys, cause):
    check(module(wasm=PROGRAM), **keys)
    with pytest.raises(InvalidError, match=cause):
        check(module(wasm=PROGRAM), volunteers=True, **keys)


def test_a_step_with_volunteers_cannot_be_signed():
    with pytest.raises(InvalidError, match="cannot sign their results"):
        check_can_be(Feature.SIGN, Workflow(steps={"main": Step(run=["pi"], volunteers=True)}))


def test_volunteers_need_one_webassembly_file():
    with pytest.raises(InvalidError, match="has no wasm32-wasi build"):
        check(module(linux=NATIVE), volunteers=True)
    with pytest.raises(InvalidError, match="is an archive"):
        check(module(wasm=Build(PROGRAM.file, archive=True, wasm=True)), volunteers=True)
