"""Conditions, tolerated failures, limits on running jobs, and steps that always run."""

import pytest

from idlegrid_coordinator.core.views import job_reasons
from idlegrid_model import conditions
from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.ids import parse_target
from idlegrid_model.protocol import Stop
from idlegrid_model.spec import Overrides
from tests.support.sim import file

BRANCHES = {
    "check": {},
    "high": {"needs": ["check"], "when": "check.score > 0.5", "outputs": ["out"]},
    "low": {"needs": ["check"], "when": "check.score <= 0.5", "outputs": ["out"]},
    "polish": {"needs": ["low"]},
    "join": {"needs": ["high", "low"]},
}


def why(sim, text):
    target = parse_target(text)
    return job_reasons.explain(sim.partition.applications[target.application], target)[0]


def test_a_false_condition_skips_its_branch_and_the_join_goes_on(sim):
    app = sim.submit(**BRANCHES)
    sim.finish(result={"score": 0.9})
    sim.restart()
    assert sim.finish(outputs=[file("out")]).template.step == "high"
    assert sim.finish().inputs == [file("out")]
    assert sim.states(app) == ["succeeded", "succeeded", "skipped", "skipped", "succeeded"]
    assert [(job.reason, job.message) for job in sim.jobs(app)[2:4]] == [
        ("condition-false", "check.score <= 0.5 is false: check.score is 0.9"),
        ("condition-false", "step 'low' was skipped"),
    ]
    assert sim.status(app).state == "succeeded"
    assert sim.act("retry", app) == 0
    sim.delete(f"{app}:low")
    assert sim.status(app).state == "succeeded"


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ({"scor": 1}, "there is no check.score; there is only scor"),
        (None, "there is no check.score; have the job write it"),
        ({"score": "high"}, 'neither true nor false: check.score is "high"'),
    ],
)
def test_a_condition_that_is_not_decided_fails_and_names_the_attribute(sim, result, words):
    app = sim.submit(**BRANCHES)
    sim.finish(result=result)
    high = sim.jobs(app)[1]
    assert (high.state, high.reason, sim.status(app).state) == ("failed", "condition-invalid", "failed")
    assert words in high.message


def test_a_condition_reads_a_sweeps_results_as_a_list(sim):
    app = sim.submit(
        fit={"array": "1-3"},
        good={"needs": ["fit"], "when": "max(fit.score) == 7 && fit[0].score == 2"},
        slip={"needs": ["fit"], "when": "fit.score > 1"},
    )
    for score in (2, 7, 1):
        sim.finish(result={"score": score})
    assert sim.states(app)[3:] == ["queued", "failed"]
    assert "use min(), max()" in sim.jobs(app)[4].message


def test_results_that_are_too_large_to_read_fail_the_condition(sim, monkeypatch):
    monkeypatch.setattr("idlegrid_coordinator.core.workflows.findings.MAX_CONSULTED_BYTES", 100)
    app = sim.submit(
        fit={"array": "1-2"},
        check={},
        then={"needs": ["fit"], "when": "size(fit) > 0"},
        other={"needs": ["fit", "check"], "when": "size(check.text) > 0"},
    )
    for _ in range(3):
        sim.finish(result={"text": "x" * 60})
    assert "pass the limit" in sim.jobs(app)[3].message
    assert sim.states(app)[3:] == ["failed", "queued"]


@pytest.mark.parametrize(
    "when",
    [
        "max(fit.score) - min(fit.score) == 11999 && sum(fit.Inner.one) == size(fit.score)",
        "size(fit) == 12000 && fit[7].score == 7",
        "check.ok && size(check.history) == 30000",
        'eval("check.ok") && my["check"].ok',
    ],
)
def test_a_condition_reads_results_of_any_size_within_the_limit(when):
    fit = [{"score": number, "inner": {"one": 1}} for number in range(12_000)]
    assert conditions.decide(when, {"fit": fit, "check": {"ok": True, "history": [1] * 30_000}}) == (True, "")


def test_a_command_that_its_values_would_break_is_refused_or_still_listed(sim):
    script = "cat <<'failed'\n{%s}\nfailed"
    with pytest.raises(InvalidError, match=r"step 'b': .* here-document"):
        sim.submit(a={}, b={"needs": ["a"], "each_file": "*", "shell": script % "text", "values": {"text": "\n"}})
    app = sim.submit(a={}, last={"always": True, "shell": script % "outcome"})
    sim.finish("failed")
    assert sim.jobs(app)[1].command[-1] == script % "outcome"


@pytest.mark.parametrize(
    ("tolerance", "failures", "state"),
    [(1, 1, "succeeded"), (1, 2, "failed"), ("50%", 2, "succeeded"), ("49%", 2, "failed"), ("100%", 4, "failed")],
)
def test_a_step_tolerates_so_many_failures_but_never_all(sim, tolerance, failures, state):
    app = sim.submit(
        work={"array": "1-4", "max_failures": tolerance, "outputs": ["{index}"]}, merge={"needs": ["work"]}
    )
    for index in range(4):
        sim.finish("failed" if index < failures else "succeeded", outputs=[file(str(index))])
    sim.restart()
    if state == "succeeded":
        assert len(sim.finish().inputs) == 4 - failures
    assert sim.status(app).state == state
    assert sim.act("retry", app) == (0 if state == "succeeded" else failures + 1)


def test_a_cancelled_job_is_not_tolerated(sim):
    app = sim.submit(work={"array": "1-2", "max_failures": 1})
    sim.finish()
    sim.act("cancel", app)
    assert sim.status(app).state == "cancelled"


def test_no_more_than_max_running_are_on_workers(sim):
    app = sim.submit(work={"array": "1-5", "max_running": 2})
    (first,) = sim.assign(slots=10)
    sim.restart()
    assert (len(first.tasks), sim.demand.backlogs) == (2, [])
    assert why(sim, str(app)).reason == "step-limit"
    sim.end(first, tasks=first.tasks[:1])
    assert [len(each.tasks) for each in sim.assign(slots=10)] == [1]


FINAL = {
    "report": {"always": True, "needs": ["work"], "run": ["report", "{outcome}"]},
    "work": {"array": "1-2", "outputs": ["{index}"]},
    "other": {},
}


def test_a_final_step_runs_last_with_what_there_is_and_again_after_a_retry(sim):
    app = sim.submit(**FINAL)
    sim.finish(outputs=[file("1")])
    sim.finish("failed")
    assert sim.states(app) == ["succeeded", "failed", "queued", "waiting"]
    assert "step 'other'" in why(sim, f"{app}:report").message
    sim.finish()
    first = sim.finish()
    assert (first.template.command({}), first.inputs) == (["report", "failed"], [file("1")])
    assert sim.status(app).state == "failed"
    with pytest.raises(ConflictError):
        sim.delete(f"{app}_0")
    sim.restart()
    assert sim.act("retry", app) == 2
    sim.finish(outputs=[file("2")])
    sim.restart()
    second = sim.finish()
    assert (second.template.command({}), second.inputs) == (["report", "succeeded"], [file("1"), file("2")])
    assert (sim.status(app).state, sim.jobs(app)[3].accepted) == ("succeeded", 2)


def test_a_retry_stops_a_final_step_that_has_begun(sim):
    app = sim.submit(work={}, report={"always": True})
    sim.finish("failed")
    report = sim.run()
    sim.act("retry", app)
    assert [stop.assignment for stop in sim.take(Stop)] == [report.id]
    sim.end(report)
    assert sim.states(app) == ["queued", "waiting"]


def test_a_final_step_outlives_one_cancel_but_not_two(sim):
    app = sim.submit(**FINAL)
    assert sim.act("cancel", app) == 3
    assert (sim.status(app).state, sim.run().template.command({})) == ("active", ["report", "cancelled"])
    assert sim.act("cancel", app) == 1
    assert sim.status(app).state == "cancelled"


def test_a_final_step_may_run_only_on_failure(sim):
    app = sim.submit(work={}, alarm={"always": True, "when": 'outcome == "failed"'})
    sim.finish()
    assert (sim.states(app), sim.status(app).state) == (["succeeded", "skipped"], "succeeded")


def test_findings_that_a_retry_has_outdated_are_looked_up_again(sim):
    app = sim.submit(work=FINAL["work"], report=FINAL["report"])
    sim.looks_up = False
    sim.finish(outputs=[file("1")])
    sim.finish("failed")
    late = sim.look_up()
    sim.act("retry", app)
    sim.finish(outputs=[file("2")])
    sim.looks_up = True
    sim.send(late)
    assert sim.finish().inputs == [file("1"), file("2")]


def test_a_condition_cannot_read_one_of_two_steps_whose_names_differ_only_in_case(sim):
    steps = {"fit": {}, "Fit": {}, "check": {}}
    assert sim.submit(**steps, then={"needs": list(steps), "when": "check.ok"})
    with pytest.raises(InvalidError, match="cannot tell 'fit' and 'Fit' apart"):
        sim.submit(**steps, then={"needs": list(steps), "when": "fit.ok"})


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("key", ["inputs", "unpack"])
def test_a_retry_cannot_bring_a_file_that_contradicts_an_earlier_output(sim, key, restarts):
    app = sim.submit(make={"outputs": ["data"]}, use={"needs": ["make"], "array": "1-2", key: [file("data")]})
    sim.finish(outputs=[file("data")]), sim.finish("failed"), sim.finish("failed")
    if restarts:
        sim.restart()
    with pytest.raises(InvalidError, match="two different files have the path 'data'"):
        sim.act("retry", app, Overrides(inputs=[file("data", "other")]))
    assert sim.act("retry", app) == 2


def test_a_final_step_that_was_deleted_does_not_spoil_a_retry(sim):
    app = sim.submit(work={}, cheer={"always": True, "when": 'outcome == "succeeded"'})
    sim.finish("failed")
    sim.delete(f"{app}:cheer")
    assert sim.act("retry", app) == 1
    sim.finish()
    sim.restart()
    assert sim.status(app).state == "succeeded"
