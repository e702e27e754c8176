"""The decisions of the Snakemake plugin, and its wrapper under a real bash."""

import os
import pickle
import shlex
import subprocess
import threading
from queue import SimpleQueue
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idlegrid import InvalidError
from idlegrid._requirements import all_of
from idlegrid._snakemake import courier, watching
from idlegrid._snakemake.errands import Command, Errand, Needs, Task, Timing
from idlegrid._snakemake.places import ROOT_MARK, TMP_MARK, Relocation, in_job, marked, without_devices
from idlegrid._snakemake.returning import Returner, read_timings, split_logs
from idlegrid._snakemake.sending import Packer, batches, submission_of
from idlegrid._snakemake.wrapper import script_for
from idlegrid_classad import parse
from idlegrid_model.checks import check_workflow
from idlegrid_model.states import JobState
from snakemake_executor_plugin_idlegrid._mentions import companions, listed, mentioned


@pytest.mark.parametrize(
    "text",
    [
        "cat @/data/ref.fa @/data/ref.fa.fai '@/data/two words.txt' > @/out/a.txt",
        "align --index=@/data/ref -I@/data @/data/ref.* @/data/*.fa -T @/out/a.txt.tmp -o @/out/a",
        "cd @/home/ada/study; PATH=@/home/ada/study/bin:/usr/bin ls @/home/ada/study/",
        "/usr/bin/awk '/^>/' /data/other /data/ref.fasta /home/ada/study2 /out/deep/er 2>/dev/null",
        "cat @/home/ada/study/ne*.txt @/home/ada/study/./near.txt @/home/ada/study/bin/tool",
        "sed 's#/home/ada/study/##; s|/home/ada/study/||'; echo /home/ada/study/a.bam /out/other",
        "curl https://host/data/ref.fa; cat ./data/ref.fa $HOME/data/ref.fa ${A}/data/ref.fa ~/data/ref.fa",
    ],
)
def test_only_the_jobs_own_absolute_paths_are_moved_and_only_once(text):
    files = ["/data/ref.fa", "/data/two words.txt", "near.txt", "bin/tool", "/out/a.txt"]
    relocate = Relocation(files, "/home/ada/study")
    expected = text.replace("@", ROOT_MARK)
    assert relocate(text.replace("@", "")) == relocate(expected) == expected


names = st.text("a -'\"$*[]{}\\\n`é;", min_size=1, max_size=6)


@settings(max_examples=15)
@given(names, names, st.booleans())
def test_any_name_and_value_pass_the_wrapper_and_a_failed_job_prints_its_log(tmp_path_factory, name, value, fails):
    job, log = tmp_path_factory.mktemp("a job"), f"../{name}.log"
    text = f'printf %s "$VALUE" | tee "./$OUT" "$LOG"; exit {3 * fails}'
    environment = {"VALUE": value, "OUT": f"{name}/out", "LOG": log}
    task = Task([Command(("bash",), text)], environment, outputs=[f"{name}/out"], logs=[log])
    script = script_for(Errand("rule", "", Needs(), [[task]]), f"/lab/{name}")
    done = subprocess.run(["bash", "-c", script], cwd=job, capture_output=True)
    assert (done.returncode, done.stderr) == (3 * fails, b"")
    assert (job / in_job(f"{name}/out", f"/lab/{name}")).read_text() == value
    own, logs = split_logs(done.stdout, [log])
    assert done.stdout[: own.stop] == value.encode()
    assert [done.stdout[span.start : span.stop] for span in logs.values()] == [value.encode()] * fails


def run_wrapper(job, text, **variables):
    job.mkdir()
    script = script_for(Errand("rule", "", Needs(), [[Task([Command(("bash",), text)], outputs=["out"])]]), "/lab")
    return subprocess.run(["bash", "-c", script], cwd=job, capture_output=True, text=True, env=os.environ | variables)


@pytest.mark.parametrize("name", ["Application Support", "it's $a (b)*"])
def test_rewritten_paths_stay_one_word_wherever_the_worker_keeps_its_jobs(tmp_path, name):
    job, file = tmp_path / name, shlex.quote(marked("/lab/in"))
    text = f"echo hello > {TMP_MARK}/t; cp {TMP_MARK}/t {file}; ln -s {file} out; echo {ROOT_MARK}"
    done = run_wrapper(job, text, TMPDIR=str(job / "tmp"))
    assert (done.returncode, done.stderr) == (0, "")
    assert (job / "root/lab/out").read_text() == "hello\n"
    assert not os.path.lexists(os.path.dirname(done.stdout))


def test_a_worker_that_cannot_name_its_folder_plainly_says_so(tmp_path):
    (tmp_path / "mktemp").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "mktemp").chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    assert "plainer --dir" in run_wrapper(tmp_path / "a b", f"touch {marked('/lab/out')}", PATH=path).stderr
    assert run_wrapper(tmp_path / "c d", "touch out", PATH=path).returncode == 0


@pytest.mark.parametrize("name", ["plain", "two words"])
def test_an_output_that_holds_the_workers_path_is_warned_of(tmp_path, name):
    done = run_wrapper(tmp_path / name, f"echo {marked('/lab/a.bam')} > out")
    assert done.returncode == 0
    assert "warning: the output ./out holds a path under" in done.stderr


def test_devices_are_each_machines_own():
    assert without_devices(["/dev/null", "/dev//stderr", "/dev/shm/a", "dev/null"]) == ["/dev/shm/a", "dev/null"]
    assert marked("/dev/null") == "/dev/null"


@pytest.mark.parametrize(("target", "cause"), [("full", r"directory\(\)"), ("fifo", "neither a file nor a folder")])
def test_nothing_is_placed_if_that_would_destroy_what_is_not_the_rules(tmp_path, target, cause):
    for name in ("full/precious", "staged/new", "other"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    os.mkfifo(tmp_path / "fifo")
    returner = Returner(str(tmp_path), tmp_path)
    with pytest.raises(InvalidError, match=cause):
        returner._place({tmp_path / "other": "first", tmp_path / "staged": target})
    assert os.listdir(tmp_path / "full") == ["precious"]
    assert not (tmp_path / "first").exists()
    returner._place({tmp_path / "staged": "full"}, folders={"full"})
    assert os.listdir(tmp_path / "full") == ["new"]


def test_timings_are_read_in_any_locale_and_among_stray_lines():
    text = "1 2,500 1,000 0,250\nbash: warning: x\n\n7 1 1 1\n1 a b c\n1 3.0 0 0\n"
    assert read_timings(text, {1}) == {1: [Timing(2.5, 1.25), Timing(3, 0)]}


def test_a_fault_in_bringing_one_job_back_fails_only_that_job(tmp_path, monkeypatch):
    monkeypatch.setattr(courier, "Watcher", Mock(**{"return_value.stop.return_value": []}))
    monkeypatch.setattr(courier, "Job", Mock())
    monkeypatch.setattr(Returner, "bring_back", Mock(side_effect=ValueError("odd")))
    told, failed = SimpleQueue(), threading.Event()
    carrier = courier.Courier(Mock(), "/", tmp_path, 1, lambda _, ending: told.put(ending), lambda _: failed.set())
    carrier._ended.put((errand("map"), SimpleNamespace(id="1_0", state="succeeded")))
    assert "ValueError('odd')" in told.get(timeout=10).failure
    assert not failed.is_set()
    carrier.stop()


@pytest.mark.parametrize(("between", "later"), [("running", 12), ("ended", 12), ("unwatched", 3600)])
def test_patience_starts_again_once_jobs_of_a_kind_may_have_run(monkeypatch, between, later):
    clock, lost, connection = Mock(), [], Mock()
    monkeypatch.setattr(watching, "time", clock)
    connection.get_once.return_value = SimpleNamespace(never=True, reason="x", message="no", clauses=[], workers=0)
    ended = Mock(index=0, state=JobState.SUCCEEDED, provisional=False, attempts=[Mock()])
    connection.job_pages.return_value = [[ended]]
    watcher = watching.Watcher(connection, 6, Mock(), lambda *loss: lost.append(loss))
    watcher.add(status := SimpleNamespace(id="1"), [errand("map")] * 2)

    def look(now, state=JobState.QUEUED):
        clock.monotonic.return_value, status.counts = now, {state: 1}
        watcher._ask_why(watcher._applications["1"])

    look(0)
    look(5)
    if between == "running":
        look(6, JobState.RUNNING)
    elif between == "ended":
        watcher._collect(watcher._applications["1"])
    look(later)
    assert not lost
    look(later + 6)
    assert lost


def test_a_comment_in_one_requirement_swallows_no_other():
    assert str(parse(all_of(["Cpus > 1 // big", None, "Memory > 1"]))) == str(parse("(Cpus > 1) && (Memory > 1)"))
    with pytest.raises(InvalidError, match="requirements"):
        all_of(["A) || (B", "C"])


def test_the_environment_that_a_rule_captures_is_not_sent(monkeypatch):
    from snakemake_executor_plugin_idlegrid._python import pickled

    monkeypatch.setenv("CLOUD_KEY", "hunter2")
    sent = pickled([os.environ, os.environb, os.environ.get], Relocation((), "/lab"))
    assert b"hunter2" not in sent
    assert pickle.loads(sent)[0] is os.environ


def errand(rule, *inputs, **needs):
    return Errand(rule, "", Needs(**needs), [[Task([], outputs=[f"{rule}-{'-'.join(inputs)}"])]], list(inputs))


def test_like_jobs_become_one_sweep_that_lists_shared_inputs_once(tmp_path):
    for name in ("reference", "a", "b"):
        (tmp_path / name).write_text(name)
    packer = Packer(str(tmp_path), tmp_path, "token")
    errands = [errand("map", "reference", "a"), errand("map", "a", priority=1), errand("map", "reference", "b")]
    urgent, alike = batches(map(packer.pack, errands))
    assert [parcel.errand for parcel in urgent + alike] == [errands[1], errands[0], errands[2]]
    check_workflow(workflow := submission_of(alike).workflow)
    step = workflow.steps["main"]
    assert [os.path.basename(file.path) for file in step.inputs] == ["reference"]
    assert [os.path.basename(file.path) for file in step.job_inputs["{index}"]["1"]] == ["job.sh", "b"]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abc"), st.booleans()), min_size=2, max_size=6))
@settings(max_examples=25)
def test_jobs_with_benchmarks_or_shared_logs_make_valid_sweeps(tmp_path_factory, jobs):
    packer = Packer("/lab", tmp_path_factory.mktemp("scratch"), "token")
    tasks = [Task([], outputs=[f"{n}.txt"], logs=logs, timed=timed) for n, (*logs, timed) in enumerate(jobs)]
    parcels = [packer.pack(Errand("map", "", Needs(), [[task]])) for task in tasks]
    sent = list(batches(parcels))
    assert sorted(parcels.index(parcel) for batch in sent for parcel in batch) == list(range(len(jobs)))
    for batch in sent:
        check_workflow(workflow := submission_of(batch).workflow)
        assert {parcel.errand.is_timed() for parcel in batch} == {"timings" in workflow.steps["main"].outputs}


def test_a_large_input_that_is_rewritten_with_its_old_time_is_hashed_again(tmp_path):
    packer, large, hashes = Packer(str(tmp_path), tmp_path, "token"), tmp_path / "large", set()
    for byte in (b"a", b"b"):
        (tmp_path / "draft").write_bytes(byte * 2**21)
        os.utime((tmp_path / "draft").replace(large), (0, 0))
        hashes.add(packer.pack(errand("map", "large")).files[-1].sha256)
    assert len(hashes) == 2


def test_a_file_with_the_token_is_not_sent(tmp_path):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "settings").write_text("key: s3cret")
    with pytest.raises(InvalidError, match=r"your token for the grid is in '.*settings'"):
        Packer(str(tmp_path), tmp_path / "scratch", "s3cret").pack(errand("map", "settings"))


def test_files_that_a_command_names_are_found_with_what_they_may_import(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("bin/a.py", "bin/b.py", "bin/big.dat", "bin/kit/__init__.py", "bin/kit/in/c.py", "two words", "c.ini"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    command = f"/bin/sh bin/a.py --with={tmp_path}/c.ini 'two words' bin absent"
    assert set(mentioned([command], [str(tmp_path)])) == {"bin/a.py", f"{tmp_path}/c.ini", "two words"}
    assert companions("bin/a.py") == ["bin/a.py", "bin/b.py", "bin/kit/__init__.py", "bin/kit/in/c.py"]
    assert list(listed("bin/*.dat, two words")) == ["bin/big.dat", "two words"]
    with pytest.raises(InvalidError, match="no file matches 'absent'"):
        list(listed("absent"))


def test_a_group_asks_for_its_largest_stage_and_holds_no_job_to_anothers_limit():
    from snakemake_executor_plugin_idlegrid._needs import together

    piped = [Needs(cpus=2, memory=10, timeout=60), Needs(cpus=1, memory=20, timeout=90, requirements="A")]
    last = Needs(cpus=2, memory=25, timeout=30, disk=5, requirements="B || C")
    assert together([piped, [last]]) == Needs(cpus=3, memory=30, timeout=120, requirements="(A) && (B || C)")
    with pytest.raises(InvalidError, match="one module"):
        together([[Needs(module="a")], [Needs(module="b")]])
