"""The decisions of the Snakemake plugin, and its wrapper under a real bash."""

import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idlegrid import InvalidError
from idlegrid._snakemake.errands import Command, Errand, Needs, Task, Timing
from idlegrid._snakemake.places import ROOT_MARK, Relocation, in_job
from idlegrid._snakemake.returning import read_timings, split_logs
from idlegrid._snakemake.sending import Packer, batches, submission_of
from idlegrid._snakemake.wrapper import script_for
from idlegrid_model.checks import check_workflow
from snakemake_executor_plugin_idlegrid._mentions import companions, listed, mentioned


@pytest.mark.parametrize(
    "marked",
    [
        "cat @/data/ref.fa @/data/ref.fa.fai '@/data/two words.txt' > @/out/a.txt",
        "align --index=@/data/ref -I@/data @/data/ref.* @/data/*.fa -T @/out/scratch",
        "cd @/home/ada/study; PATH=@/home/ada/study/bin:/usr/bin ls @/home/ada/study/",
        "/usr/bin/awk '/^>/' /data/other /data/ref.fasta /home/ada/study2 /out/deep/er 2>/dev/null",
        "curl https://host/data/ref.fa; cat ./data/ref.fa $HOME/data/ref.fa ${A}/data/ref.fa ~/data/ref.fa",
    ],
)
def test_only_the_jobs_own_absolute_paths_are_moved_and_only_once(marked):
    relocate = Relocation(["/data/ref.fa", "/data/two words.txt", "near.txt"], ["/out/a.txt"], ["/home/ada/study"])
    expected = marked.replace("@", ROOT_MARK)
    assert relocate(marked.replace("@", "")) == relocate(expected) == expected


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


def test_timings_are_read_in_any_locale():
    assert read_timings("1 2,500 1,000 0,250\n1 3.0 0 0\n") == {1: [Timing(2.5, 1.25), Timing(3, 0)]}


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
