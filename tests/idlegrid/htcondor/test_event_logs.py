"""The event log, as HTCondor's own reader sees it."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from idlegrid._htcondor.event_logs import news
from idlegrid._htcondor.job_events import needs_history, stories_of
from idlegrid_model.states import ApplicationState, EventKind, JobState, Outcome, Reason
from idlegrid_model.views import ApplicationStatus, Attempt, EventLog, JobEvent, JobStatus
from tests.support.event_logs import kinds_in, read_events

START = datetime(2026, 3, 1, 12, tzinfo=UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


def application(submitted=START):
    return ApplicationStatus(
        id="17", name="", owner="ann", state=ApplicationState.ACTIVE, counts={}, stalled=False,
        submitted=submitted, ended=None, revision=1,
    )  # fmt: skip


def attempt(number, outcome, worker="pc", **keys):
    ended = outcome and at(10 * number + 5)
    return Attempt(number=number, worker=worker, started=at(10 * number), ended=ended, outcome=outcome, **keys)


def exited(number, code, **keys):
    outcome, reason = (Outcome.FAILED, Reason.EXIT_CODE) if code else (Outcome.SUCCEEDED, None)
    return attempt(number, outcome, exit_code=code, reason=reason, **keys)


def job(state, *attempts, process=0, **keys):
    accepted = attempts[-1].number if attempts and state in (JobState.SUCCEEDED, JobState.FAILED) else None
    return JobStatus(
        id=f"17_{process}", name="main", step="main", index=process, params={}, command=[], state=state,
        attempts=list(attempts), accepted=accepted, event_log=EventLog("log", 17, process), **keys,
    )  # fmt: skip


def event(seconds, kind, **keys):
    return JobEvent(time=at(seconds), event=kind, **keys)


@pytest.fixture
def append(tmp_path):
    path = tmp_path / "job.log"
    path.touch()

    def append(*jobs, history=(), submitted=START):
        stories = [story for each in jobs for story in stories_of(each, application(submitted), "grid:80", history)]
        path.write_bytes(path.read_bytes() + news(path.read_bytes(), stories))
        return path

    return append


def test_a_job_that_exits_has_its_return_value_and_usage(append):
    ran = job(JobState.FAILED, exited(1, 3, seconds=4000.0, cpu_seconds=3725.0, peak_memory=5 << 20), process=4)
    submit, execute, end = read_events(append(ran))
    assert not needs_history(ran)
    assert (submit["Cluster"], submit["Proc"], submit["time"]) == (17, 4, START.timestamp())
    assert (execute["ExecuteHost"], execute["time"]) == ("<pc>", at(10).timestamp())
    assert (end["TerminatedNormally"], end["ReturnValue"], end["MemoryUsage"]) == (True, 3, 5)
    assert end["RunRemoteUsage"].startswith("Usr 0 01:02:05")


def test_a_nodes_job_names_its_node_and_is_told_once(append):
    ran = replace(job(JobState.SUCCEEDED, exited(1, 0)), event_log=EventLog("log", 17001, 0, "left+B"))
    append(ran)
    submit, _, end = read_events(append(ran))
    assert (submit["LogNotes"], "Memory" in end) == ("DAG Node: left+B", False)


def test_a_signal(append):
    end = read_events(append(job(JobState.FAILED, attempt(1, Outcome.FAILED, signal=11, reason=Reason.SIGNAL))))[-1]
    assert (end["TerminatedNormally"], end["TerminatedBySignal"]) == (False, 11)


def test_only_the_last_attempt_terminates_a_job(append):
    path = append(job(JobState.SUCCEEDED, attempt(1, Outcome.LOST), exited(2, 7), exited(3, 0)))
    assert kinds_in(path) == "SUBMIT EXECUTE JOB_EVICTED EXECUTE JOB_EVICTED EXECUTE JOB_TERMINATED"
    lost, requeued = read_events(path)[2:5:2]
    assert (lost["TerminatedAndRequeued"], requeued["TerminatedAndRequeued"], requeued["ReturnValue"]) == (0, 1, 7)


def test_a_missing_output_is_not_a_return_value_of_zero(append):
    ran = attempt(1, Outcome.FAILED, exit_code=0, reason=Reason.OUTPUT_MISSING, message="no out.txt")
    path = append(job(JobState.FAILED, ran))
    assert (kinds_in(path), read_events(path)[-1]["Reason"]) == ("SUBMIT EXECUTE JOB_ABORTED", "no out.txt")


def test_what_only_the_history_tells(append):
    history = [
        event(1, EventKind.HELD, user="ann"),
        event(2, EventKind.RELEASED, user="ann"),
        event(11, EventKind.SUSPENDED, attempt=1),
        event(12, EventKind.CONTINUED, attempt=1),
        event(14, EventKind.CANCELLED, user="ann"),
        event(15, EventKind.CANCELLED, attempt=1),
    ]
    cancelled = job(JobState.CANCELLED, attempt(1, Outcome.CANCELLED))
    assert needs_history(cancelled)
    assert kinds_in(append(cancelled, history=history)) == (
        "SUBMIT JOB_HELD JOB_RELEASED EXECUTE JOB_SUSPENDED JOB_UNSUSPENDED JOB_ABORTED"
    )


def test_a_hold_has_the_code_of_its_cause(append):
    ran = attempt(1, Outcome.FAILED, reason=Reason.OUT_OF_MEMORY, message="it used 2 GiB")
    history = [event(16, EventKind.HELD, message=ran.message), event(17, EventKind.RELEASED, message="by policy")]
    history.append(event(18, EventKind.HELD, message="periodic_hold is true"))
    events = read_events(append(job(JobState.HELD, ran, reason=Reason.POLICY), history=history))
    codes = [(each["HoldReasonCode"], each["HoldReasonSubCode"]) for each in events if each["kind"] == "JOB_HELD"]
    assert codes == [(34, 102), (3, 0)]


def test_each_fetch_appends_only_what_is_new(append):
    history = [event(15, EventKind.FAILED, attempt=1), event(17, EventKind.RETRIED, user="ann")]
    append(job(JobState.QUEUED))
    append(job(JobState.RUNNING, attempt(1, None)))
    append(job(JobState.FAILED, exited(1, 1)))
    for _ in range(2):
        path = append(job(JobState.SUCCEEDED, exited(1, 1), exited(2, 0)), history=history)
    assert kinds_in(path) == "SUBMIT EXECUTE JOB_TERMINATED EXECUTE JOB_TERMINATED"


def test_a_hold_that_was_told_gets_its_release(append):
    append(job(JobState.HELD, reason=Reason.HELD))
    append(job(JobState.RUNNING, attempt(1, None)))
    path = append(job(JobState.SUCCEEDED, exited(1, 0)))
    assert kinds_in(path) == "SUBMIT JOB_HELD JOB_RELEASED EXECUTE JOB_TERMINATED"


def test_each_try_of_a_node_is_a_cluster_of_its_own(append):
    tries = [exited(number, 3 - number, event_log=EventLog("log", 100 + number, 0)) for number in (1, 3)]
    attempts = [tries[0], attempt(2, Outcome.LOST), tries[1]]
    append(replace(job(JobState.FAILED, tries[0]), event_log=tries[0].event_log))
    events = read_events(append(replace(job(JobState.SUCCEEDED, *attempts), event_log=tries[1].event_log)))
    assert [each["Cluster"] for each in events] == [101] * 3 + [103] * 5
    assert [each["ReturnValue"] for each in events if each["kind"] == "JOB_TERMINATED"] == [2, 0]


def test_another_application_with_the_same_number_keeps_its_events(append):
    done = job(JobState.SUCCEEDED, exited(1, 0))
    earlier = append(done, submitted=at(-500)).read_bytes()
    append(done)
    path = append(done, submitted=at(-500))
    assert path.read_bytes().startswith(earlier)
    assert kinds_in(path) == " ".join(["SUBMIT EXECUTE JOB_TERMINATED"] * 2)


def test_jobs_are_interleaved_by_time(append):
    path = append(job(JobState.SUCCEEDED, exited(2, 0)), job(JobState.SUCCEEDED, exited(1, 0), process=1))
    assert [each["Proc"] for each in read_events(path)] == [0, 1, 1, 1, 0, 0]


def test_no_text_can_forge_or_break_an_event(tmp_path):
    pieces = [*'\n\r\0\t\\ é"=\u2028', "...", "\n...\n", "%s", "x" * 9000, "005 (017.000.000) 2026-03-01 12:00:00 Job"]
    chance, stories = random.Random(1), []
    for process in range(200):
        text = "".join(chance.choices(pieces, k=chance.randrange(5)))
        history = [event(16, EventKind.HELD, message=text), event(17, EventKind.RELEASED, message=text)]
        hostile = job(JobState.CANCELLED, exited(1, 2, worker=text, message=text), message=text, process=process)
        stories += stories_of(hostile, application(), text, history)
    (path := tmp_path / "log").write_bytes(news(b"", stories))
    kinds = ["SUBMIT", "EXECUTE", "JOB_EVICTED", "JOB_HELD", "JOB_RELEASED", "JOB_ABORTED"]
    read = [(each["kind"], each["Proc"]) for each in read_events(path)]
    assert sorted(read, key=lambda each: each[1]) == [(kind, process) for process in range(200) for kind in kinds]
    assert news(path.read_bytes(), stories) == b""
