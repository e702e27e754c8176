"""HTCondor's DAGs on a real grid."""

import os
import signal

import pytest

from tests.support.rest import Rest
from tests.support.waiting import wait_until


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


def submit_file(script, more=""):
    return f"executable = {script}\n{more}\nqueue\n"


def shell(text):
    return f"#!/bin/sh\n{text}\n"


def runs(grid, application):
    return {job["name"]: (job["state"], len(job["attempts"])) for job in grid.json("jobs", application)}


def test_a_retry_reruns_only_the_node_that_failed_and_the_one_after_it(grid, tmp_path):
    inputs = {"A": "", "B": "", "C": "A.txt, B.txt", "D": "C.txt"}
    for name, needed in inputs.items():
        script = shell(f"cat {needed.replace(',', '')} /dev/null > {name}.txt; echo {name} | tee -a {name}.txt")
        write(tmp_path, {f"{name}.condor": submit_file(f"{name}.sh", f"transfer_input_files = {needed}")})
        write(tmp_path, {f"{name}.sh": script})
    flow = "".join(f"JOB {name} {name}.condor\n" for name in inputs) + "PARENT A B CHILD C\nPARENT C CHILD D\n"
    mended = (tmp_path / "C.sh").read_text()
    write(tmp_path, {"flow.dag": flow, "C.sh": shell("exit 1")})
    application = grid.json("submit", "flow.dag", cwd=tmp_path)["id"]
    assert grid.json("wait", application, check=False)["counts"] == {"succeeded": 2, "failed": 1, "skipped": 1}

    write(tmp_path, {"C.sh": mended})
    grid.cli("retry", application, "-i", "C.sh", cwd=tmp_path)
    grid.cli("wait", application, "--fetch", cwd=tmp_path)
    assert runs(grid, application) == {name: ("succeeded", 1 + (name == "C")) for name in "ABCD"}
    assert (tmp_path / "D.txt").read_text() == "A\nB\nC\nD\n"
    assert grid.cli("logs", f"{application}:C").stdout == "C\n"


def test_scripts_write_a_submit_file_and_a_sub_dag_and_the_final_node_follows_an_abort(grid, tmp_path):
    flow = """
        JOB make made.sub
        SCRIPT PRE make write.sh
        SUBDAG EXTERNAL inner inner.dag
        JOB judge say.sub
        VARS judge words="judging"
        SCRIPT POST judge stop.sh
        ABORT-DAG-ON judge 9
        JOB never say.sub
        FINAL last say.sub
        VARS last words="$(DAG_STATUS) $(FAILED_COUNT)"
        PARENT make CHILD inner
        PARENT inner CHILD judge
        PARENT judge CHILD never
    """
    files = {
        "flow.dag": flow,
        "write.sh": shell("printf 'executable = plan.sh\\nqueue\\n' > made.sub"),
        "plan.sh": shell("""printf 'JOB x say.sub\\nVARS x words="generated"\\n' > inner.dag"""),
        "say.sub": submit_file("say.sh", "arguments = $(words)\noutput = $(JOB).out"),
        "say.sh": shell('echo "$@"'),
        "stop.sh": shell("grep -q judging judge.out && exit 9"),
    }
    write(tmp_path, files)
    grid.cli("run", "flow.dag", cwd=tmp_path)
    said = {path.stem: path.read_text() for path in tmp_path.glob("*.out")}
    assert said == {"x": "generated\n", "judge": "judging\n", "last": "3 1\n"}


@pytest.mark.slow
def test_a_dag_outlives_its_coordinator_and_its_warehouse(make_grid, tmp_path):
    grid, names = make_grid(), [f"n{number}" for number in range(30)]
    flow = "".join(f"JOB {name} add.sub\nSCRIPT POST {name} check.sh $RETURN\n" for name in names)
    flow += "".join(f"PARENT n{number} CHILD n{number + 1}\n" for number in range(len(names) - 1))
    files = {
        "flow.dag": flow,
        "add.sub": submit_file("add.sh", "arguments = $(JOB)\ntransfer_input_files = trail"),
        "add.sh": shell('echo "$1" >> trail'),
        "check.sh": shell('exit "$1"'),
        "trail": "",
    }
    write(tmp_path, files)
    application = grid.json("submit", "flow.dag", cwd=tmp_path)["id"]
    for jobs, services in ((3, ["coordinator"]), (20, ["coordinator", "warehouse"])):
        wait_until(lambda jobs=jobs: grid.json("status", application)["counts"].get("succeeded", 0) >= jobs, 90)
        for service in services:
            os.kill(grid.pid(service), signal.SIGKILL)
    grid.cli("wait", application, "--fetch", "--timeout", "3m", cwd=tmp_path)
    assert (tmp_path / "trail").read_text().split() == names


def test_a_description_that_is_longer_than_it_was_said_to_be_fails_its_node(grid):
    rest = Rest(grid.url, grid.token)
    file = rest.upload("job.sub", b"executable = /bin/true\nqueue\n") | {"size": 5}
    workflow = {"steps": {"A": {"node": {"submit": "job.sub"}}}, "folder": {"root": "/study", "files": [file]}}
    application = rest.json("POST", "/applications", workflow)["id"]
    assert rest.wait(application)["state"] == "failed"
    assert "longer than the 5 bytes" in rest.jobs(application)[0]["message"]
