"""How a submit file's jobs share steps."""

import random

import pytest

from idlegrid_condor.steps import grouping
from idlegrid_model.placeholders import fill
from idlegrid_model.spec import Table
from idlegrid_model.sweeps import sweep_of
from tests.support.submit_files import jobs_of, read, step_of


def test_a_million_jobs_stay_a_range_and_are_never_listed():
    text = "arguments = $(Process) $(Step) $(Row)\noutput = $(Cluster)/$(JobId).out\n"
    text += "batch_name = $(Process)\nqueue 1000000"
    step = step_of(text, most_listed=0)
    assert (step.array, step.run) == ("0-999999", ["./run.sh", "{index}", "{index}", "0"])
    assert (step.transfer.stdout, step.values) == ("{cluster}/{cluster}.{index}.out", {})


def test_each_item_of_very_many_jobs_is_a_range():
    text = "arguments = $(a) $(Process)\nrequest_memory = $(a)\nqueue 1000000 a in (5, 6)"
    steps = read(text, most_listed=0).workflow.steps
    assert [(name, step.array, step.run[1:], step.memory) for name, step in steps.items()] == [
        ("main", "0-999999", ["5", "{index}"], "5M"),
        ("main2", "1000000-1999999", ["6", "{index}"], "6M"),
    ]


@pytest.mark.parametrize("many", [2, 50])
def test_items_are_columns_by_their_own_names(many, monkeypatch):
    monkeypatch.setattr(grouping, "MANY", many)
    step = step_of(
        "arguments = -i $(site).csv $(index)\noutput = $(Site)_$(Step)\nqueue 2 Site, index from (\nbog 3\nfen 4\n)"
    )
    assert (step.run[1:], step.transfer.stdout) == (["-i", "{Site}.csv", "{index_2}"], "{Site}_{step}")
    rows = [["bog", "3", "0"], ["bog", "3", "1"], ["fen", "4", "0"], ["fen", "4", "1"]]
    assert step.each_row == Table(["Site", "index_2", "step"], rows)


def test_like_jobs_of_several_statements_share_a_step_and_unlike_ones_do_not():
    text = "output = $(Process).out\narguments = a\nqueue\narguments = b\nqueue\n"
    text += "request_cpus = 2\nqueue\narguments = c\nqueue"
    first, second = read(text).workflow.steps.values()
    assert (first.each_row, first.transfer.stdout) == (Table(["arg1"], [["a"], ["b"]]), "{index}.out")
    assert (second.each_row, second.transfer.stdout) == (
        Table(["arg1", "process"], [["b", "2"], ["c", "3"]]),
        "{process}.out",
    )


@pytest.mark.parametrize("text", ["arguments = $INT(Cluster,%d)", "+Tag = $(Cluster)", "queue\nexecutable = b\nqueue"])
def test_a_cluster_that_is_computed_with_gets_a_number_now(text):
    reading = read(text)
    [warning] = reading.warnings
    assert warning.endswith(f"so $(Cluster) is {reading.workflow.steps['main'].values['cluster']}")
    assert read(text, cluster=17).warnings == []


def filled_jobs(workflow):
    for step in workflow.steps.values():
        sweep, transfer = sweep_of(step), step.transfer
        for position in range(len(sweep)):
            values = {"cluster": "1", **step.values, **sweep.values(position)}

            def texts(templates, values=values):
                return [template and fill(template, values) for template in templates]

            yield (
                int(values.get("process", values["index"])),
                texts(step.run),
                dict(zip(step.env, texts(step.env.values()), strict=True)),
                texts([transfer.stdin, transfer.stdout, transfer.stderr, transfer.log]),
                texts(transfer.inputs),
                transfer.outputs and texts(transfer.outputs),
                dict(zip(texts(transfer.remaps), texts(transfer.remaps.values()), strict=True)),
                texts(step.checkpoint),
                step.cpus,
            )


def random_file(chance):
    pieces = [
        *("$(Process)", "$(Cluster)", "$(Step)", "$(Row)", "$(a:)", "$(b:none)", "$(DOLLAR)", "{", "}", "w", "_"),
        *("{index}", "{{cluster}}", "{a}", "{process}", "{sign}", "{arg1}"),
        *chance.choice([(), (), ("$INT(Process,%02d)", "$Fn(a)")]),
    ]
    items = chance.choice([["p", "q.r", "7", "s/t"], ["p", "two words", "{index}", "$(Step)", "x,y", "{"]])

    def word():
        return "f" + "".join(chance.choices(pieces, k=chance.randint(1, 3)))

    def queue():
        rows = "\n".join(" ".join(chance.choices(items, k=2)) for _ in range(chance.randint(2, 4)))
        listed = chance.choice(["", f"a, b from (\n{rows}\n)", f"a in (\n{rows}\n)", f"b, a from [1:] (\n{rows}\n)"])
        return f"queue {chance.randint(1, 3)} {listed}"

    commands = [
        lambda: f"arguments = {word()} {chance.choice(pieces)} {word()}",
        lambda: f"arguments = \"'{word()} {word()}' {word()}\"",
        lambda: f"environment = \"A='{word()}' '{chance.choice(['B', word()])}=1'\"",
        lambda: f"{chance.choice(['input', 'output', 'error', 'log'])} = {word()}",
        lambda: f"transfer_input_files = {word()}, {chance.choice(pieces)}",
        lambda: f"transfer_output_files = {word()}\ncheckpoint_exit_code = 85",
        lambda: f'transfer_output_remaps = "{word()} = {word()}"',
        lambda: f"request_cpus = {chance.choice(['2', '1 + $(Row) / 2'])}",
        lambda: "getenv = true",
    ]
    blocks = ([*(command() for command in chance.sample(commands, 3)), queue()] for _ in range(chance.randint(1, 3)))
    return "\n".join(line for block in blocks for line in block)


@pytest.mark.parametrize(("many", "cluster"), [(2, None), (50, None), (2, 1)])
def test_the_steps_give_exactly_the_jobs_that_are_expanded_one_by_one(many, cluster, monkeypatch):
    monkeypatch.setattr(grouping, "MANY", many)
    chance, environment, compared = random.Random(f"{many} {cluster}"), {"E": "{index} ${a} {sign}"}, 0
    for _ in range(120):
        text = random_file(chance)
        workflow = read(text, environment=environment, cluster=cluster).workflow
        if workflow.steps["main"].values.get("cluster", "1") != "1":
            continue
        expected = [
            (
                *(job.process, job.command, job.environment, [job.stdin, job.stdout, job.stderr, job.log]),
                *(job.inputs, job.outputs, job.remaps, job.checkpoint, job.cpus),
            )
            for job in jobs_of(text, environment=environment)
        ]
        assert list(filled_jobs(workflow)) == expected, text
        compared += 1
    assert compared > 90
