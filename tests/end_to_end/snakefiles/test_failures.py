"""Rules that fail or are refused, and runs that are interrupted or very large."""

import signal

import psutil
import pytest

from tests.support.snakemake import Study
from tests.support.waiting import wait_until


@pytest.mark.slow
def test_failures_are_explained_leave_their_logs_and_no_outputs_and_are_retried(study):
    study.write(
        """
        rule all:
            input: "broken.txt", "lazy.txt", "raises.txt", "flaky.txt", "greedy.txt", "drained.txt"

        rule broken:
            output: "broken.txt"
            log: "logs/one.log", "logs/two.log"
            shell: "echo half > {output}; printf 'a\\\\0b' > {log[0]}; echo said; echo 'out of cheese' >&2; exit 7"

        rule lazy:
            output: "lazy.txt"
            log: "logs/lazy.log"
            shell: "echo tried > {log}"

        rule raises:
            output: "raises.txt"
            run:
                raise ValueError("no such " + "planet")

        rule flaky:
            output: "flaky.txt"
            resources: tries=lambda wildcards, attempt: attempt
            shell: "[ {resources.tries} = 2 ]; echo {resources.tries} > {output}"

        rule greedy:
            output: "greedy.txt"
            resources: mem_mb=50
            shell: "python3 -c 'import time; x = b\\"x\\" * 300_000_000; time.sleep(60)'"

        rule dry:
            output: pipe("dry.pipe")
            shell: "echo 'no water' >&2; false"

        rule drained:
            input: "dry.pipe"
            output: "drained.txt"
            shell: "cat {input} > {output}"
        """
    )
    said = study.run("--keep-going", "--retries", "1", status=1)
    assert [path.name for path in study.folder.glob("*.txt")] == ["flaky.txt"]
    assert study.read("flaky.txt") == "2\n"
    assert [study.read(f"logs/{name}.log") for name in ("one", "two", "lazy")] == ["a\0b", "", "tried\n"]
    broken = [job for rule, job in study.jobs() if rule == "broken"]
    assert [(job["state"], job["exit_code"]) for job in broken] == [("failed", 7)] * 2
    for text in (
        f"Job {broken[0]['id']} failed on bare: exit-code",
        "    out of cheese",
        "\nsaid\n",
        "the rule did not make its output ./lazy.txt",
        "ValueError: no such planet",
        "out-of-memory",
        "    no water",
    ):
        assert text in said


NOTEBOOK = '{"cells": [], "metadata": {"language_info": {"name": "python"}}, "nbformat": 4, "nbformat_minor": 5}'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "options", "cause"),
    [
        ('notebook: "a.py.ipynb"', (), "rule late cannot run on idlegrid: `notebook:` is not supported"),
        ("run:\n        print(rules.early.output)", (), "rule late cannot run on idlegrid: it uses `rules`"),
        ('resources: idlegrid_modul="x"\n    shell: "true"', (), "did you mean 'idlegrid_module'?\n"),
        ('resources: idlegrid_module="absent"\n    shell: "true"', (), "there is no module 'absent'"),
        ('resources: idlegrid_requirements="Memory >"\n    shell: "true"', (), "requirements"),
        ('shell: "true"', ("--immediate-submit", "--notemp"), "does not support --immediate-submit"),
        ('shell: "true"', ("--envvars", "IDLEGRID_TOKEN"), "your token for the grid is in"),
    ],
)
def test_what_cannot_work_is_refused_before_any_job_runs(grid, tmp_path, body, options, cause):
    study = Study(grid, tmp_path / "study")
    study.env |= {"IDLEGRID_URL": grid.url, "IDLEGRID_TOKEN": grid.token}
    early = 'rule early:\n    output: "a"\n    shell: "touch a"\n'
    study.write(f'rule late:\n    input: "a"\n    output: "b"\n    {body}\n{early}', **{"a.py.ipynb": NOTEBOOK})
    said = study.run(*options, status=1)
    assert cause in said
    assert ("`localrule: True`" in said) == body.startswith(("notebook", "run"))
    assert "Traceback" not in said
    assert study.applications() == []


SLEEPERS = """
    rule all:
        input: expand("out/{n}.txt", n=range(config["jobs"]))

    rule sleeper:
        output: "out/{n}.txt"
        shell: "echo {wildcards.n} > {output}; sleep {config[seconds]}"
    """


def running(study):
    return [each for each in study.all_applications() if each["counts"].get("running")]


@pytest.mark.slow
def test_ctrl_c_cancels_the_jobs_on_the_grid(study):
    study.write(SLEEPERS)
    process = study.start("--config", "jobs=6", "seconds=300")
    wait_until(lambda: running(study), timeout=90)
    process.send_signal(signal.SIGINT)
    study.finish(process, status=1)
    assert [job["state"] for _, job in study.jobs()] == ["cancelled"] * 6
    assert not list(study.folder.glob("out/*"))


@pytest.mark.slow
def test_it_rides_out_a_killed_api(study):
    study.write(SLEEPERS)
    process = study.start("--jobs", "4", "--config", "jobs=12", "seconds=1")
    wait_until(lambda: running(study), timeout=90)
    psutil.Process(study.grid.pid("api")).kill()
    study.finish(process)
    assert [study.read(f"out/{n}.txt") for n in range(12)] == [f"{n}\n" for n in range(12)]
    assert len(study.jobs()) == 12


@pytest.mark.slow
def test_a_thousand_jobs_are_a_few_applications(study):
    study.write(SLEEPERS)
    study.run("--quiet", "--config", "jobs=1000", "seconds=0")
    assert [study.read(f"out/{n}.txt") for n in range(1000)] == [f"{n}\n" for n in range(1000)]
    assert len(study.applications()) <= 50
