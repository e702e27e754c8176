"""Whole Snakefiles give on the grid what they give locally."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.end_to_end.test_examples import prepared
from tests.support.snakemake import Study, files_in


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
def test_the_manuals_snippet_deletes_only_snakemakes_applications(study):
    study.write('rule one:\n    output: "a"\n    shell: "touch a"\n')
    study.run()
    study.grid.cli("submit", "--name", "other", "--", "true")
    manual = (Path(__file__).parents[3] / "docs/snakemake.md").read_text()
    (snippet,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    subprocess.run([sys.executable, "-c", snippet], env=study.env, check=True)
    assert [each["name"] for each in study.all_applications()] == ["other"]


@pytest.mark.slow
def test_the_blast_search_from_a_snakefile_has_the_hits_of_the_workflow_file(study, tmp_path):
    study.folder = prepared("blast", tmp_path, "ncbi-blast+", "mmseqs2-examples")
    study.run()
    assert Counter(rule for rule, _ in study.jobs()) == {"split": 1, "search": 16, "merge": 1}
    hits = (study.folder / "hits.tsv").rename(study.folder / "snakemake.tsv").read_bytes()
    study.grid.cli("run", "workflow.yaml", cwd=study.folder)
    assert hits == (study.folder / "hits.tsv").read_bytes() == (study.folder / "serial.tsv").read_bytes() != b""
