from types import SimpleNamespace

from idlegrid._watching.following import LiveJob, pages_as_they_end
from idlegrid_model.files import Stream
from idlegrid_model.states import JobState, Outcome
from idlegrid_model.views import Attempt, JobPage, JobStatus


def job(state, *printed, provisional=False):
    attempts = [
        Attempt(number=number, worker="pc", started=None, ended=None, outcome=Outcome.FAILED, stdout=Stream(1, data))
        for number, data in enumerate(printed, start=1)
    ]
    fields = {"id": "17_0", "name": "main", "step": "main", "index": 0, "params": {}, "command": []}
    return JobStatus(**fields, state=state, attempts=attempts, provisional=provisional)


class Story:
    """A watch on an application whose one job is each of these in turn."""

    over = False
    status = SimpleNamespace(id="17", counts={JobState.FAILED: 1})

    def __init__(self, *jobs):
        self.jobs = list(jobs)
        self.connection = SimpleNamespace(job=lambda _: self.jobs[0], job_page=lambda *_, **__: JobPage(self.jobs[:1]))

    def await_change(self):
        del self.jobs[0]


DOUBTED, RERUN = job(JobState.FAILED, b"a", provisional=True), job(JobState.SUCCEEDED, b"a", b"b")


def test_pages_wait_at_a_failure_that_may_be_the_workers():
    assert [each for page in pages_as_they_end(Story(DOUBTED, RERUN)) for each in page] == [RERUN]


def test_a_live_job_is_followed_past_a_failure_that_may_be_the_workers():
    assert [chunk for _, chunk in LiveJob(Story(DOUBTED, RERUN), DOUBTED, ["stdout"]).chunks()] == [b"a", b"b"]


def test_a_deleted_job_has_no_logs_and_no_outputs(grid, client, here):
    application = client.submit(shell="echo {index} | tee {index}.txt", array=range(2), outputs="{index}.txt").wait(60)
    client._connection.call("DELETE", f"/jobs/{application.id}_0", dict)
    assert [path.name for path in application.fetch()] == ["1.txt"]
    assert b"".join(application.logs(follow=True)) == b"1\n"
    assert grid.cli("attach", application.id, cwd=here).stdout == "1\n"
    assert (client.job(f"{application.id}_0").stdout(), client.job(f"{application.id}_0").fetch()) == (b"", [])
