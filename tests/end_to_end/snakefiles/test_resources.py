"""What a rule asks of its worker: threads, resources and software."""

import pytest

from tests.support.waiting import wait_until


@pytest.mark.slow
def test_threads_are_scaled_only_to_workers_that_would_take_this_user(study):
    study.grid.cli("group", "set", "closed", "--allow", "chemistry")
    others = [
        study.grid.start_worker("private", "--cpus", "8", "--only-user", "grace"),
        study.grid.start_worker("reserved", "--cpus", "6", "--group", "closed"),
    ]
    try:
        wait_until(
            lambda: {"private", "reserved"} <= {each["name"] for each in study.rest.json("GET", "/workers")}, timeout=60
        )
        study.write('rule wide:\n    output: "n"\n    threads: 8\n    shell: "echo {threads} > {output}"\n')
        study.run("--idlegrid-patience", "1s")
    finally:
        for worker in others:
            worker.terminate()
            worker.wait()
    assert study.read("n") == "4\n"


@pytest.mark.slow
def test_a_conda_file_becomes_a_module_once(study):
    study.write(
        """
        rule identify:
            input: "picture"
            output: "type.txt"
            conda: "magic.yaml"
            shell: "$CONDA_PREFIX/bin/file -b --mime-type {input} > {output}"
        """,
        **{"magic.yaml": "dependencies: [file]\n", "picture": "GIF89a\1\0\1\0"},
    )
    options = ("--sdm", "conda", "--shared-fs-usage", "none", "--force")
    assert "making the module" in study.run(*options)
    assert "making the module" not in study.run(*options)
    assert study.read("type.txt") == "image/gif\n"


@pytest.mark.slow
def test_resources_reach_the_grid_and_benchmarks_come_back(study):
    study.write(
        """
        rule all:
            input: "asks.txt", "modest.txt"

        rule asks:
            output: "asks.txt"
            threads: 64
            priority: 5
            resources:
                mem="1GiB", disk_mib=100, runtime="2h", idlegrid_module="tools", idlegrid_requirements='Name == "bare"'
            benchmark: repeat("timed/asks.tsv", 2)
            shell: "sleep 0.3; greet {threads} $OMP_NUM_THREADS {bench_iteration} >> {output}"

        rule modest:
            output: "modest.txt"
            shell: "touch {output}"
        """,
        greet='#!/bin/sh\necho hello "$@"\n',
    )
    (study.folder / "greet").chmod(0o755)
    study.grid.cli("module", "add", "tools", study.folder / "greet")
    (study.folder / "greet").unlink()
    study.run("--idlegrid-requirements", "HasBash")
    assert study.read("asks.txt") == "hello 4 4 0\nhello 4 4 1\n"
    ads = {
        rule: study.rest.json("GET", f"/applications/{id}/steps")[0]["attributes"] for rule, id in study.applications()
    }
    names = ("RequestCpus", "RequestMemory", "RequestDisk", "Timeout", "JobPrio")
    assert [float(ads["asks"][name]) for name in names] == pytest.approx([4, 1024, 102400, 7200, 5], rel=0.02)
    assert 'Name == "bare" && HasBash' in ads["asks"]["Requirements"]
    assert [ads["modest"][name] for name in names[:3]] == ["1", "0", "0"]
    heading, *rows = [line.split("\t") for line in study.read("timed/asks.tsv").splitlines()]
    assert heading[0] == "s"
    assert [float(row[0]) >= 0.3 for row in rows] == [True, True]


@pytest.mark.slow
def test_a_job_that_can_never_run_is_reported_and_given_up(study):
    study.write('rule train:\n    output: "model"\n    resources: gpu=3\n    shell: "touch {output}"\n')
    said = study.run("--idlegrid-patience", "1s", status=1)
    ((_, job),) = study.jobs()
    assert "rule train is waiting: it can never run" in said
    assert f"Job {job['id']} was given up: it can never run" in said
    assert "GPU" in said
    assert job["state"] == "cancelled"
