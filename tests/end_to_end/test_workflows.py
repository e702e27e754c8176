"""The workflow language on a real grid: the examples of docs/workflows.md, steering a loop, and the genetic search."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from idlegrid import Grid
from idlegrid_model.limits import MIB
from tests.support.rest import Rest
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]


@pytest.fixture
def client(grid):
    with Grid(grid.url, grid.token) as client:
        yield client


@pytest.fixture
def run(client, tmp_path):
    """Runs YAML to its end, beside these files."""

    def run(text, **files):
        for name, content in {"workflow.yaml": text, **files}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(content)
            (tmp_path / name).chmod(0o755)
        return client.submit_workflow(tmp_path / "workflow.yaml").wait(timeout=120)

    return run


@pytest.fixture
def outputs(tmp_path_factory):
    def outputs(application, step=None):
        return {path.name: path.read_text() for path in application.fetch(tmp_path_factory.mktemp("out"), step=step)}

    return outputs


def example(heading):
    """The first YAML after this heading of the manual."""
    manual = (ROOT / "docs" / "workflows.md").read_text()
    return re.search(rf"# {heading}\n.*?```yaml\n(.*?)```", manual, re.DOTALL)[1]


def states(application):
    return {job.name: job.state for job in application.jobs()}


def test_the_manuals_first_example_counts_words(run, outputs):
    application = run(example("Workflow files"), **{"words.txt": "two words\n" * 2500})
    assert outputs(application) == {"total.txt": "5000\n"}


def test_the_manuals_items_go_through_both_steps(run, outputs):
    files = {"align": '#!/bin/sh\ncat "$1"\n', "reads/a.fq": "2\n1\n", "reads/b.fq": "4\n3\n"}
    assert outputs(run(example("Item by item"), **files)) == {"a.sorted": "1\n2\n", "b.sorted": "3\n4\n"}


def test_the_manuals_branch_takes_one_way(run):
    application = run(example("Branches"))
    assert (application.state, b"".join(application.logs())) == ("succeeded", b"fine\n")
    (skipped,) = application.jobs("skipped")
    assert (skipped.name, skipped.reason) == ("coarse", "condition-false")


def test_the_manuals_loop_gives_its_latest_files_or_those_of_one_iteration(run, outputs):
    application = run(example("Loops"), **{"n.txt": "20\n"})
    assert list(states(application)) == ["halve.1", "halve.2", "halve.3"]
    assert (outputs(application), outputs(application, "halve.1")) == ({"n.txt": "2\n"}, {"n.txt": "10\n"})


def test_the_manuals_sub_workflow_is_repeated_with_its_inputs(run, outputs):
    generation = """
    steps:
      score: {array: 1-2, shell: "echo {iteration} > {index}.score", outputs: "{index}.score"}
      select:
        needs: score
        shell: cat *.score >> population.json; echo '{"best":' $(({iteration} - 1)) '}' > result.json
        outputs: population.json
    """
    application = run(example("Sub-workflows"), **{"generation.yaml": generation, "population.json": "0\n"})
    assert outputs(application) == {"population.json": "0\n1\n1\n2\n2\n"}
    assert outputs(application, "evolve.1.score") == {"1.score": "1\n", "2.score": "1\n"}


def test_the_manuals_final_step_runs_after_a_failure_and_again_after_a_retry(run, outputs):
    application = run("steps:\n  search: {shell: test $IDLEGRID_ATTEMPT = 2}\n" + example("A final step"))
    assert (application.state, outputs(application)) == ("failed", {"report.txt": "failed\n"})
    application.retry()
    assert (application.wait(timeout=120).state, outputs(application)) == ("succeeded", {"report.txt": "succeeded\n"})


def test_a_loop_may_change_a_large_file_in_place_and_leave_another_as_it_is(run, outputs):
    loop = """
    steps:
      grow:
        shell: |
          stat --format=%h state/big  # A second link would be the worker's cache.
          echo {iteration} >> state/big
          if [ {iteration} = 1 ]; then echo first > best.txt; fi
        inputs: state
        outputs: [state, best.txt]
        until: iteration == 3
    """
    application = run(loop, **{"state/big": "x" * 2 * MIB})
    assert b"".join(application.logs()) == b"1\n" * 3
    assert outputs(application) == {"big": "x" * 2 * MIB + "1\n2\n3\n", "best.txt": "first\n"}


@pytest.mark.slow
def test_a_loop_is_paused_cancelled_and_resumed_while_its_output_is_followed(grid, tmp_path):
    rest, gate = Rest(grid.url, grid.token), tmp_path / "gate"
    script = f"until [ -e {gate} ]; do sleep 0.02; done; echo {{iteration}}"
    steps = {
        "loop": {"shell": script, "until": "iteration == 3", "max_iterations": 2},
        "last": {"run": ["echo", "{outcome}"], "always": True},
    }
    app = rest.json("POST", "/applications", {"steps": steps})["id"]
    assert [job["id"] for job in rest.jobs(app)] == [f"{app}_1", f"{app}:loop.2", f"{app}_0"]
    grid.cli("hold", f"{app}:loop.2")
    gate.touch()
    paused = grid.cli("attach", app, check=False)
    assert (paused.returncode, paused.stdout) == (1, "1\n") and f"{app}:loop.2 loop held" in paused.stderr

    assert "its final steps still run" in grid.cli("cancel", app).stderr
    assert grid.cli("logs", "-f", app).stdout == "1\ncancelled\n"
    grid.cli("retry", app)
    rest.wait(app)
    assert rest.json("GET", f"/jobs/{app}:loop.3")["reason"] == "max-iterations"
    grid.cli("retry", app)
    assert grid.cli("attach", app).stdout == "1\n2\n3\nsucceeded\n"


@pytest.mark.slow
def test_the_genetic_search_equals_a_serial_run_although_the_coordinator_is_killed(make_grid, tmp_path):
    grid, folder = make_grid(), shutil.copytree(ROOT / "examples" / "genetic", tmp_path / "genetic")
    program, starts, gate = folder / "tour.py", tmp_path / "starts", tmp_path / "gate"
    program.write_text(program.read_text().replace("CITIES = 150", "CITIES = 50"))
    serial = subprocess.run(["./serial.sh"], cwd=folder, check=True, capture_output=True, text=True).stdout
    # Each job notes that it ran, and one in the second generation waits until the coordinator is dead.
    preamble = f"""import os, sys, time
with open({str(starts)!r}, "a") as starts:
    print(os.environ["IDLEGRID_JOB"], file=starts)
while os.path.exists("best.txt") and "brood3.json" in sys.argv and not os.path.exists({str(gate)!r}):
    time.sleep(0.02)
"""
    program.write_text(preamble + program.read_text())
    rest, app = Rest(grid.url, grid.token), grid.json("submit", "workflow.yaml", cwd=folder)["id"]

    def generation_two():
        return [job["state"] for job in rest.jobs(app) if job["step"] == "evolve.2.improve"]

    wait_until(lambda: generation_two() == ["succeeded"] * 3 + ["running"], timeout=120)
    os.kill(grid.pid("coordinator"), signal.SIGKILL)
    gate.touch()

    assert grid.cli("attach", app, cwd=folder).stdout == serial
    assert (folder / "best.txt").read_text() == (folder / "serial.txt").read_text()
    jobs = grid.json("jobs", app)
    assert len(jobs) == 1 + 6 * len(serial.splitlines()) > 24
    assert sorted(starts.read_text().split()) == sorted(job["id"] for job in jobs)
