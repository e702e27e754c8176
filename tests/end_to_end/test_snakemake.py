"""Snakefiles on a sandboxed worker, which sees neither their folder nor Snakemake."""

import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest

from tests.end_to_end.test_examples import prepared
from tests.support.grid import running_grid
from tests.support.snakemake import Study
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def empty_grid(servers, tmp_path_factory):
    with running_grid(servers, tmp_path_factory.mktemp("grid"), workers=0) as grid:
        yield grid


@pytest.fixture
def study(empty_grid, tmp_path):
    # The Python that runs Snakemake here, without its packages.
    python = Path(sys.base_prefix)
    options = ("--sandbox", "strict", "--cpus", "4", "--share", python)
    worker = empty_grid.start_worker("bare", *options, prefix=("env", f"PATH={python}/bin:/usr/bin:/bin"))
    study = Study(empty_grid, tmp_path / "lab" / "study")
    study.folder.mkdir(parents=True)
    wait_until(lambda: [each for each in study.rest.json("GET", "/workers") if each["state"] == "idle"], timeout=60)
    yield study
    worker.terminate()
    worker.wait()


def files_in(folder):
    paths = (path for path in folder.rglob("*") if not any(part.startswith(".snakemake") for part in path.parts))
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in paths}


def test_a_small_snakefile_runs_on_the_grid(grid, tmp_path):
    study = Study(grid, tmp_path / "study")
    study.write(
        """
        rule shout:
            input: "word.txt"
            output: "loud/word.txt"
            shell: "tr a-z A-Z < {input} > {output}; echo $IDLEGRID_JOB"
        """,
        **{"word.txt": "hello\n"},
    )
    said = study.run()
    ((_, job),) = study.jobs()
    assert study.read("loud/word.txt") == "HELLO\n"
    assert f"\n{job['id']}\n" in said


@pytest.mark.slow
def test_secrets_devices_folders_and_paths_that_are_data_are_left_alone(study):
    study.write(
        f"""
        from os import environ

        type(workflow.spawned_job_args_factory).get_storage_provider_envvars = lambda self: dict(S3_KEY="hunter2")

        rule all:
            input: "quiet.txt", "environment.txt", "names.txt", "listed.txt", "careless.txt"

        rule quiet:
            input: "/dev/null"
            output: "quiet.txt"
            log: "/dev/null"
            shell: "echo {{input}} {{log}} > {{output}}"

        rule environment:
            output: "environment.txt"
            run:
                Path(output[0]).write_text(" ".join(environ.get(name, "-") for name in ("S3_KEY", "MINE", "ASKED")))

        rule names:
            input: "list.txt"
            output: "names.txt"
            shell: "sed 's#{study.folder}/##' {{input}} > {{output}}; echo {study.folder}/b.bam >> {{output}}"

        rule listed:
            input: "{study.folder}/list.txt"
            output: "listed.txt"
            shell: "echo {{input}} > {{output}}"

        rule careless:
            output: "careless.txt"
            log: "mine"
            shell: "mkdir mine; touch mine/new {{output}}"
        """,
        **{"list.txt": f"{study.folder}/a.bam\n", "mine/precious": "x"},
    )
    study.env |= {"MINE": "private", "ASKED": "given"}
    said = study.run("--keep-going", "--envvars", "ASKED", status=1)
    assert study.read("quiet.txt") == "/dev/null /dev/null\n"
    assert study.read("environment.txt") == "- - given"
    assert study.read("names.txt") == f"a.bam\n{study.folder}/b.bam\n"
    assert said.count("holds a path under") == said.count("the output ./listed.txt holds a path under /job/root") == 1
    assert "only an output in `directory()` may replace it" in said
    assert study.read("mine/precious") == "x"


ORDINARY = {
    "Snakefile": """
        import csv
        import arithmetic

        configfile: "config.yaml"
        envvars: "GREETING"
        localrules: here

        with open("samples.tsv") as table:
            SAMPLES = {row["name"]: row for row in csv.DictReader(table, delimiter="\\t")}
        ORDER = "-r"

        rule all:
            input: "total.txt", "here.txt", "tree.txt", "done.flag", "piped.txt", "second.txt", "bash.txt", "link.txt"

        include: "rules/samples.smk"

        def doubled(number):
            return arithmetic.times(number, 2)

        rule total:
            input: counts=expand("counts/{sample}.txt", sample=SAMPLES)
            output: "total.txt"
            run:
                total = sum(int(open(path).read().split()[0]) for path in input.counts)
                Path(output[0]).write_text(f"{doubled(total)} {config['unit']}\\n")
                shell("echo {total} {config[scale]} | tr ' ' '\\\\n' | sort {ORDER} >> {output}")

        rule here:
            output: "here.txt"
            shell: "ls Snakefile config.yaml > {output}"

        checkpoint scatter:
            output: directory("tree")
            shell: "mkdir -p tree/empty/inner; for n in 1 2 3; do echo $n > tree/$n.txt; done; echo h > tree/.hidden"

        rule square:
            input: "tree/{n}.txt"
            output: "squares/{n}.txt"
            shell: "sh scripts/square.sh {input} > {output}"

        def squares(wildcards):
            folder = checkpoints.scatter.get().output[0]
            return expand("squares/{n}.txt", n=sorted(glob_wildcards(folder + "/{n}.txt").n))

        rule gather:
            input: squares=squares, tree="tree"
            output: "tree.txt"
            shell: "cat {input.squares} > {output}; find {input.tree} ! -name '.snake*' | sort >> {output}"

        rule flag:
            output: touch("done.flag"), directory("nothing")
            shell: "mkdir nothing"

        rule produce:
            output: pipe("numbers.pipe")
            shell: "seq 100000 > {output}"

        rule consume:
            input: "numbers.pipe"
            output: "piped.txt"
            shell: "wc -l < {input} > {output}"

        rule first:
            output: temp("first.txt"), "kept.txt"
            group: "pair"
            shell: "echo $GREETING | tee {output} > /dev/null"

        rule second:
            input: "first.txt"
            output: protected("second.txt")
            group: "pair"
            shell: "rev {input} > {output}"

        rule bash:
            input: table="samples.tsv"
            output: "bash.txt"
            params: word="two words"
            script: "scripts/lines.sh"

        rule link:
            input: "samples.tsv"
            output: "link.txt"
            shell: "ln -s {input} {output}"
        """,
    "rules/samples.smk": """
        rule clean:
            input: lambda wildcards: SAMPLES[wildcards.sample]["file"]
            output: temp("clean/{sample}.txt")
            log: "logs/{sample}.log"
            params: name=lambda wildcards: wildcards.sample
            shell: "sort {input:q} > {output:q}; echo {params.name:q} '{{index}}' > {log:q}"

        rule count:
            input: text="clean/{sample}.txt"
            output: "counts/{sample}.txt"
            params: scale=config["scale"], again=lambda wildcards, input: input.text
            script: "../scripts/count.py"
        """,
    "scripts/count.py": """
        from counting import lines_in

        with open(snakemake.output[0], "w") as file:
            number = lines_in(snakemake.params.again) * snakemake.params.scale
            print(number, snakemake.wildcards.sample, snakemake.config["unit"], snakemake.rule, file=file)
        """,
    "scripts/counting.py": "def lines_in(path):\n    return len(open(path).readlines())\n",
    "scripts/square.sh": 'n=$(cat "$1"); echo $((n * n))\n',
    "scripts/lines.sh": "echo $(wc -l ${snakemake_input[table]}) ${snakemake_params[word]} > bash.txt\n",
    "arithmetic.py": "def times(a, b):\n    return a * b\n",
    "config.yaml": "scale: 1\nunit: lines\n",
    "samples.tsv": "name\tfile\nplain\tdata/a.txt\nit's [a] $x*é\tdata/b c.txt\n",
    "data/a.txt": "b\na\n",
    "data/b c.txt": "z\ny\nx\n",
}


@pytest.mark.slow
def test_an_ordinary_workflow_gives_what_it_gives_locally_and_reruns_only_what_changed(study, tmp_path):
    local = Study(study.grid, tmp_path / "local" / "study")
    for each in (study, local):
        each.write(**ORDINARY)
        each.env |= {"GREETING": "it's {index}", "PYTHONDONTWRITEBYTECODE": "1"}
    options = ("--config", "scale=10")
    local.run(*options, how=("--cores", "2", "--force-use-threads"))
    study.run(*options)
    assert files_in(study.folder) == files_in(local.folder)
    assert study.read("total.txt") == "100 lines\n50\n10\n"
    assert not (study.folder / "second.txt").stat().st_mode & 0o222
    jobs = study.jobs()
    assert len(jobs) == 15
    assert "here" not in dict(jobs)
    assert {job["attempts"][0]["worker"] for _, job in jobs} == {"bare"}
    assert [each["path"].rpartition("/")[2] for each in dict(jobs)["pair_first_second"]["attempts"][0]["outputs"]] == [
        "kept.txt",
        "second.txt",
    ]

    assert "Nothing to be done" in study.run(*options)
    study.write(**{"data/a.txt": "c\nb\na\n"})
    study.run(*options)
    again = [(rule, job["params"]["wildcards"]) for rule, job in study.jobs()]
    assert again == [("clean", "sample=plain"), ("count", "sample=plain"), ("total", "")]
    assert study.read("total.txt").startswith("120 lines\n")


FEATURES = {
    "Snakefile": """
        rule all:
            input: expand("{kind}/{n}", kind=["tree", "flag", "script", "run", "second", "piped"], n=range(3)),
                   "shared/1-11", "shared/11-1", "shared/2-2"

        rule tree:
            output: directory("tree/{n,[0-9]}")
            log: "logs/tree{n}"
            benchmark: repeat("timed/tree{n}.tsv", 2)
            shell: "mkdir -p {output}; echo {wildcards.n} | tee {output}/file > {log}; sleep 0.$(({wildcards.n} * 2))"

        rule flag:
            output: touch("flag/{n}"), temp("temp/{n}")
            shell: "echo {wildcards.n} > {output[1]}"

        rule with_script:
            output: "script/{n}"
            benchmark: "timed/script{n}.tsv"
            script: "write.py"

        rule with_run:
            output: "run/{n}"
            benchmark: "timed/run{n}.tsv"
            run:
                Path(output[0]).write_text(wildcards.n)

        rule first:
            output: temp("first/{n}")
            group: "pair"
            benchmark: "timed/first{n}.tsv"
            shell: "echo first {wildcards.n} > {output}"

        rule second:
            input: "first/{n}"
            output: "second/{n}"
            log: "logs/second{n}"
            group: "pair"
            benchmark: "timed/second{n}.tsv"
            shell: "rev {input} | tee {log} > {output}"

        rule produce:
            output: pipe("pipes/{n}")
            shell: "seq {wildcards.n} > {output}"

        rule consume:
            input: "pipes/{n}"
            output: "piped/{n}"
            shell: "wc -l < {input} > {output}"

        rule shared:
            output: "shared/{a}-{b}"
            log: "logs/shared{a}{b}"
            shell: "echo {wildcards.a} > {output}; echo done > {log}"
        """,
    "write.py": "open(snakemake.output[0], 'w').write(snakemake.wildcards.n)\n",
}


@pytest.mark.slow
def test_each_feature_works_with_several_jobs_ready_together(study, tmp_path):
    local = Study(study.grid, tmp_path / "local" / "study")
    for each in (study, local):
        each.write(**FEATURES)
    local.run(how=("--cores", "2", "--force-use-threads"))
    study.run()
    here, there = files_in(local.folder), files_in(study.folder)
    assert there.keys() == here.keys()
    assert [path for path in here if here[path] != there[path] and not path.startswith("timed/")] == []
    for n in range(3):
        seconds = [float(line.split()[0]) for line in study.read(f"timed/tree{n}.tsv").splitlines()[1:]]
        assert [each >= n / 5 for each in seconds] == [True, True]
    sizes = [(rule, len(study.rest.jobs(id))) for rule, id in study.applications()]
    assert sorted(size for rule, size in sizes if rule == "shared") == [1, 2]
    assert [size for rule, size in sizes if rule != "shared"] == [3] * 6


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
def test_the_manuals_snippet_deletes_only_snakemakes_applications(study):
    study.write('rule one:\n    output: "a"\n    shell: "touch a"\n')
    study.run()
    study.grid.cli("submit", "--name", "other", "--", "true")
    manual = (Path(__file__).parents[2] / "docs/snakemake.md").read_text()
    (snippet,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    subprocess.run([sys.executable, "-c", snippet], env=study.env, check=True)
    assert [each["name"] for each in study.all_applications()] == ["other"]


@pytest.mark.slow
def test_a_job_that_misses_a_file_is_told_how_to_declare_it(study):
    study.write(
        """
        rule all:
            input: "plain.txt", "logged.txt", "other.txt"

        rule plain:
            output: "plain.txt"
            script: "reads.py"

        rule logged:
            output: "logged.txt"
            log: "logged.log"
            shell: "cat ref.t?t 2> {log} > {output}"

        rule other:
            output: "other.txt"
            shell: "nosuchtool"
        """,
        **{"ref.txt": "x", "reads.py": "open('ref.txt')\n"},
    )
    said = study.run("--keep-going", status=1)
    assert said.count("failed on bare") == 3
    assert said.count("add that to `input:` or idlegrid_inputs") == 2


@pytest.mark.slow
def test_absolute_and_parent_paths_work_although_the_worker_sees_none_of_them(study, tmp_path):
    far = tmp_path / "far"
    study.write(
        f"""
        FAR = "{far}"

        rule all:
            input: "../up/shell.txt", FAR + "/out/run.txt", "script.txt", "blind.txt", "wrapped.txt", "grown.txt"

        rule with_shell:
            input: "../near.txt", index=multiext(FAR + "/genome", ".1", ".2")
            output: "../up/shell.txt"
            params: prefix=FAR + "/genome"
            shell:
                "cat {{input[0]}} > {{output}}; (cd {{resources.tmpdir}}; cat {{params.prefix}}.[12]) >> {{output}};"
                "cat {{workflow.basedir}}/notes.txt extra/*.dat >> {{output}}"

        rule with_run:
            input: FAR + "/genome.1"
            output: FAR + "/out/run.txt"
            params: again=Path(FAR) / "genome.1"
            run:
                os.chdir("/")
                Path(output[0]).write_text(open(input[0]).read() + params.again.read_text())

        rule with_script:
            input: FAR + "/genome.2"
            output: "script.txt"
            script: "copy.sh"

        rule wrapped:
            input: FAR + "/genome.2"
            output: "wrapped.txt"
            log: "wrapped.log"
            wrapper: "file:" + FAR + "/wrapper"

        rule grow:
            input: "notes.txt"
            output: update("grown.txt")
            shell: "cat {{input}} >> {{output}}"

        rule blind:
            output: "blind.txt"
            shell:
                "(ls $(echo {str(study.folder).replace("/", "%")} | tr % /) || echo no folder; "
                "python3 -c 'import snakemake' || echo no snakemake) > {{output}};"
                "env; cat $(find /job -type f)"
        """,
        **{
            "grown.txt": "old\n",
            "../near.txt": "near\n",
            "notes.txt": "notes\n",
            "extra/more.dat": "more\n",
            "copy.sh": "cp ${snakemake_input[0]} ${snakemake_output[0]}\n",
            f"{far}/genome.1": "one\n",
            f"{far}/genome.2": "two\n",
            f"{far}/wrapper/environment.yaml": "dependencies: []\n",
            f"{far}/wrapper/wrapper.py": """
                from snakemake.shell import shell
                shell("cp -v {snakemake.input} {snakemake.output}" + snakemake.log_fmt_shell())
                """,
        },
    )
    said = study.run("--forceall", "--idlegrid-inputs", "extra/*.dat")
    assert study.read("../up/shell.txt") == "near\none\ntwo\nnotes\nmore\n"
    assert (far / "out/run.txt").read_text() == "one\none\n"
    assert study.read("script.txt") == study.read("wrapped.txt") == "two\n"
    assert "wrapped.txt" in study.read("wrapped.log")
    assert study.read("grown.txt") == "old\nnotes\n"
    assert study.read("blind.txt") == "no folder\nno snakemake\n"
    assert "IDLEGRID_WORKER=bare" in said
    assert study.grid.token not in said


@pytest.mark.slow
def test_a_workflow_with_modules_runs_in_another_directory(study):
    study.write(
        **{
            "workflow/Snakefile": """
                shell.prefix("set -e; export MOOD=calm; ")

                class Sample:
                    def __init__(self, name):
                        self.name = name

                SAMPLE = Sample("ada")

                module kit:
                    snakefile: "kit/Snakefile"
                    config: {"word": "inner"}

                use rule * from kit as kit_*

                rule last:
                    default_target: True
                    input: "shell.txt", "run.txt", notes=workflow.source_path("notes.txt")
                    output: "last.txt"
                    run:
                        names = expand("{name}!", name=[SAMPLE.name])
                        shell("cat {input} > {output}; echo $MOOD {names} >> {output}")
                """,
            "workflow/kit/Snakefile": """
                def shout():
                    return config["word"].upper()

                rule with_shell:
                    output: "shell.txt"
                    params: word=config["word"]
                    shell: "echo $MOOD {params.word} > {output}"

                rule with_run:
                    output: "run.txt"
                    run:
                        Path(output[0]).write_text(shout() + "\\n")
                """,
            "workflow/notes.txt": "notes\n",
        }
    )
    study.run("--directory", "../elsewhere", "--shared-fs-usage", "none")
    assert study.read("../elsewhere/last.txt") == "calm inner\nINNER\nnotes\ncalm ada!\n"


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "interpreter"), [("R", "Rscript"), ("jl", "julia")])
def test_a_script_reaches_its_interpreter_behind_snakemakes_preamble(study, suffix, interpreter):
    study.write(
        f"""
        rule fit:
            input: "{study.folder}/data.txt"
            output: "seen.txt"
            script: "fit.{suffix}"
        """,
        **{f"fit.{suffix}": "# é\n", "data.txt": "", interpreter: '#!/bin/bash\ncp "${!#}" seen.txt\n'},
    )
    (study.folder / interpreter).chmod(0o755)
    study.grid.cli("module", "add", suffix.lower(), study.folder / interpreter)
    study.run("--idlegrid-module", suffix.lower())
    preamble, source = study.read("seen.txt").split("preamble end #########")
    assert f"/job/root{study.folder}/data.txt" in preamble
    assert source.strip() == "# é"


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
def test_failures_are_explained_leave_their_logs_and_no_outputs_and_are_retried(study):
    study.write(
        """
        rule all:
            input: "broken.txt", "lazy.txt", "raises.txt", "flaky.txt", "greedy.txt", "drained.txt"

        rule broken:
            output: "broken.txt"
            log: "logs/one.log", "logs/two.log"
            shell: "echo half > {output}; printf 'a\\\\0b' > {log[0]}; echo said; echo 'out of cheese' >&2; exit 7"

        rule lazy:
            output: "lazy.txt"
            log: "logs/lazy.log"
            shell: "echo tried > {log}"

        rule raises:
            output: "raises.txt"
            run:
                raise ValueError("no such " + "planet")

        rule flaky:
            output: "flaky.txt"
            resources: tries=lambda wildcards, attempt: attempt
            shell: "[ {resources.tries} = 2 ]; echo {resources.tries} > {output}"

        rule greedy:
            output: "greedy.txt"
            resources: mem_mb=50
            shell: "python3 -c 'import time; x = b\\"x\\" * 300_000_000; time.sleep(60)'"

        rule dry:
            output: pipe("dry.pipe")
            shell: "echo 'no water' >&2; false"

        rule drained:
            input: "dry.pipe"
            output: "drained.txt"
            shell: "cat {input} > {output}"
        """
    )
    said = study.run("--keep-going", "--retries", "1", status=1)
    assert [path.name for path in study.folder.glob("*.txt")] == ["flaky.txt"]
    assert study.read("flaky.txt") == "2\n"
    assert [study.read(f"logs/{name}.log") for name in ("one", "two", "lazy")] == ["a\0b", "", "tried\n"]
    broken = [job for rule, job in study.jobs() if rule == "broken"]
    assert [(job["state"], job["exit_code"]) for job in broken] == [("failed", 7)] * 2
    for text in (
        f"Job {broken[0]['id']} failed on bare: exit-code",
        "    out of cheese",
        "\nsaid\n",
        "the rule did not make its output ./lazy.txt",
        "ValueError: no such planet",
        "out-of-memory",
        "    no water",
    ):
        assert text in said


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


NOTEBOOK = '{"cells": [], "metadata": {"language_info": {"name": "python"}}, "nbformat": 4, "nbformat_minor": 5}'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "options", "cause"),
    [
        ('notebook: "a.py.ipynb"', (), "rule late cannot run on idlegrid: `notebook:` is not supported"),
        ("run:\n        print(rules.early.output)", (), "rule late cannot run on idlegrid: it uses `rules`"),
        ('resources: idlegrid_modul="x"\n    shell: "true"', (), "did you mean 'idlegrid_module'?\n"),
        ('resources: idlegrid_module="absent"\n    shell: "true"', (), "there is no module 'absent'"),
        ('resources: idlegrid_requirements="Memory >"\n    shell: "true"', (), "requirements"),
        ('shell: "true"', ("--immediate-submit", "--notemp"), "does not support --immediate-submit"),
        ('shell: "true"', ("--envvars", "IDLEGRID_TOKEN"), "your token for the grid is in"),
    ],
)
def test_what_cannot_work_is_refused_before_any_job_runs(grid, tmp_path, body, options, cause):
    study = Study(grid, tmp_path / "study")
    study.env |= {"IDLEGRID_URL": grid.url, "IDLEGRID_TOKEN": grid.token}
    early = 'rule early:\n    output: "a"\n    shell: "touch a"\n'
    study.write(f'rule late:\n    input: "a"\n    output: "b"\n    {body}\n{early}', **{"a.py.ipynb": NOTEBOOK})
    said = study.run(*options, status=1)
    assert cause in said
    assert ("`localrule: True`" in said) == body.startswith(("notebook", "run"))
    assert "Traceback" not in said
    assert study.applications() == []


SLEEPERS = """
    rule all:
        input: expand("out/{n}.txt", n=range(config["jobs"]))

    rule sleeper:
        output: "out/{n}.txt"
        shell: "echo {wildcards.n} > {output}; sleep {config[seconds]}"
    """


def running(study):
    return [each for each in study.all_applications() if each["counts"].get("running")]


@pytest.mark.slow
def test_ctrl_c_cancels_the_jobs_on_the_grid(study):
    study.write(SLEEPERS)
    process = study.start("--config", "jobs=6", "seconds=300")
    wait_until(lambda: running(study), timeout=90)
    process.send_signal(signal.SIGINT)
    study.finish(process, status=1)
    assert [job["state"] for _, job in study.jobs()] == ["cancelled"] * 6
    assert not list(study.folder.glob("out/*"))


@pytest.mark.slow
def test_it_rides_out_a_killed_api(study):
    study.write(SLEEPERS)
    process = study.start("--jobs", "4", "--config", "jobs=12", "seconds=1")
    wait_until(lambda: running(study), timeout=90)
    psutil.Process(study.grid.pid("api")).kill()
    study.finish(process)
    assert [study.read(f"out/{n}.txt") for n in range(12)] == [f"{n}\n" for n in range(12)]
    assert len(study.jobs()) == 12


@pytest.mark.slow
def test_a_thousand_jobs_are_a_few_applications(study):
    study.write(SLEEPERS)
    study.run("--quiet", "--config", "jobs=1000", "seconds=0")
    assert [study.read(f"out/{n}.txt") for n in range(1000)] == [f"{n}\n" for n in range(1000)]
    assert len(study.applications()) <= 50


@pytest.mark.slow
def test_the_blast_search_from_a_snakefile_has_the_hits_of_the_workflow_file(study, tmp_path):
    study.folder = prepared("blast", tmp_path, "ncbi-blast+", "mmseqs2-examples")
    study.run()
    assert Counter(rule for rule, _ in study.jobs()) == {"split": 1, "search": 16, "merge": 1}
    hits = (study.folder / "hits.tsv").rename(study.folder / "snakemake.tsv").read_bytes()
    study.grid.cli("run", "workflow.yaml", cwd=study.folder)
    assert hits == (study.folder / "hits.tsv").read_bytes() == (study.folder / "serial.tsv").read_bytes() != b""
