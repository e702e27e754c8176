"""The pages on workflows: writing, reusing, hosting and planning them, and those of HTCondor and Snakemake."""

import json
import re

import pytest

from tests.support.desks import (
    application_of,
    at_home,
    needs_programs,
    run_as_shown,
    text_of,
    write,
    write_programs,
)

pytestmark = pytest.mark.slow


def test_the_workflows_page(read, module_grid):
    """Its other workflows are run by tests/end_to_end/test_workflows.py."""
    page = read("docs/workflows.md", module_grid.env)
    page.save("name: count", "count.yaml")
    page.save("parameters:", "fit.yaml")
    write(page, {"words.txt": "two words\n" * 2500, "measured/a.csv": ""})
    write_programs(page, fit='echo "$@"')

    assert "total" in page.run("--dry-run").stdout
    page.stand_ins["17"] = application_of(page.run("run count.yaml"))
    page.run("fetch")
    assert text_of(page, "total.txt part02.count").split() == ["5000", "1000"]
    page.run("fit.yaml")
    assert text_of(page, "fit10.txt") == "--method exact --seed 42 data/a.csv\n"
    page.run("schema")
    assert "steps" in text_of(page, "workflow.schema.json")
    assert page.run("graph count.yaml").stdout.startswith("flowchart")
    page.run("graph 17")
    assert text_of(page, "count.dot").startswith("digraph")


def test_the_caching_page(read, module_grid):
    page = read("docs/caching.md", module_grid.env)
    workflow = """
        steps:
          split:
            shell: split -l 1 -d -a 4 --additional-suffix .fa queries.fa part
            inputs: queries.fa
            outputs: "part*.fa"
          search: {needs: split, each_file: "part*.fa", shell: "cp {file} {stem}.tsv", outputs: "{stem}.tsv"}
          merge: {needs: search, shell: cat part*.tsv}
    """
    queries = "".join(f"query {number}\n" for number in range(100))
    write(page, {"blast.yaml": workflow, "queries.fa": queries})
    page.type("idlegrid run blast.yaml --cache")
    write(page, {"queries.fa": queries.replace("query 3\n", "another\n")})
    assert (
        "reused 99 of 102 jobs; ran split: input 'queries.fa' changed; ran search[3]: input 'part0003.fa' changed;"
        " ran merge: input 'part0003.tsv' changed"
    ) in page.run("--cache").stderr


@needs_programs("curl", "jq")
def test_the_hosted_page(read, module_grid):
    """The example's parameters, without its minutes of docking."""
    page = read(
        "docs/hosted.md", module_grid.env | {"IDLEGRID_URL": module_grid.url, "IDLEGRID_TOKEN": module_grid.token}
    )
    workflow = """
        parameters: {receptor: {type: file}, ligands: {type: files}, seed: {type: integer, default: 42}}
        steps:
          dock: {shell: "echo {seed} $(cat {receptor} {ligands}/*) | tee ranking.tsv", outputs: ranking.tsv}
    """
    write(
        page,
        {"workflow.yaml": workflow, "kinase.pdbqt": "kinase\n", "mine/m.sdf": "m\n", "a.sdf": "a\n", "b.sdf": "b\n"},
    )
    assert page.run("hosted add").stdout == "docking@1\n"
    page.run_until("hosted show")
    assert "receptor" in page.run().stdout
    page.run("--hosted docking --set")
    page.run("submit_hosted")
    assert text_of(page, "ranking.tsv seed-7/ranking.tsv") == "42 kinase m\n7 kinase a b\n"

    page.run_until("Idempotency-Key")
    application = json.loads(page.run().stdout)["id"]
    page.type(f"idlegrid wait {application}")
    assert page.type(f"idlegrid logs {application}").stdout == "7 kinase a\n"


def test_the_planning_page(read, module_grid):
    page = read("docs/planning.md", module_grid.env)
    workflow = """
        parameters: {n: 1}
        steps:
          split: {run: [echo, split], estimate: 1s}
          score: {needs: split, array: "1-{n}", run: [echo, score], estimate: 2s}
          merge: {needs: score, shell: "true"}
    """
    write(page, {"search.yaml": workflow})
    assert re.search(r"critical path: split -> score\[\d\] -> merge", page.run("plan search.yaml").stdout)
    assert "<svg" in text_of(page, "plan.svg")

    page.stand_ins["17"] = page.stand_ins["22"] = application_of(page.type("idlegrid run search.yaml"))
    assert "EACH JOB" in page.run("status").stdout
    assert "submitted" in page.run("events").stdout
    page.save('"compute"', "costs.json")
    run_as_shown(page, "--costs")


def test_the_service_levels_page(read, module_grid):
    page = read("docs/service-levels.md", module_grid.env)
    write_programs(page, simulate="sleep 600")
    submitted = page.run("submit")
    page.stand_ins["17"] = application = submitted.stdout.strip()

    def level():
        return module_grid.json("status", application)["service_level"]

    assert level()["budget"] == 40
    assert "submitted" in page.run("events").stdout
    page.run("--budget 60")
    page.run("--reserve")
    assert (level()["budget"], level()["reserve"]) == (60, True)
    page.run("--no-deadline")
    assert level() is None
    module_grid.cli("cancel", application)

    assert "deadline" in page.run("grid.submit", before="from idlegrid import Grid; grid = Grid()").stdout
    application = module_grid.json("status")[0]["id"]
    assert (level()["budget"], level()["deadline"]) == (60, None)
    module_grid.cli("cancel", application)


def test_the_htcondor_page(read, module_grid):
    page = read("docs/htcondor.md", module_grid.env)
    write_programs(page, sample='echo "$@"')
    submit_file = "executable = sample\narguments = $(samples:5)\noutput = job.out\nqueue\n"
    write(page, {"job.sub": submit_file, "flow.dag": 'JOB A job.sub\nVARS A samples="9"\n'})
    for command, printed in (("run job.sub", "5\n"), ("samples=20", "20\n"), ("flow.dag", "9\n")):
        page.run(command)
        assert text_of(page, "job.out") == printed
    page.stand_ins["17"] = application_of(page.run("submit job.sub"))
    page.run("wait")
    assert text_of(page, "job.out") == "5\n"
    assert "job.out" in page.run("explain").stdout
    assert "steps:" in page.run("convert").stdout


def test_the_snakemake_page(read, module_grid, tmp_path):
    page = read("docs/snakemake.md", at_home(module_grid, tmp_path))
    snakefile = 'rule one:\n    output: "word"\n    shell: "echo ${{WORD:-plain}} > {output}"\n'
    write(page, {"Snakefile": snakefile, "environment.yml": "dependencies: [file]\nvariables: {WORD: packaged}"})
    page.run("--executor")
    assert page.type("cat word; rm word").stdout == "plain\n"
    page.run("module add")
    page.run("--idlegrid-module")
    assert text_of(page, "word") == "packaged\n"

    page.type("idlegrid run --name other -- true")
    page.run("application.delete()")
    names = [each["name"] for each in module_grid.json("status")]
    assert "other" in names
    assert "snakemake one" not in names
