"""Submit files against HTCondor's own answers: recorded ones, and those of its library."""

import json
import os
import random
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import msgspec
import pytest

from idlegrid._htcondor.files import DiskFolder
from idlegrid_condor.submit import explain_submit
from idlegrid_model.errors import InvalidError
from tests.support.submit_files import MemoryFolder, arguments_of

CASES = sorted((Path(__file__).parent / "cases/submit").iterdir())

# In a child process, since the library changes the whole process that imports it.
ORACLE = """
import json, sys, htcondor2
texts, queues = json.load(sys.stdin)
print(json.dumps([
    [htcondor2.Submit(text).expand("arguments") for text in texts],
    [list(htcondor2.Submit(text).itemdata() or ()) for text in queues],
]))
"""


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_jobs_are_those_of_htcondor(case, monkeypatch):
    expected = json.loads((case / "expect.json").read_bytes())
    for name, value in json.loads((case / "env.json").read_bytes()).items() if (case / "env.json").exists() else ():
        monkeypatch.setenv(name, value)
    if expected.get("error"):
        with pytest.raises(InvalidError, match=r"^job\.sub:\d+: "):
            explain_submit(DiskFolder(case), "job.sub")
        return
    explanation = explain_submit(DiskFolder(case), "job.sub")
    jobs = [{key: job[key] for key in expected["jobs"][0]} for job in msgspec.to_builtins(list(explanation.jobs))]
    assert (jobs, explanation.count) == (expected["jobs"], len(jobs))


CLEAN = """# Two fits
executable = run.sh
opts = -a \\
  -b
if defined opts
  arguments = "$(opts) 'x é' $(site)"
endif
include : more.inc
queue site from (
  bog
  fen
)
"""


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("cp1252"),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace(" = ", "\t=\t").replace("\n", " \t\n\t").encode(),
        lambda text: " ".join(word.upper() if word.isalpha() and len(word) > 1 else word for word in text.split(" ")),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_jobs(saved):
    def jobs(save):
        folder = MemoryFolder({"job.sub": save(CLEAN), "more.inc": save("request_memory = 1 GB\n")})
        return list(explain_submit(folder, "job.sub").jobs)

    assert jobs(saved) == jobs(str)
    assert [(job.arguments, job.memory_mb) for job in jobs(saved)][1] == (["-a", "-b", "x é", "fen"], 1024)


def random_macros(chance):
    words = ["a", "b.c", "d/e/f.tar.gz", "/top/g.h", "x_1", "7"]
    lines = [f"n = {chance.randint(0, 2)}", f"m = $(n) * {chance.randint(1, 99)} - 20", "list = p, q, r", "blank ="]
    lines += [f"path = {chance.choice(words)}"]
    uses = [
        *("$(path)", "$(PATH:z)", "$(none)", "$(none:z)", "$(blank:$(n))", "$(v$(n))", "$(DOLLAR)", "$path", "${n}"),
        *("$INT(m)", "$INT(m,%05d)", "$REAL(m,%.2f)", "$REAL(m)", "$CHOICE(n,list)", "$CHOICE(n,u,v,w)", "$EVAL(m)"),
        *("$SUBSTR(path,1)", "$SUBSTR(path,-3,2)", "$SUBSTR(path,1,-1)", "$BASENAME(path)", "$DIRNAME(path)"),
        *(f"$F{letters}(path)" for letters in ("n", "x", "nx", "p", "d", "db", "pn", "xb", "pnx")),
        "$ENV(NO_SUCH_VARIABLE:z)",
    ]
    lines += [f"v{number} = {chance.choice(words)}" for number in range(3)]
    for name in chance.choices(["s", "t"], k=4):
        condition = chance.choice(["true", "$(n)", "defined s", "! defined blank", "version >= 8.2", "$INT(m)"])
        lines += [
            f"if {condition}",
            f"{name} = $({name}){chance.choice(uses)}_",
            "else",
            f"{name} = e$({name})",
            "endif",
        ]
    return "\n".join([*lines, f"arguments = <$(s)$(t){chance.choice(uses)}>"])


def random_queue(chance):
    def fields():
        return "".join(chance.choice("abc") + chance.choice([",", " ", ", ", "\t", "  "]) for _ in range(3)) + "z"

    items = "\n".join(fields() for _ in range(4))
    return f"queue {chance.choice(['x in', 'x from', 'x, y from', 'x y z from'])} (\n{items}\n)"


@pytest.mark.skipif(find_spec("htcondor2") is None, reason="HTCondor's library is not installed")
def test_macros_and_items_are_those_of_its_library():
    chance = random.Random(8)
    texts, queues = [random_macros(chance) for _ in range(200)], [random_queue(chance) for _ in range(40)]
    done = subprocess.run(
        [sys.executable, "-c", ORACLE],
        input=json.dumps([texts, queues]),
        capture_output=True,
        text=True,
        env=os.environ | {"CONDOR_CONFIG": "ONLY_ENV"},
    )
    assert done.returncode == 0, done.stderr
    expansions, item_lists = json.loads(done.stdout)
    for text, expansion in zip(texts, expansions, strict=True):
        assert arguments_of(text) == [expansion], text
    for queue, items in zip(queues, item_lists, strict=True):
        expected = ["|".join(item.get(name, "") for name in "xyz") for item in items]
        assert arguments_of(f"arguments = \"'$(x:)|$(y:)|$(z:)'\"\n{queue}") == expected, queue
