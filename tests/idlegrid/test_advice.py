"""After a usual mistake with a workflow, the command says what to do next."""

import pytest

from idlegrid_model.conditions import decide
from idlegrid_model.errors import InvalidError

STEP = "steps:\n  a:\n    shell: echo\n"


@pytest.fixture
def on_grid(grid, here):
    return lambda *args: grid.cli(*args, cwd=here, check=False)


def application_of(done):
    return done.stderr.splitlines()[0].split()[-1]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (STEP + "    while: x < 3\n", "did you mean 'until'?"),
        (STEP + "    if: x\n", "did you mean 'when'?"),
        (STEP + "    depends_on: b\n", "did you mean 'needs'?"),
        (STEP + "    parameters: {n: 1}\n", "did you mean 'set'?"),
        (STEP + "    jobs: 2\n", "the keys are run, shell"),
        (STEP + "max_running: 2\n", "unknown key 'max_running'; it belongs in a step"),
        (STEP + "  b: {needs: a, when: a.kind == paired, shell: echo}", 'a.paired, and a text "paired"'),
        (STEP + "  b: {needs: a, when: 'a.x > {limt}', shell: echo}", "{limt} is not one of the workflow's parameters"),
        ("jobs: {}\n", "did you mean 'steps'?"),
    ],
)
def test_a_mistaken_key_or_condition_is_corrected(cli, write, text, advice):
    write("w.yaml", text)
    status, _, err = cli("run", "--dry-run", "w.yaml")
    assert status == 2
    assert advice in err


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        ("run w.yaml --set n 1", "write --set NAME=VALUE"),
        ("run w.yaml --param n=1", "given with --set"),
        ("login w.yaml", "`idlegrid login < w.yaml`"),
        ("login --token w.yaml", "`idlegrid login < w.yaml`"),
        ("run docking", "as a hosted application, --hosted"),
        ("plan w.yaml --gantt chart.PNG", "name it chart.svg"),
    ],
)
def test_a_mistaken_command_line_is_corrected(cli, write, args, advice):
    write("w.yaml", STEP)
    status, _, err = cli(*args.split())
    assert status == 2
    assert advice in err


@pytest.mark.parametrize(
    ("condition", "results", "ending"),
    [
        ("newton.delta < 1", {"Delta": 0}, "there is no newton.delta; leave out `newton.`"),
        ("check.result.score < 1", {"check": {"score": 0}}, "leave out `result.`"),
        ("skipped.score < 1", {"check": {"score": 0}}, "there is no skipped.score"),
    ],
)
def test_a_condition_with_a_name_too_many_is_told_which(condition, results, ending):
    with pytest.raises(InvalidError) as caught:
        decide(condition, results)
    assert str(caught.value).endswith(ending)


def test_outputs_that_a_final_step_hides_are_pointed_to(on_grid, write, here):
    write("w.yaml", "steps:\n  a: {shell: touch out, outputs: out}\n  b: {always: true, needs: a, shell: echo}\n")
    done = on_grid("run", "w.yaml")
    on_grid(*done.stderr.split("`")[1].split()[1:])
    assert (here / "out").exists()


def test_a_failed_job_of_a_sweep_is_listed_with_its_item(on_grid, write):
    write("good.txt", "x")
    write("empty.txt")
    steps = "a: {each_file: '*.txt', shell: 'test -s {file}'}, b: {param: {n: [1, 2]}, shell: 'test {n} = 1'}"
    write("w.yaml", f"steps: {{{steps}}}")
    done = on_grid("run", "w.yaml")
    assert "`idlegrid retry " in done.stderr
    for text in (done.stderr, on_grid("jobs", application_of(done)).stdout):
        assert "file=empty.txt" in text
        assert "n=2" in text
        assert "good.txt" not in text


def test_retry_is_not_advised_for_a_condition_that_cannot_be_decided(on_grid, write):
    write("w.yaml", STEP + "  b: {needs: a, when: a.typo, shell: echo}\n  c: {needs: b, shell: echo}\n")
    done = on_grid("run", "w.yaml")
    assert "submit it anew" in done.stderr
    assert "`idlegrid retry " not in done.stderr
    (advice,) = on_grid("retry", application_of(done)).stderr.splitlines()
    assert "submit it anew" in advice


def test_retry_says_that_rows_are_not_read_again(on_grid, write):
    write("runs.csv", "rate\nbad\n")
    done = on_grid("run", "--each-row", "runs.csv", "--shell", "test {rate} = good")
    assert "values of {rate} that were read at submit" in on_grid("retry", application_of(done)).stderr


def test_login_with_a_token_that_has_no_address_is_told_the_local_grid_s(grid):
    done = grid.cli("login", "--token", "secret", check=False)
    assert f"`idlegrid login {grid.url}`" in done.stderr
