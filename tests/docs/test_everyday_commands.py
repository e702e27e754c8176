"""The researchers' tasks, and the references for the command line, Python and ClassAds."""

import ast
import csv
import inspect
import re
import shutil

import click
import pytest

import idlegrid
from idlegrid.cli import _root
from tests.support.desks import (
    application_of,
    at_home,
    needs_fuse,
    run_as_shown,
    text_of,
    write,
    write_programs,
)
from tests.support.manual import ROOT

SUBMIT_FILE = "executable = simulate\narguments = condor\noutput = condor.out\nqueue\n"
SNAKEFILE = 'rule one:\n    output: "snake.txt"\n    shell: "echo snake > {output}"\n'


def test_the_command_lines_reference_names_every_command_and_each_option_of_run():
    page, context = (ROOT / "docs/cli.md").read_text(), click.Context(_root)
    table = page.partition("\n## Commands\n")[2].partition("\n## ")[0]
    assert set(_root.list_commands(context)) <= set(re.findall(r"`([a-z-]+)", table))
    options = [each for each in _root.get_command(context, "run").params if isinstance(each, click.Option)]
    assert {name for each in options for name in each.opts} <= set(re.findall(r"`(-[a-z-]+)", page))


@pytest.mark.parametrize("kind", ["Grid", "Application", "Job", "Admin"])
def test_the_python_reference_names_every_public_member(kind):
    named = set(re.findall(r"`(?:Grid\.)?(\w+)[`(]", (ROOT / "docs/python.md").read_text()))
    assert {name for name, _ in inspect.getmembers(getattr(idlegrid, kind)) if name[0] != "_"} <= named


@pytest.mark.slow
@needs_fuse
def test_each_task_of_a_researcher(read, module_grid, tmp_path):
    tokens = {name: module_grid.json("user", "add", name)["token"] for name in ("ada", "grace")}
    module_grid.start_worker("shared", "--cpus", "2")
    page = read("docs/researchers.md", at_home(module_grid, tmp_path) | {"IDLEGRID_HOME": str(tmp_path / "ada")})
    page.stand_ins["URL"] = module_grid.url
    write_programs(page, fit='wc -l < "$1" > "$2"', simulate='echo "$@"', download="echo got", solve="echo $PMI_RANK")
    write(
        page, {"data.csv": "1\n2\n", "patients.csv": "1\n", "samples/a.csv": "1\n2\n3\n", "archive/2024.csv": "a\nb\n"}
    )
    write(page, {"runs.csv": "rate,size\n0.3,7\n", "job.sub": SUBMIT_FILE, "Snakefile": SNAKEFILE})
    write(page, {"study.yaml": "steps: {one: {run: [echo, studied]}}"})
    write(page, {"environment.yml": "dependencies: [python=3.12]", "analyse.py": "import sys; print(sys.version[:4])"})

    page.run("login", input=tokens["ada"])
    page.run("fit.txt")
    page.stand_ins["17"] = application_of(page.run("later.txt"))
    page.run("wait")
    page.run("--each-file")
    assert text_of(page, "fit.txt later.txt fits/a.txt").split() == ["2", "2", "3"]
    assert page.run("--array").stdout.split() == [str(number) for number in range(1, 101)]
    assert page.run("--param").stdout == "0.1 10\n0.1 20\n0.5 10\n0.5 20\n"
    assert page.run("--each-row").stdout == "0.3 7\n"
    assert page.run("--cache").stdout == "studied\n"
    page.run("job.sub")
    page.run("snakemake")
    assert text_of(page, "condor.out snake.txt") == "condor\nsnake\n"
    assert page.run("executor()").stdout == "332833500\n"

    assert page.run("--cpus").stdout == "large\n"
    page.run("module add")
    assert page.run("--module").stdout == "3.12\n"
    assert page.run("--network").stdout == "got\n"
    assert page.run("--mount").stdout == "a\n"
    assert page.run("--checkpoint").stdout == "long\n"
    assert sorted(page.run("--mpi").stdout.split()) == ["0", "1"]
    page.run("--encrypt")
    assert text_of(page, "private.txt").strip() == "1"

    write_programs(page, fit="echo fitting; echo diverged >&2; exit 1")
    page.stand_ins["17"] = application = application_of(page.type("idlegrid submit --array 0-3 -- ./fit"))
    assert "4 failed" in page.run("--watch", status=1).stdout
    assert page.run("logs -f").stdout == "fitting\n"
    page.run("why")
    assert "stderr: diverged" in page.run("failures").stdout
    assert page.run("--stderr").stdout == "diverged\n"
    write_programs(page, fit="sleep 600")
    for command in ("retry", "hold", "release", "cancel"):
        assert "4 jobs" in page.run(command).stdout
    page.type(f"idlegrid wait {application_of(page.run('--deadline'))}")

    page.run("--csv")
    assert len(text_of(page, "jobs.csv").splitlines()) == 5
    page.run_until("usage")
    shared = page.type(f"IDLEGRID_TOKEN={tokens['grace']} idlegrid shared").stdout
    assert application in shared
    assert "ada/study" in shared
    page.run_rest()
    page.type(f"idlegrid status {application}", status=2)


SEARCH = """
    steps:
      search:
        param: {rate: [0.05, 0.1, 0.2, 0.5]}
        inputs: [fit.py]
        run: [python3, fit.py, "{rate}"]
"""


@pytest.mark.slow
def test_the_command_lines_reference(read, module_grid, tmp_path):
    page = read("docs/cli.md", at_home(module_grid, tmp_path))
    write_programs(page, segment='cat model.bin "$1" > "$2"', **{"build/linux/align": "echo align 2.1"})
    write(page, {"scans/a.tif": "scan\n", "model.bin": "model\n", "workflow.yaml": SEARCH})
    write(
        page, {"fit.py": "import sys; sys.exit('diverged' if sys.argv[1] == '0.5' else 0)", "windows/align.exe": "MZ"}
    )
    shutil.make_archive(page.folder / "align-windows", "zip", page.folder / "windows")

    assert page.run("hello").stdout == "hello\n"
    page.run("segment")
    assert text_of(page, "masks/a.png") == "model\nscan\n"
    page.stand_ins["17"] = application = application_of(page.run("submit workflow.yaml"))
    page.run_until("module add")
    page.type("ls main/1/out.txt main/2/out.txt out1.txt out2.txt")
    page.run_until("--module align")
    assert page.run().stdout == "align 2.1\n"
    assert "windows-x86_64" in page.run("module list").stdout
    page.run("module remove")

    assert "3 succeeded, 1 failed" in page.run("status 17", status=1).stdout
    assert any(application in line for line in page.start("status --watch").stdout)
    assert "local-1" in page.run("timeline").stdout
    page.run_until("why")
    waiting = page.type("""idlegrid submit --memory 9000G --requirements 'OpSys == "LINUX" && Memroy > 1' -- true""")
    page.stand_ins["22"] = application_of(waiting)
    assert "no worker has an attribute Memroy; did you mean Memory?" in page.run("why").stdout

    assert "stderr: diverged" in page.run("failures").stdout
    assert page.run("logs").stdout == "diverged\n"
    assert "failed" in page.run("events").stdout
    page.run("workers --constraint")
    assert re.findall(r"^\d+_\d+", page.run("jobs 17 --constraint").stdout, re.MULTILINE) == [f"{application}_3"]
    page.run("jobs.csv")
    page.run("search.csv")
    rows = csv.DictReader(text_of(page, "search.csv").lstrip("\ufeff").splitlines(), delimiter=";")
    assert [row["params.rate"] for row in rows] == ["0.05", "0.1", "0.2"]
    write(page, {"fit.py": ""})
    page.run("retry")
    page.type(f"idlegrid wait {application}")

    page.run_rest()
    assert "idlegrid" in page.type(". ~/.bashrc; complete -p idlegrid").stdout


@pytest.mark.slow
def test_the_python_reference(read, module_grid):
    page = read("docs/python.md", module_grid.env)
    write_programs(page, fit='echo "$1"')
    assert ast.literal_eval(page.run("range(1000)").stdout) == [b"%d\n" % number for number in range(1000)]

    connect = "from idlegrid import Grid; grid = Grid()"
    assert page.run("sweep =", before=connect).stdout.count("succeeded") == 2
    assert text_of(page, "results/0.1.txt results/0.5.txt") == "0.1\n0.5\n"
    failed = f"{connect}; app = grid.submit(shell='echo bad {{index}} >&2; false', array='1-3').wait()"
    assert page.run("failures()", before=failed).stdout.startswith("3 ")


@pytest.mark.slow
def test_the_executors_page(read, module_grid):
    page = read("docs/executor.md", module_grid.env)
    assert page.run("10_000").stdout == "333283335000\n1024\n"
    assert page.run("dask").stdout == "1024\n(6,)\n"

    write(page, {"requirements.txt": "six\n"})
    prefix = page.run("add_module", before="from idlegrid import Grid; grid = Grid()").stdout
    assert prefix.startswith(str(module_grid.home))


@pytest.mark.slow
def test_the_classads_page(read, module_grid):
    page = read("docs/classads.md", module_grid.env)
    run_as_shown(page, "RequestMemory")
    run_as_shown(page, "OpSys", status=2)
