"""`cache` on a real grid."""

import os

from idlegrid import Grid
from tests.support.grid import new_name
from tests.support.waiting import wait_until

WORKFLOW = """
steps:
  split:
    shell: split -l 1 -d words.txt part; echo split >> {ledger}
    inputs: [words.txt]
    outputs: ["part*"]
  count:
    needs: [split]
    each_file: "part*"
    shell: wc -w < {file} > {stem}.count; echo {stem} | tee -a {ledger}
    outputs: ["{stem}.count"]
  total:
    needs: [count]
    shell: awk '{n += $1} END {print n}' *.count > total.txt; seq 5000; echo total >> {ledger}
    outputs: [total.txt]
"""
EVERY_JOB = ["part00", "part01", "part02", "split", "total"]


def test_a_workflow_that_is_submitted_again_runs_only_what_changed(grid, tmp_path, tmp_path_factory):
    ledger, words = tmp_path_factory.mktemp("outside") / "ledger", tmp_path / "words.txt"
    (tmp_path / "count.yaml").write_text(WORKFLOW.replace("{ledger}", str(ledger)))

    def run(option="--cache"):
        ledger.write_text("")
        (tmp_path / "total.txt").unlink(missing_ok=True)
        done = grid.cli("run", "count.yaml", option, "--name", tmp_path.name, cwd=tmp_path)
        assert done.stdout.split() == [*EVERY_JOB[:3], *map(str, range(1, 5001))]
        assert int((tmp_path / "total.txt").read_text()) == len(words.read_text().split())
        first, summary, _ = (line.removeprefix("idlegrid: ") for line in done.stderr.splitlines())
        return first.split()[-1], summary, sorted(ledger.read_text().split())

    words.write_text("a\nb c\nd e f\n")
    first, *news = run()
    assert news == ["reused 0 of 5 jobs; ran split and 4 more: it has no earlier result", EVERY_JOB]

    os.utime(words, (1, 1))
    second, *news = run()
    assert news == ["reused 5 of 5 jobs", []]
    assert f"reused the result of job {first}_4" in grid.cli("jobs", second).stdout
    assert "5 succeeded; 5 reused" in grid.cli("status", second).stdout

    grid.cli("delete", first, "--yes")
    words.write_text("a\nB C\nd e f\n")
    _, *news = run()
    assert news == [
        "reused 3 of 5 jobs; ran split: input 'words.txt' changed; ran count[1]: input 'part01' changed",
        ["part01", "split"],
    ]
    assert run("--no-cache")[2] == EVERY_JOB


def test_a_result_is_one_users_and_goes_with_the_last_job_that_has_it(grid):
    command = ["echo", new_name("secret")]
    with Grid(grid.url, grid.token) as client:

        def job():
            return next(client.submit(command, cache=True).wait(60).jobs())

        first, second = job(), job()
        assert (second.reused_from, second.stdout()) == (first.id, first.stdout())
        token = grid.json("token", "create", "--role", "user", "--user", new_name("other"))["token"]
        with Grid(grid.url, token) as other:
            application = other.submit(command, cache=True)
            assert wait_until(lambda: next(application.jobs()).ran_because) == "it has no earlier result"
            application.delete()
        first.delete()
        second.delete()
        assert job().ran_because == "its earlier result was deleted"
