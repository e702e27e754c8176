"""`idlegrid graph`, as far as it needs no grid."""

import json

import pytest

import idlegrid
from idlegrid._graphs import draw, outline_of_application
from idlegrid._submission.local_files import LocalDisk
from idlegrid_model.states import JobState, Verdict
from idlegrid_model.views import StepStatus

WORKFLOW = """
steps:
  align: {each_line: samples.txt, run: [./align, "{line}"], inputs: [genome.fa], outputs: ["{line}.sam"]}
  sort: {each_job: align, max_running: 2, run: [sort], outputs: ["{line}.bam"]}
  call: {needs: sort, each_file: "*.bam", run: [call]}
  end: {needs: call, when: max(call.score) > 0.5, until: iteration == 3, run: [polish]}
  evolve: {needs: sort, workflow: generation.yaml, until: best > 0.9, max_iterations: 20}
  report: {always: true, run: [report]}
"""
GENERATION = "steps: {score: {array: 1-1000, run: [score]}, breed: {needs: score, run: [breed]}}"


@pytest.fixture
def workflow(write):
    write("samples.txt", "a\nb\nc\n")
    write("generation.yaml", GENERATION)
    return write("workflow.yaml", WORKFLOW)


def test_a_file_is_drawn_in_mermaid_without_its_inputs(cli, workflow):
    status, out, err = cli("graph", "workflow.yaml")
    assert (status, err) == (0, "")
    assert out.splitlines() == [
        "flowchart TD",
        '  s1[["align<br/>3 jobs"]]',
        '  s2[["sort<br/>3 jobs<br/>2 at a time"]]',
        '  s3[["call<br/>each #42;.bam"]]',
        '  s4{{"end<br/>when max(call.score) #62; 0.5"}}',
        '  subgraph s5 ["evolve, until best #62; 0.9, at most 20 times"]',
        '    s6[["score<br/>1,000 jobs"]]',
        '    s7["breed"]',
        "    s6 --> s7",
        "  end",
        '  s8["report<br/>always"]',
        '  s1 ==>|"item by item"| s2',
        "  s2 --> s3",
        "  s3 --> s4",
        '  s4 -->|"until iteration == 3, at most 100 times"| s4',
        "  s2 --> s5",
        "  s4 -.-> s8",
        "  s5 -.-> s8",
    ]
    assert idlegrid.graph(workflow) == out


def test_in_dot_edges_end_at_a_sub_workflows_border(cli, workflow):
    drawn = json.loads(cli("graph", "workflow.yaml", "--format", "dot", "--json")[1])
    lines = [line.strip() for line in drawn["text"].splitlines()]
    assert {
        "subgraph cluster_s5 {",
        r'graph [label="evolve\nuntil best > 0.9, at most 20 times", style=rounded]',
        r's1 [label="align\n3 jobs", shape=box3d]',
        's1 -> s2 [penwidth=3, label=" item by item"]',
        "s2 -> s6 [lhead=cluster_s5]",
        "s7 -> s8 [style=dashed, ltail=cluster_s5]",
    } <= set(lines)


def test_a_sweep_whose_file_is_missing_is_drawn_without_its_size(cli, workflow):
    workflow.with_name("samples.txt").unlink()
    status, out, err = cli("graph", "workflow.yaml")
    assert status == 0
    assert "align<br/>each line" in out
    assert "1,000 jobs" in out
    assert "warning: workflow.yaml:3" in err


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("a: {run: x, needs: b}, b: {run: x, needs: a}", "cycle: a -> b -> a"),
        ("a: {run: x, max_iterations: 3}", "workflow.yaml:1: step 'a': max_iterations bounds a loop"),
    ],
)
def test_a_wrong_file_is_refused(cli, write, steps, message):
    write("workflow.yaml", f"steps: {{{steps}}}")
    status, out, err = cli("graph", "workflow.yaml")
    assert (status, out) == (2, "")
    assert message in err


def test_parameters_need_no_values_and_their_files_are_not_read(cli, write, monkeypatch):
    monkeypatch.setattr(LocalDisk, "hashes", lambda *_: pytest.fail("a file was hashed"))
    write("a.mol"), write("b.mol")
    text = """
    parameters: {ligands: {type: files}, big: {type: file, default: absent.bin}, n: {type: integer}}
    steps:
      dock: {each_file: "{ligands}", run: [dock, "{big}"]}
      rank: {each_job: dock, run: [rank]}
      again: {needs: rank, array: "1-{n}", when: "size(rank) > {n}", run: [again]}
    """
    write("workflow.yaml", text)
    labels = [line.split('"')[1] for line in cli("graph", "workflow.yaml", "--format=dot")[1].splitlines()[4:7]]
    assert labels == [r"dock\neach {ligands}", r"rank\neach {ligands}", r"again\narray 1-{n}\nwhen size(rank) > {n}"]
    out = cli("graph", "workflow.yaml", "--format=dot", "--set", "ligands=*.mol", "--set", "n=5")[1]
    labels = [line.split('"')[1] for line in out.splitlines()[4:7]]
    assert labels == [r"dock\n2 jobs", r"rank\n2 jobs", r"again\n5 jobs\nwhen size(rank) > 5"]


def test_an_unknown_format_is_refused(workflow):
    with pytest.raises(idlegrid.InvalidError, match="they are mermaid and dot"):
        idlegrid.graph(workflow, format="png")


def test_users_text_stays_text():
    when = 'a.x == "<b>`$$\\\\N &lt; _i_ %%\u202e"\n|| false'
    workflow = {"steps": {"a": {"run": "x"}, "b": {"needs": "a", "run": "x", "when": when}}}
    mermaid = "#34;#60;b#62;#96;#36;#8288;#36;#92;#92;N #38;lt#59; #95;i#95; #37;#37;#92;u202e#34; #124;#124; false"
    assert f'{{{{"b<br/>when a.x == {mermaid}"}}}}' in idlegrid.graph(workflow)
    assert r'"b\nwhen a.x == \"<b>`$$\\\\N &amp;lt; _i_ %%\\u202e\" || false"' in idlegrid.graph(workflow, format="dot")


def test_words_that_mermaid_reads_even_within_quotes_are_broken():
    step = {"run": "x", "until": r'direction == "direction TB\n fa:fa-x"'}
    assert "#34;direction#32;TB#92;#8288;n fa#58;#8288;fa-x#34;" in idlegrid.graph({"steps": {"a": step}})


def status(name, verdict=None, needs=(), sweep=False, until=None, iterations=0, **counts):
    counts = {JobState(state): number for state, number in counts.items()}
    loop = {"until": until, "iterations": iterations, "unfolds": bool(until)}
    return StepStatus(
        name=name, needs=needs, final=False, sweep=sweep, outputs=[], counts=counts, verdict=verdict, **loop
    )


def test_an_application_shows_each_steps_state_and_a_loops_latest_iteration():
    steps = [
        status("tolerant", Verdict.SUCCEEDED, sweep=True, succeeded=9, failed=1),
        status("broken", Verdict.UNSUCCESSFUL, failed=1),
        status("unwanted", Verdict.BYPASSED, skipped=1),
        status("halve", Verdict.SUCCEEDED, until="left < 3", iterations=2, succeeded=2),
        status("halve.1", Verdict.SUCCEEDED, succeeded=1),
        status("halve.2", Verdict.SUCCEEDED, succeeded=1),
        status("evolve", until="done", iterations=2, succeeded=4, running=1, waiting=2),
        status("evolve.1.score", Verdict.SUCCEEDED, sweep=True, succeeded=2),
        status("evolve.1.breed", Verdict.SUCCEEDED, ["evolve.1.score"], succeeded=1),
        status("evolve.2.score", sweep=True, succeeded=1, running=1),
        status("evolve.2.breed", None, ["evolve.2.score"], waiting=1),
    ]
    lines = [line.strip() for line in draw(outline_of_application(steps), "mermaid").splitlines()]
    assert [line for line in lines[1:] if not line.startswith("classDef")] == [
        's1[["tolerant<br/>9 succeeded, 1 failed"]]',
        's2["broken<br/>failed"]',
        's3["unwanted<br/>skipped"]',
        's4["halve<br/>iteration 2<br/>succeeded"]',
        'subgraph s5 ["evolve, iteration 2, running, until done"]',
        's6[["score<br/>1 running, 1 succeeded"]]',
        's7["breed<br/>waiting"]',
        "s6 --> s7",
        "end",
        's4 -->|"until left #60; 3"| s4',
        "class s1,s4 succeeded",
        "class s6 running",
        "class s2 failed",
        "class s3 skipped",
    ]
