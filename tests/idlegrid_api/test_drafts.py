"""POST /drafts, and that it reads a workflow as the client does."""

import asyncio
import base64
import glob
import hashlib
import io
import os
import random
import zipfile
from pathlib import Path, PurePosixPath

import msgspec
import psutil
import pytest

from idlegrid._submission import prepare_command, prepare_workflow
from idlegrid_api.drafts import reading as reading_module
from idlegrid_api.drafts.listed_disk import ListedDisk
from idlegrid_api.drafts.readers import Readers
from idlegrid_model.drafts import Draft, Written
from idlegrid_model.errors import InvalidError, TooLargeError, TooManyRequestsError, UnavailableError
from idlegrid_model.files import File
from idlegrid_model.limits import GIB, MIB
from idlegrid_model.platforms import this_platform
from idlegrid_workflows.keys import STEP_KEYS
from tests.support.processes import command_of
from tests.support.rest import Rest

EXAMPLES = Path(__file__).parents[2] / "examples"
TRIVIAL = Written(command={"shell": "true"})
# Each placeholder doubles the globs that stand for the output.
ENDLESS = Written(command={"shell": "x", "param": {"a": [1]}, "outputs": "{a}-" * 60})


def listed(path, data=b"", executable=False):
    return File(path, hashlib.sha256(data).hexdigest(), len(data), executable)


def zipped(name):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(name, "x")
    return data.getvalue()


class NothingUploaded:
    def fetch(self, file):
        return None

    def check_modules(self, references):
        pass


def read(written):
    return reading_module.read(written, NothingUploaded())


def drafted(files, **written):
    """Gives it only the contents that it asks for."""
    listing = [listed(path, data, data.startswith(b"#!")) for path, data in files.items()]
    request = Written(files=listing, platform=this_platform(), **written)
    while (draft := read(request)).unread:
        request.contents[draft.unread.sha256] = files[draft.unread.path]
    return draft


@pytest.fixture
def on_disk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def put(files):
        for path, data in files.items():
            (file := tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
            file.chmod(0o755 if data.startswith(b"#!") else 0o644)
        return files

    return put


FILES = {
    "p/tool": b"#!/bin/sh\n",
    "p/a[1].txt": b"brackets",
    "p/.hidden": b"hidden",
    "p/data/x.txt": b"x",
    "p/data/x.txt.idx": b"x index",
    "p/data/deep/y.txt": b"y",
    "p/data/deep/y.txt.idx": b"y index",
    "p/lines.txt": "é\r\n two\r\n".encode("cp1252"),
    "p/table.csv": "Samples\n\nname;n\nx;1\n".encode("utf-16"),
    "p/pack.zip": zipped("bin/go"),
    "p/sub/inner.yaml": b"parameters: {n: 1}\nsteps: {i: {shell: 'echo {n}', inputs: [../data/x.txt, own]}}",
    "p/sub/own": b"own",
    "p/sub/broken.yaml": b"steps:\n  i:\n    cpus: many\n",
    "beside/z.txt": b"z",
    "beside/z.txt.idx": b"z index",
}


@pytest.mark.parametrize(
    "text",
    [
        "steps: {a: {run: [./tool, data/x.txt], inputs: ['a[1].txt', '*.txt']}}",
        "steps: {a: {shell: x, inputs: [.]}}",
        "steps: {a: {shell: x, inputs: [data/, ../beside, './data/**']}}",
        "steps: {a: {shell: x, each_file: '**/?.txt', inputs: '{file}.idx'}}",
        "steps: {a: {shell: x, each_file: '../beside/*.txt', inputs: '{dir}/{stem}.txt.idx'}}",
        "steps: {a: {shell: 'echo {line} {lien}', each_line: lines.txt, stdin: data/x.txt}}",
        "steps: {a: {shell: 'echo {n}', each_row: table.csv, inputs: 'data/{name}.txt'}}",
        "steps: {a: {run: [bin/go], unpack: pack.zip}}",
        "steps: {a: {workflow: sub/inner.yaml, set: {n: 007}}}",
        "steps: {a: {shell: x, outputs: 'o*'}, b: {shell: x, needs: a, each_file: 'o*', inputs: 'data/{stem}.txt'}}",
        "parameters: {t: {type: file, default: table.csv}}\nsteps: {a: {shell: 'echo {n}', each_row: '{t}'}}",
        "parameters: {f: {type: files, default: [data/deep, lines.txt]}}\nsteps: {a: {shell: x, each_file: '{f}'}}",
    ],
)
def test_a_file_gives_the_same_jobs_and_warnings_as_in_the_client(text, on_disk, caplog):
    files = on_disk(FILES | {"p/w.yaml": text.encode()})
    expected = prepare_workflow("p/w.yaml", {})
    draft = drafted(files, file="p/w.yaml")
    assert (draft.error, draft.workflow, draft.warnings) == (None, expected.workflow, caplog.messages)
    assert set(draft.hashes) == set(expected.contents)


@pytest.mark.parametrize(
    "text",
    [
        "steps:\n  a:\n    shell: x\n    memroy: 2G\n",
        "steps:\n  a:\n\tshell: x\n",
        "steps:\n  a:\n    shell: x\n    inputs: data/x.tx\n",
        "steps:\n  a:\n    shell: x\n    each_file: 'nothing/*'\n",
        "steps:\n  a:\n    shell: x\n    unpack: lines.txt\n",
        "steps:\n  a:\n    run: [bin/stop]\n    unpack: pack.zip\n",
        "steps:\n  a:\n    workflow: sub/broken.yaml\n",
        "steps:\n  a:\n    workflow: sub/../w.yaml\n",
        "parameters:\n  n: {type: integer}\nsteps: {a: {shell: x}}",
        "parameters:\n  f: {type: file, default: gone}\nsteps: {a: {shell: x}}",
        "a: &a [x, x]\nb: &b [*b]\n",
        "",
    ],
)
def test_a_mistake_is_told_as_in_the_client(text, on_disk, tmp_path):
    files = on_disk(FILES | {"p/w.yaml": text.encode()})
    with pytest.raises(InvalidError) as caught:
        prepare_workflow("p/w.yaml", {})
    assert drafted(files, file="p/w.yaml").error == str(caught.value).replace(f"{tmp_path}/", "")


@pytest.mark.parametrize("example", ["genetic", "primes"])
def test_the_examples_give_the_same_jobs(example, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    paths = [path for path in Path(example).rglob("*") if path.is_file()]
    files = [listed(str(path), path.read_bytes(), os.access(path, os.X_OK)) for path in paths]
    contents = {file.sha256: path.read_bytes() for file, path in zip(files, paths, strict=True)}
    draft = read(Written(file=f"{example}/workflow.yaml", files=files, contents=contents, platform=this_platform()))
    assert draft.workflow == prepare_workflow(f"{example}/workflow.yaml", {}).workflow


def test_a_command_gives_the_same_jobs(on_disk):
    keys = {"run": ["p/tool", "{file}"], "each_file": "p/data/*.txt", "memory": "1G", "env": ["A=b"]}
    assert drafted(on_disk(FILES), command=keys).workflow == prepare_command(keys).workflow


def test_globs_find_what_they_find_on_a_disk(on_disk):
    disk, rng = ListedDisk({}, NothingUploaded().fetch), random.Random(1)
    disk.add(map(listed, on_disk(FILES | {"p/data/.git/config": b"", "p/data/deep/.rc": b""})))
    parts = ["*", "*", "**", "**", ".*", "d*", "data", "deep", "*.txt", "?.txt*", "[a-x]*", ".", "a[[]1].txt", ".git"]
    for _ in range(600):
        pattern = rng.choice(["", "", "../", "./"]) + "/".join(rng.choices(parts, k=rng.randint(1, 4)))
        pattern += rng.choice(["", "", "/"])
        # The standard library takes a file for a folder if nothing is sought in it.
        real = {each for each in glob.glob(pattern, root_dir="p", recursive=True) if os.path.exists(f"p/{each}")}
        assert set(disk.glob(PurePosixPath("p"), pattern)) == real, pattern


@pytest.mark.parametrize("key", ["inputs", "each_file", "each_line", "each_row", "stdin", "unpack", "workflow"])
def test_nothing_on_the_services_own_disk_is_found(key, on_disk, tmp_path, monkeypatch):
    on_disk({"own.yaml": b"steps: {a: {shell: x}}"})
    monkeypatch.setenv("HOME", str(tmp_path))
    for path in ("own.yaml", f"{tmp_path}/own.yaml", f"{tmp_path}/*", "~/own.yaml", f"../{tmp_path.name}/own.yaml"):
        command = "" if key == "workflow" else "shell: x, "
        error = drafted({}, text=f"steps: {{a: {{{command}{key}: '{path}'}}}}").error
        assert f"{path!r}" in error and "among the given files" in error and "did you mean" not in error


@pytest.mark.parametrize("path", ["/a", "../a", "a//b", "."])
def test_a_listed_path_must_be_plain(path):
    assert drafted({path: b""}, command={"shell": "x"}).error.startswith("files: ")


@pytest.mark.parametrize(
    "text",
    [
        "executable = a\nqueue\n",
        "JOB a a.sub\n",
        "sign: true\nsteps: {a: {shell: x}}",
        "encrypt: true\nsteps: {a: {shell: x}}",
        "steps: {a: {run: [x], transfer: {inputs: [b]}}}",
    ],
)
def test_what_needs_the_users_machine_is_left_to_the_cli(text):
    assert "`idlegrid submit`" in drafted({}, text=text).error


def test_parameters_are_told_before_they_have_arguments():
    text = "description: d\nparameters: {n: {type: integer}, f: {type: files, default: gone}}\n"
    text += "steps: {a: {shell: 'echo {n}', inputs: ['*', '{f}']}}"
    draft = drafted({}, text=text)
    assert (draft.description, [each.default for each in draft.parameters.values()]) == ("d", [None, None])
    draft = drafted({"c": b""}, text=text, set={"n": "07", "f": [listed("in/a"), listed("b")]})
    assert sorted(file.path for file in draft.workflow.files()) == ["c", "f/b", "f/in/a"]
    assert draft.steps[0].command[-1] == "echo 07"
    assert drafted({}, text=text, set={"n": [listed("a")]}).error == "set: n: it takes a value, not a file"


def test_the_summary_counts_the_jobs_that_are_known():
    text = """steps:
      a: {run: [make, '{index}'], array: 5-1000004, outputs: '{index}.in'}
      b: {each_job: a, run: [check, '{index}']}
      c: {workflow: {steps: {d: {run: [use, '{file}'], each_file: '*.in'}}}, needs: a}"""
    draft = drafted({}, text=text)
    assert (draft.jobs, draft.jobs_may_grow, draft.step_count) == (2_000_000, True, 3)
    assert [(step.name, step.jobs, step.command) for step in draft.steps] == [
        ("a", 1_000_000, ["make", "5"]),
        ("b", 1_000_000, ["check", "5"]),
        ("c.d", None, ["use", "{file}"]),
    ]


def test_any_keys_give_a_workflow_or_an_error():
    rng = random.Random(1)
    words = ["", "x", "1", "main", "p", "p/*", "p/tool", "p/pack.zip", "p/table.csv", "p/sub/inner.yaml", "./\0", "/"]
    words += ["..", "../*", "//*", "{file}", "p/{index}", "a=1", "1-3", "**", "./p", 0, -1, 1.5, 10**30, True, None]

    def value(depth=2):
        kind = rng.randrange(6) if depth else 0
        if kind < 4:
            return rng.choice(words)
        return [value(depth - 1)] * rng.randrange(3) if kind == 4 else {rng.choice([*keys, "steps"]): value(depth - 1)}

    keys = [*STEP_KEYS, *["inputs", "each_file", "unpack", "run", "stdin"] * 3]
    for _ in range(400):
        command = rng.choice([{}, {"shell": "x"}, {"shell": "x"}]) | {key: value() for key in rng.choices(keys, k=2)}
        draft = drafted(FILES, command=command)
        assert (draft.workflow is None) != (draft.error is None), command
        msgspec.json.decode(msgspec.json.encode(draft), type=Draft)


@pytest.mark.parametrize("key", ["timeout", "estimate", "memory", "cpus"])
def test_a_switch_is_not_a_number(key):
    assert drafted({}, command={"shell": "x", key: True}).error.startswith(f"{key}: ")


def test_a_large_archive_is_not_asked_for():
    keys, archive = {"run": ["./go"], "unpack": "big.zip"}, File("big.zip", "1" * 64, GIB)
    assert read(Written(command=keys, files=[archive])).hashes == [archive.sha256]
    beside = read(Written(command=keys, files=[archive, listed("go")]))
    assert len(beside.hashes) == 2 and "taken not to hold 'go'" in beside.warnings[0]


def test_a_short_file_cannot_ask_for_a_huge_answer(monkeypatch):
    text = f"steps:\n  s0: &s {{param: {{x: [{'a' * 1000}]}}, run: [echo, '{'{x}' * 100}', more]}}\n"
    draft = drafted({}, text=text + "".join(f"  s{number}: *s\n" for number in range(1, 20)))
    assert [step.command for step in draft.steps] == [["echo", "a" * 3995 + "…"]] * 20
    assert msgspec.json.decode(reading_module.encoded(draft), type=Draft).jobs == 20
    monkeypatch.setattr(reading_module, "MAX_DRAFT_BYTES", 50 * 1024)
    assert "once it is read is 50 KiB" in msgspec.json.decode(reading_module.encoded(draft))["error"]


def test_only_the_contents_that_are_read_use_up_the_limit():
    files = [File("t", "1" * 64, 20 * MIB), File("u", "2" * 64, 20 * MIB)]
    written = Written(command={"shell": "x", "each_row": "t"}, files=files, contents={"2" * 64: bytes(20 * MIB)})
    assert read(written).unread == files[0]


async def reading(readers, written, user="ada", asker=None):
    async with readers.turn(user, lambda: False):
        return msgspec.json.decode(await readers.read(msgspec.json.encode(written), asker), type=Draft)


async def test_few_of_a_users_drafts_wait_and_the_abandoned_give_way():
    readers, gone = Readers(), set()

    async def wait(number, user="ada"):
        async with readers.turn(user, lambda: number in gone):
            return number

    async with readers.turn("ada", lambda: False):
        waiting = [asyncio.create_task(wait(number)) for number in range(4)]
        await asyncio.sleep(0)
        with pytest.raises(TooManyRequestsError, match="wait to be read is 4"):
            await wait(4)
        assert await wait(4, "grace") == 4
        gone.add(0)
        waiting.append(asyncio.create_task(wait(5)))
        with pytest.raises(UnavailableError):
            await waiting[0]
        gone.add(1)
    second, *rest = await asyncio.gather(*waiting[1:], return_exceptions=True)
    assert isinstance(second, UnavailableError) and rest == [2, 3, 5]


@pytest.mark.slow
async def test_uploaded_tables_are_fetched_in_one_reading():
    tables, fetched = {f"{number}.csv": f"x\n{number}\n".encode() for number in range(200)}, []

    class Asker:
        async def fetch(self, file):
            fetched.append(file.path)
            return tables[file.path]

    text = "steps:\n" + "".join(f"  s{path[:-4]}: {{each_row: {path}, shell: 'echo {{x}}'}}\n" for path in tables)
    readers = Readers()
    draft = await reading(readers, Written(text=text, files=[listed(*each) for each in tables.items()]), asker=Asker())
    await readers.close()
    assert (draft.jobs, fetched) == (200, list(tables))


def children():
    return [each for each in psutil.Process().children() if "idlegrid_api.drafts.child" in command_of(each)]


@pytest.mark.slow
async def test_a_reading_that_takes_too_long_is_ended_and_keeps_no_other_user_waiting():
    readers = Readers(seconds=5)
    slow = Written(command={"shell": "x", "param": {name: list(range(10)) for name in "abcdefg"}, "inputs": "{a}"})
    slow.files = [listed(str(number)) for number in range(10)]
    first, second = (asyncio.create_task(reading(readers, slow)) for _ in range(2))
    await asyncio.sleep(0)
    assert (await reading(readers, TRIVIAL, "grace")).jobs == 1 and not first.done()
    second.cancel()
    with pytest.raises(TooLargeError, match="limit on reading time is 5 s"):
        await first
    await asyncio.wait([second])
    await readers.close()
    assert children() == []


@pytest.mark.slow
async def test_a_reading_that_takes_too_much_memory_is_ended():
    readers = Readers(memory=200 * MIB)
    with pytest.raises(TooLargeError, match="limit on memory for reading is 200 MiB"):
        await reading(readers, ENDLESS)
    assert (await reading(readers, TRIVIAL)).jobs == 1
    await readers.close()


def test_a_draft_is_submitted_as_it_is(grid):
    rest, table = Rest(grid.url, grid.token), b"word\n" + os.urandom(8).hex().encode()
    file = {"path": "t.csv", "sha256": hashlib.sha256(table).hexdigest(), "size": len(table), "executable": False}
    written = {"text": "steps: {a: {run: [echo, '{word}'], each_row: t.csv}}", "files": [file]}
    assert rest.json("POST", "/drafts", written)["unread"] == file
    inline = rest.json("POST", "/drafts", written | {"contents": {file["sha256"]: base64.b64encode(table).decode()}})
    rest.upload("t.csv", table)
    assert rest.json("POST", "/drafts", written) == inline
    understated = written | {"files": [file | {"size": 3}]}
    assert "more than the 3 bytes" in rest.json("POST", "/drafts", understated)["error"]
    application = rest.json("POST", "/applications", inline["workflow"])
    assert [job["command"] for job in rest.jobs(application["id"])] == [["echo", table.split()[1].decode()]]


def test_refusals(grid):
    rest, huge = Rest(grid.url, grid.token), {"path": "t", "sha256": "1" * 64, "size": GIB}
    assert (
        "32 MiB" in rest.json("POST", "/drafts", {"command": {"shell": "x", "each_row": "t"}, "files": [huge]})["error"]
    )
    assert "no-such" in rest.json("POST", "/drafts", {"command": {"shell": "x", "module": "no-such"}})["error"]
    contents = {digit * 64: base64.b64encode(bytes(17 * MIB)).decode() for digit in "12"}
    assert rest.request("POST", "/drafts", json={"command": {"shell": "x"}, "contents": contents}).status == 413
    for body in ({}, {"command": {}, "text": ""}, {"command": {}, "set": {"a": "b"}}):
        assert rest.request("POST", "/drafts", json=body).status == 400
