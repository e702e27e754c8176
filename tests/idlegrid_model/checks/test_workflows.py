import pytest

from idlegrid_model.checks import check_workflow, warnings_for
from idlegrid_model.errors import InvalidError
from idlegrid_model.graphs import step_order
from idlegrid_model.template import Template
from tests.support.sim import file, workflow


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"run": []}, "nothing to run"),
        ({"run": [""]}, "nothing to run"),
        ({"shell": " "}, "nothing to run"),
        ({"run": ["a"], "shell": "b"}, "not both"),
        ({"run": ["a\0"]}, "NUL"),
        ({"each_line": ["a\0"]}, "NUL"),
        ({"env": {"A=B": "c"}}, "environment variable"),
        ({"array": "1-2", "each_line": ["a"]}, "array and each_line"),
        ({"array": "5-1"}, "empty"),
        ({"array": "1..5"}, "FIRST-LAST"),
        ({"array": "1-5:0"}, "FIRST-LAST"),
        ({"array": "1-999999999999999999"}, "at most 10,000,000 jobs"),
        ({"param": {f"p{number}": ["0", "1"] for number in range(80)}}, "at most 10,000,000 jobs"),
        ({"param": {"a": []}}, "empty"),
        ({"param": {}}, "empty"),
        ({"each_file": []}, "empty"),
        ({"each_file": "*.fa"}, "has none"),
        ({"each_row": {"columns": ["a", "a"], "rows": [["1", "2"]]}}, "name of its own"),
        ({"each_row": {"columns": ["a"], "rows": [["1"], ["1", "2"]]}}, "row 2"),
        ({"memory": "512"}, "a unit"),
        ({"memory": "0M"}, "more than zero"),
        ({"timeout": "soon"}, "duration"),
        ({"module": "a b"}, "not a module"),
        ({"after": ["last"]}, "application's id"),
        ({"needs": ["wrok"]}, "did you mean 'work'"),
        ({"inputs": [file("../up")]}, "leads out"),
        ({"inputs": [file("a\\..\\..\\up")]}, "leads out"),
        ({"unpack": [file("/etc/x.zip")]}, "absolute"),
        ({"inputs": [file("a", "1"), file("a", "2")]}, "two different files"),
        ({"inputs": [file("a"), file("a/b")]}, "both a file and the folder"),
        ({"stdin": "/etc/passwd"}, "absolute"),
        ({"outputs": ["../*"]}, "leads out"),
        ({"outputs": ["{line}"], "each_line": ["fine", "../up"]}, "leads out"),
        ({"outputs": ["{stem}.out"], "each_file": [file("a/x.in"), file("b/x.in")]}, "both write the output 'x.out'"),
        ({"array": "1-2", "job_inputs": {"{index}.in": {"1.in": [file("1.in")]}}}, "'2.in' of job 2"),
    ],
)
def test_a_bad_step_is_refused_with_its_name_and_the_cause(step, cause):
    with pytest.raises(InvalidError, match=f"^step 'work': .*{cause}"):
        check_workflow(workflow(work=step))


def test_a_cycle_is_named():
    with pytest.raises(InvalidError, match="a -> b -> c -> a"):
        check_workflow(workflow(a={"needs": ["b"]}, b={"needs": ["c"]}, c={"needs": ["a"]}))


def test_steps_keep_the_order_that_they_were_written_in_where_they_can():
    steps = workflow(d={"needs": ["c"]}, a={}, b={"needs": ["a"]}, c={}, e={}).steps
    assert step_order(steps) == ["a", "b", "c", "d", "e"]


def test_an_unknown_placeholder_draws_a_warning_only_in_a_sweep():
    step = {"run": ["echo", "{lien} {line} ${HOME} {{word}} {print $1}"]}
    (warning,) = warnings_for(workflow(main={**step, "each_line": ["a"]}))
    assert warning.startswith("{lien} is not a placeholder")
    assert list(warnings_for(workflow(main=step))) == []


@pytest.mark.parametrize(
    ("script", "warning"),
    [
        ("echo {Sample Id}", "did you mean {Sample ID}?"),
        ("echo {learning-rat}", "did you mean {learning-rate}?"),
        ("echo { index }", "did you mean {index}?"),
        ("echo {other}", "the sweep has {index}, {Sample ID}, {learning-rate}"),
        ("""awk '{print $1}' {a,b} {1..3} {} '{"index": 1}' {{Sample ID}} {Sample ID}""", None),
    ],
)
def test_braces_that_are_close_to_a_name_draw_a_warning(script, warning):
    step = {"run": [script], "param": {"Sample ID": ["a"], "learning-rate": ["1"]}}
    assert [each.endswith(warning) for each in warnings_for(workflow(main=step))] == [True] * bool(warning)


def test_a_sweep_s_own_index_draws_a_warning():
    (warning,) = warnings_for(workflow(main={"run": ["x"], "param": {"index": ["a"]}}))
    assert "replaces {index}" in warning


def test_the_jobs_checked_at_submit_are_shared_among_the_steps(monkeypatch):
    checked = []
    monkeypatch.setattr(Template, "command", lambda template, values: checked.append(template.step))
    step = {"param": {name: list(map(str, range(45))) for name in "ab"}, "outputs": ["{a}-{b}"]}
    check_workflow(workflow(**{f"s{number}": step for number in range(100)}))
    assert (len(checked), len(set(checked))) == (2000, 100)
