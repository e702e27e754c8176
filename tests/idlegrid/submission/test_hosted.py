import hashlib
import io
import tarfile
from pathlib import Path

import msgspec
import pytest
import urllib3

from idlegrid import ConflictError, ForbiddenError, Grid, InvalidError, NotFoundError
from idlegrid._submission import prepare_workflow
from idlegrid._submission.hosted import prepare_hosted
from idlegrid._submission.local_files import LocalDisk
from idlegrid_model.blueprints import bind
from idlegrid_model.checks import check_workflow
from idlegrid_model.hosted import NewHosted, check_hosted
from idlegrid_workflows.origins import Origin
from idlegrid_workflows.parameters import ArgumentFiles, blaming
from tests.support.grid import new_name
from tests.support.rest import Rest

EVERYTHING = """
parameters:
  n: {type: integer, default: 2, max: 3}
  site: {type: string}
  size: 1G
  data: {type: files}
  table: {type: file, default: own.txt}
steps:
  a: {shell: "echo {site} {index}", array: "1-{n}", memory: "{size}", max_failures: "{n}", outputs: "{site}.{index}"}
  b: {each_job: a, run: [cat, "{site}.{index}", "{table}"], requirements: "Site == {site}", inputs: own.txt}
  c: {shell: "cat {file}", each_file: "{data}/*.txt", when: "a.score > {n}", needs: a}
  d: {workflow: inner.yaml, set: {all: "{data}", count: "1{n}"}, until: "best > {n}", max_iterations: "{n}"}
  e: {shell: "echo {t}", param: {t: "{site},{n}"}, stdin: "{table}"}
  f: {workflow: {steps: {g: {shell: "ls {data}", cpus: "{n}"}}}}
"""
INNER = """
parameters: {all: {type: files}, count: {min: 11}, fixed: own}
steps:
  x: {shell: "wc {file} {count}", each_file: "{all}", max_running: "{count}", inputs: "{fixed}.txt"}
"""


def bound_later(new, **values):
    """As the grid would, from the JSON that it was sent."""
    new = msgspec.json.decode(msgspec.json.encode(new), type=NewHosted)
    typed, here = {name: [value] for name, value in values.items()}, Path()
    files = ArgumentFiles(LocalDisk())
    arguments = files.arguments(new.blueprint.form.parameters, typed, here, blaming(Origin(), ()))
    check_workflow(workflow := bind(new.blueprint, arguments))
    return workflow


@pytest.mark.parametrize("values", [{"site": "x"}, {"site": 'a "b"', "n": "03", "size": "2 GiB", "table": "in/2.txt"}])
def test_binding_later_gives_what_running_the_file_would(write, values):
    for name, text in {
        "w.yaml": EVERYTHING,
        "inner.yaml": INNER,
        "own.txt": "0",
        "in/1.txt": "1",
        "in/2.txt": "2",
    }.items():
        write(name, text)
    new, contents = prepare_hosted("all", "w.yaml")
    assert [content.path.name for content in contents.values()] == ["own.txt"]
    later = bound_later(new, data="in", **values)
    assert later.steps == prepare_workflow("w.yaml", {"set": {"data": "in", **values}}).workflow.steps


def test_a_sweep_that_the_arguments_decide_finds_the_developers_files(write):
    write("ref/1.idx"), write("ref/2.idx", "2"), write("2.txt"), write("3.txt")
    step = {"shell": "x", "each_file": "{data}", "inputs": "ref/{stem}.idx"}
    new, _ = prepare_hosted("refs", {"parameters": {"data": {"type": "files"}}, "steps": {"a": step}})
    assert "ref/2.idx" in bound_later(new, data="2.txt").steps["a"].job_inputs["ref/{stem}.idx"]
    with pytest.raises(InvalidError, match=r"the input 'ref/3\.idx' of job 0 is missing"):
        bound_later(new, data="3.txt")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inputs: '{word}'", "w.yaml:5: step 'a': inputs: '{word}' is read from this machine now"),
        ("stdin: '{word}.txt'", "w.yaml:5: step 'a': stdin: .* read from this machine now"),
        ("each_line: '{data}'", "w.yaml:5: step 'a': each_line: .* split the file in a step"),
        ("cpus: '{word}'", "w.yaml:5: step 'a': cpus: 'w' is not a whole number"),
        ("when: '{word} =='", "w.yaml:5: step 'a': when: "),
        ("after: 17", "w.yaml:5: step 'a': after does not go with hosting"),
        ("env: {LONG: %s}" % ("x" * 2**20), "w.yaml:2: .* the limit on a hosted application is 1 MiB"),
    ],
    ids=lambda value: value[:12],
)
def test_what_cannot_be_hosted_is_refused_when_it_is_added(write, line, message):
    write("w.txt")
    write("w.yaml", f"parameters: {{word: w, data: {{type: file}}}}\nsteps:\n  a:\n    shell: x\n    {line}\n")
    with pytest.raises(InvalidError, match=message):
        prepare_hosted("bad", "w.yaml")


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"steps": {"b": {}}}, "the form names 'b', which is not a step"),
        ({"steps": {"a": {"keys": {"shell": "y"}}}}, "step 'a': shell: this key cannot have parameters"),
        ({"steps": {"a": {"keys": {"cpus": [[[1]]]}}}}, "step 'a': cpus: expected text"),
        ({"steps": {"a": {"keys": {"array": None}}}}, "step 'a': array: expected text"),
        ({"steps": {"a": {"inputs": ["{gone}"]}}}, "does not start with a parameter for files"),
        ({"parameters": {"p": {"type": "file", "default": "text"}}}, "parameter 'p': it takes a file, not a text"),
    ],
)
def test_a_form_that_was_written_by_hand_is_checked(form, message):
    body = {"name": "x", "blueprint": {"workflow": {"steps": {"a": {"shell": "x"}}}, "form": form}}
    with pytest.raises(InvalidError, match=message):
        check_hosted(msgspec.convert(body, NewHosted))


def archive(**files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


SHOUT = """
description: Shouts each text.
parameters:
  texts: {type: files, description: What to shout}
  mark: {choices: ["!", "?"], default: "!"}
  extras: {type: file, default: []}
steps:
  shout:
    module: MODULE
    each_file: "{texts}"
    shell: echo $(loud < {file}){mark} > {stem}.out
    outputs: "{stem}.out"
  join:
    needs: shout
    shell: cat title motto ./*.out > all.txt
    inputs: title
    unpack: [own.tar, "{extras}"]
    outputs: all.txt
"""


@pytest.fixture
def grid(module_grid):
    return module_grid


@pytest.fixture
def people(grid):
    """A developer and a user."""
    tokens = [
        Rest(grid.url, grid.token).json("POST", "/tokens", {"role": "user", "user": new_name(stem)}) for stem in "du"
    ]
    with Grid(grid.url, tokens[0]["token"]) as developer, Grid(grid.url, tokens[1]["token"]) as user:
        yield developer, user


def bare(reference):
    return reference.partition("/")[2]


@pytest.fixture
def shout(people, write):
    """Its module has been removed since, and no other test has its files."""
    developer, name = people[0], new_name("shout")
    developer.add_module(name, write("loud", f"#!/bin/sh\n# {name}\ntr a-z A-Z\n", 0o755))
    write("app/title", f"{name}\n"), write("app/own.tar", archive(motto="louder\n"))
    assert developer.add_hosted(name, write("app/w.yaml", SHOUT.replace("MODULE", name))).reference == f"{name}@1"
    assert developer.add_hosted(name, "app/w.yaml").version == "1"
    developer.remove_module(name)
    developer.share(hosted=name, everyone=True)
    return f"{developer.info().user}/{name}"


def test_another_user_runs_it_with_only_their_own_files(grid, people, shout, write, here):
    (developer, user), _ = people, grid.start_worker(new_name("open"))
    write("mine/title", "one"), write("mine/-n", "two"), write("extras.tar", archive(motto="x", title="y"))
    assert user.hosted_application(shout).parameters["texts"].description == "What to shout"
    with pytest.raises(InvalidError, match="belongs to whoever adds it"):
        user.add_hosted(shout, {"steps": {"a": {"shell": "x"}}})
    with pytest.raises(ForbiddenError):
        user.remove_hosted(shout)
    with pytest.raises(ConflictError, match="never changes"):
        developer.add_hosted(f"{bare(shout)}@1", {"steps": {"a": {"shell": "x"}}})

    application = user.submit_hosted(shout, set={"texts": "mine/*", "mark": "?", "extras": "extras.tar"})
    assert [each.full_reference for each in developer.remove_hosted(shout)] == [f"{shout}@1"]
    application.wait(timeout=90)
    assert application.state == "succeeded", [job.message for job in application.jobs()]
    application.fetch(here / "out")
    assert sorted((here / "out/all.txt").read_text().split()) == sorted([bare(shout), "louder", "ONE?", "TWO?"])
    assert ([each.name for each in user.applications()], list(developer.applications())) == ([f"{bare(shout)}@1"], [])
    with pytest.raises(NotFoundError, match="no hosted application"):
        user.submit_hosted(shout)


def test_curl_is_enough(grid, people, shout):
    developer, user = people
    rest, route = Rest(grid.url, user._connection.token), f"/hosted/{shout.replace('/', '%2F')}/applications"
    [listed] = [each for each in rest.json("GET", "/hosted") if each["name"] == bare(shout)]
    assert (listed["parameters"]["mark"]["choices"], "blueprint" in listed) == (["!", "?"], False)
    text = rest.upload("a.txt", shout.encode())
    for arguments, message in [
        ({}, "parameter 'texts': it has no default, so it must be set (What to shout)"),
        ({"texts": [text], "mrak": "!"}, "did you mean 'mark'"),
        ({"texts": [text], "mark": 1}, "'1' is not one of the choices"),
        ({"texts": "a.txt"}, "it takes files, not a text"),
        ({"texts": [text], "mark": text}, "it takes a value, not a file"),
        ({"texts": [text | {"path": "../title"}]}, "leads out of the job's folder"),
        ({"texts": [text, text | {"sha256": "1" * 64}]}, "two different files have the path 'texts/a.txt'"),
        ({"texts": [text | {"sha256": "1" * 64}]}, "'texts/a.txt' is not in the warehouse"),
    ]:
        refused = rest.request("POST", route, json={"set": arguments})
        assert (refused.status, message in refused.json()["detail"]) == (400, True), refused.data

    blueprint = {"workflow": {"steps": {"a": {"shell": "x", "inputs": [text | {"sha256": "1" * 64}]}}}}
    refused = rest.request("POST", "/hosted", json={"name": new_name("absent"), "blueprint": blueprint})
    assert (refused.status, "'a.txt' is not in the warehouse" in refused.json()["detail"]) == (400, True)

    body, key = {"set": {"texts": text}, "priority": 3}, {"Idempotency-Key": "once"}
    first = rest.json("POST", route, body, headers=key)
    developer.add_hosted(bare(shout), {"parameters": {"texts": {"type": "files"}}, "steps": {"a": {"shell": "x"}}})
    assert rest.json("POST", route, body, headers=key)["id"] == first["id"]
    assert rest.request("POST", route, json=body | {"priority": 4}, headers=key).status == 409
    rest.json("DELETE", f"/applications/{first['id']}")
    # Running it does not make the developer's files the caller's.
    title = hashlib.sha256(f"{bare(shout)}\n".encode()).hexdigest()
    assert (
        urllib3.request("GET", rest.json("POST", "/files/downloads", {"hashes": [title]})["urls"][title]).status == 404
    )


def test_the_command_line_lists_shows_and_checks(grid, shout, cli, write, monkeypatch):
    monkeypatch.setenv("IDLEGRID_URL", grid.url), monkeypatch.setenv("IDLEGRID_TOKEN", grid.token)
    write("a.txt")
    assert "Shouts each text." in next(line for line in cli("hosted", "list")[1].splitlines() if bare(shout) in line)
    shown = [" ".join(line.split()) for line in cli("hosted", "show", shout)[1].splitlines()]
    assert {f"modules: {bare(shout)}@1", "texts files (required) What to shout", "mark ! | ? ! -"} <= set(shown)
    assert "echo $(loud < texts/a.txt)" in cli("run", "--hosted", shout, "--set=texts=a.txt", "--dry-run")[1]
    for args, message in [
        ([shout], "--set texts: it has no default"),
        ([shout, "--cpus", "2"], "--cpus is not for a hosted application"),
        ([shout, "--set", "texts=a.txt", "b.txt"], "globs in quotes"),
        ([shout[:-1]], f"did you mean '{shout}'"),
        ([f"{shout}@2"], "has no version 2, only 1"),
    ]:
        status, _, err = cli("submit", "--hosted", *args)
        assert (status, message in err) == (2, True), err
    assert cli("hosted", "remove", shout)[1] == f"removed {bare(shout)}@1\n"
