"""Each kind of job runs as a guest just as it would at home. The home has no worker."""

import os
import signal
from pathlib import Path

import pytest

from tests.end_to_end.test_signing import WORKFLOW
from tests.support.grid import new_name
from tests.support.pairs import GUEST_USER, add_lender, client
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def home(pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_lender(pair.host, new_name("lender"))
    with client(pair.home) as grid:
        yield grid


def test_a_signed_workflow_with_a_module_and_a_loop_verifies_at_home(home):
    Path("lines").write_text("a\nb\n")
    Path("upper").write_text("#!/bin/sh\ntr a-z A-Z\n")
    Path("upper").chmod(0o755)
    home.add_module("upper", "upper")

    application = home.submit_workflow(WORKFLOW, sign=True).wait(120)

    assert application.fetch()[0].read_text() == "A\nB\n1\n2\n"
    found = application.verify()
    assert (found.problems, found.jobs, found.workers) == ([], 6, ["away"])


def test_a_dag_passes_its_files_through_the_folder_at_home(pair, home, tmp_path):
    Path("step.sh").write_text('#!/bin/sh\ncat "$1" > "$2"; echo "$2" >> "$2"; echo "made $2"\n')
    Path("step.sh").chmod(0o755)
    Path("seed").write_text("seed\n")
    Path("step.sub").write_text(
        "executable = step.sh\narguments = $(from) $(to)\ntransfer_input_files = $(from)\noutput = $(to).out\nqueue\n"
    )
    Path("both.dag").write_text(
        'JOB A step.sub\nVARS A from="seed" to="a"\nJOB B step.sub\nVARS B from="a" to="b"\nPARENT A CHILD B\n'
        "SCRIPT POST B /bin/cp b last\n"
    )

    pair.home.cli("run", "both.dag", cwd=tmp_path)

    assert (Path("last").read_text(), Path("b.out").read_text()) == ("seed\na\nb\n", "made b\n")


def test_a_restart_of_the_hosts_coordinator_restarts_no_guest_and_the_host_keeps_only_the_bill(pair, home, tmp_path):
    script = f"echo $IDLEGRID_JOB >> {tmp_path}/starts; until [ -e {tmp_path}/go ]; do sleep 0.05; done"
    application = home.submit(shell=script, array=range(2))
    wait_until(lambda: application.status().counts == {"running": 2}, 90)

    os.kill(pair.host.pid("coordinator"), signal.SIGKILL)
    Path("go").touch()

    assert application.wait(120).state == "succeeded"
    assert sorted(Path("starts").read_text().split()) == [f"{application.id}_{job}" for job in range(2)]
    with client(pair.host, pair.token) as host:
        wait_until(lambda: not list(host.applications()), 60, "the visits to be deleted")
    assert GUEST_USER in pair.host.cli("usage").stdout
