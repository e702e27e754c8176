import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idlegrid_classad import parse
from idlegrid_model.constraints import filter_page, unknown_attributes
from idlegrid_model.states import JobState, Reason
from idlegrid_model.views import Attempt, JobPage, JobStatus, StepStatus


def job(number, state=JobState.QUEUED, **fields):
    fields = {"id": f"17_{number}", "step": "fit", "params": {}} | fields
    return JobStatus(name=f"fit[{number}]", index=number, command=[], state=state, **fields)


def step(name, **attributes):
    return StepStatus(name=name, needs=[], final=True, sweep=True, outputs=[], counts={}, attributes=attributes)


STEPS = [step("fit", Project='"physics"', Twice="2 * Index"), step("sum", State='"forged"')]
ATTEMPT = Attempt(number=1, worker="pc-7", started=None, ended=None)
JOBS = [
    job(0, JobState.SUCCEEDED, exit_code=0, result={"loss": {"test": 0.25}}, attempts=[ATTEMPT]),
    job(1, JobState.FAILED, exit_code=3, reason=Reason.EXIT_CODE, params={"rate": "0.5"}),
    job(2, JobState.HELD),
    job(3, JobState.WAITING, id="17:sum", step="sum"),
]


@pytest.mark.parametrize(
    ("constraint", "indexes"),
    [
        ('Project == "physics"', [0, 1, 2]),
        ("Twice == 4", [2]),
        ('state == "Waiting" && Step == "sum" && isUndefined(ProcId)', [3]),
        ("JobStatus == 4 && ClusterId == 17", [0, 1]),
        ('ExitCode != 0 && Reason == "exit-code"', [1]),
        ('RemoteHost == "pc-7" && NumJobStarts == 1', [0]),
        ("Result.loss.test < 0.3 || real(Params.rate) > 0.1", [0, 1]),
        ('Name == "fit[2]"', [2]),
        ("Missing", []),
    ],
)
def test_a_constraint_sees_the_steps_ad_and_the_jobs_progress(constraint, indexes):
    page = filter_page(JobPage(JOBS, "17_4"), STEPS, parse(constraint))
    assert ([each.index for each in page.jobs], page.next_cursor) == (indexes, "17_4")


def test_a_costly_constraint_ends_the_page_early_and_loses_no_job():
    constraint = parse(f"size({{{', '.join(['Index + 1'] * 1000)}}}) > 0")
    page = filter_page(JobPage([job(number) for number in range(1000)]), STEPS, constraint)
    assert 0 < len(page.jobs) < 1000
    assert page.next_cursor == f"17_{len(page.jobs)}"


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
JSON = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)


@settings(max_examples=40)
@given(st.dictionaries(st.sampled_from(["a", "A", "", "my", "b c"]), JSON))
def test_any_result_can_be_looked_into(result):
    constraint = parse("size(unparse(Result)) > 0 && (Result.a =?= 1 || true)")
    assert len(filter_page(JobPage([job(0, result=result)]), STEPS, constraint).jobs) == 1


def test_an_attribute_that_nothing_has_is_named():
    constraint = parse("memroy > 1 && OPSYS == linux && TARGET.Cpus > 1")
    assert list(unknown_attributes(constraint, ["Memory", "OpSys", "Cpus"], "worker")) == [
        "a constraint has no TARGET; name the worker's attribute 'cpus' by itself",
        "no worker has an attribute 'linux'; text goes in double quotes",
        "no worker has an attribute 'memroy'; did you mean 'Memory'?",
    ]
