"""Where a rule's files, paths and scripts are on the worker."""

import pytest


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
