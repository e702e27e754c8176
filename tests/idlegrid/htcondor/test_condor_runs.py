"""Submit and DAG files on a real grid, from the submit folder and back."""

import os

import pytest

from idlegrid._receipts import has_receipt
from tests.support.event_logs import kinds_in, read_events

TYPICAL = """\ufeffExecutable = work.sh
arguments = $(Process) $(word)
initialdir = run$(Process)
input = in
transfer_input_files = ../data/, ../../far
transfer_output_files = result, made, contents/
transfer_output_remaps = "result = ../../results/$(Process).txt"
output = out
log = ../job.$(Cluster).log
queue 2""".replace("\n", "\r\n")

WORK = """#!/bin/sh
mkdir -p made/empty contents
cat - table far > result
echo x > contents/inner
echo "to the file $2"
echo "to the terminal $1" >&2
exit $1
"""


def test_the_files_come_back_also_of_a_job_that_failed(grid, write, here):
    for path, text in {"job": TYPICAL, "work.sh": WORK, "data/table": "t", "../far": "f", "run1/out": "old"}.items():
        write(path, text)
    write("run0/in", "0")
    write("run1/in", "1")
    done = grid.cli("run", "job", "word=hello", cwd=here, check=False)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    assert "to the terminal 0\nto the terminal 1\n" in done.stderr
    for number in "01":
        assert (here.parent / f"results/{number}.txt").read_text() == f"{number}tf"
        assert (here / f"run{number}/out").read_text() == "to the file hello\n"
        assert sorted(os.listdir(f"run{number}")) == ["in", "inner", "made", "out"]
        assert os.listdir(f"run{number}/made/empty") == []
    (log,) = here.glob("job.*.log")
    os.remove("run0/out")
    grid.cli("fetch", log.name.split(".")[1])
    assert (here / "run0/out").exists()
    ends = {event["Proc"]: event["ReturnValue"] for event in read_events(log) if "ReturnValue" in event}
    assert (len(read_events(log)), ends) == (6, {0: 0, 1: 1})


def test_a_retry_takes_the_mended_files(client, write, here):
    write("flow.dag", "JOB A a.sub\nJOB B b.sub\nPARENT A CHILD B\n")
    write("a.sub", "executable = a.sh\nlog = log\nqueue\n")
    write("b.sub", "executable = b.sh\nlog = log\ntransfer_input_files = made\noutput = out\nqueue\n")
    write("a.sh", "#!/bin/sh\necho wrong > made\n")
    write("b.sh", "#!/bin/sh\nexit 3\n")
    application = client.submit_workflow("flow.dag").wait(60)
    assert sorted(map(str, application.fetch())) == ["log", "made", "out"]
    write("made", "mended\n")
    write("b.sh", "#!/bin/sh\ncat made more\n")
    write("b.sub", "executable = b.sh\nlog = log\ntransfer_input_files = made, more\noutput = out\nqueue\n")
    write("more", "more\n")
    assert application.retry() == 1
    assert application.wait(60).state == "succeeded"
    application.fetch()
    assert ((here / "out").read_text(), (here / "made").read_text()) == ("mended\nmore\n", "mended\n")
    assert [event["ReturnValue"] for event in read_events("log") if "ReturnValue" in event] == [0, 3, 0]
    assert has_receipt(client.url, application.id)
    application.delete()
    assert not has_receipt(client.url, application.id)


def test_a_job_that_was_held_and_released(client, write):
    write("job.sub", "executable = a.sh\nlog = log\non_exit_hold = NumJobCompletions == 1\nqueue\n")
    write("a.sh", "#!/bin/sh\n")
    application = client.submit_workflow("job.sub").wait(60, or_stalled=True)
    next(application.jobs()).fetch()
    application.release()
    application.wait(60).fetch()
    assert kinds_in("log") == "SUBMIT EXECUTE JOB_EVICTED JOB_HELD JOB_RELEASED EXECUTE JOB_TERMINATED"


def test_wait_fetches_for_any_application(grid, client, here):
    application = client.submit(shell="echo hello > out", outputs="out")
    grid.cli("wait", application.id, "--fetch", cwd=here)
    assert (here / "out").read_text() == "hello\n"


@pytest.mark.slow
def test_run_brings_files_back_as_jobs_end(grid, write, here):
    # The second job ends only once the first one's file has come back.
    write("job.sub", "executable = a.sh\narguments = $(Process)\noutput = out$(Process)\nqueue 2\n")
    write("a.sh", f"#!/bin/sh\nfor i in $(seq 400); do [ $1 = 0 -o -e {here}/out0 ] && exit; sleep 0.1; done; exit 1\n")
    grid.cli("run", "job.sub", cwd=here)
