"""`idlegrid plan`: tables of costs, charts, and workflows on a real grid."""

import itertools
import json
import math
import secrets
from xml.etree import ElementTree

import pytest

import idlegrid
from idlegrid._plans import Placement, Plan
from tests.idlegrid.scripts import gate
from tests.idlegrid_planning.graphs import PAPER
from tests.support.waiting import wait_until

GAP = {"compute": {"a": [1, 50], "b": [50, 5], "c": [50, 4]}, "edges": [["a", "b", 10]]}
HOSTILE = '</text><script>&"\x1b[2J\x00\ufffe\u202e'


def elements(svg, tag):
    return list(ElementTree.fromstring(svg).iter(f"{{http://www.w3.org/2000/svg}}{tag}"))


def test_the_papers_table_gets_a_valid_schedule_that_beats_the_papers(cli, write):
    status, out, _ = cli("plan", "--costs", str(write("costs.json", json.dumps(PAPER))), "--json")
    plan = json.loads(out)
    slots = plan["schedule"]
    assert (status, slots.keys()) == (0, PAPER["compute"].keys())
    assert max(slot["end"] for slot in slots.values()) == plan["makespan"] <= 76
    for name, slot in slots.items():
        assert slot["end"] - slot["start"] == PAPER["compute"][name][slot["machine"]]
        beside = [other for other in slots.values() if other is not slot and other["machine"] == slot["machine"]]
        assert all(other["end"] <= slot["start"] or slot["end"] <= other["start"] for other in beside)
    for source, target, seconds in PAPER["edges"]:
        apart = slots[source]["machine"] != slots[target]["machine"]
        assert slots[source]["end"] + seconds * apart <= slots[target]["start"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_table_is_shown_with_its_critical_path_and_end(cli, write, encoding):
    write("costs.json", json.dumps(GAP, indent=1).replace("\n", "\r\n").encode(encoding))
    assert cli("plan", "--costs", "costs.json")[1].splitlines() == [
        "TASK  MACHINE  START  END  CRITICAL",
        "a     0        0      1    yes",
        "c     1        0      4    -",
        "b     1        11     16   yes",
        "",
        "critical path: a -> b",
        "finishes: after 16s",
    ]


def test_python_takes_a_dict_with_numbers_for_names_and_machines_that_cannot_run_a_task():
    plan = idlegrid.plan_costs({"compute": {1: (None, 3), 2: [1, math.inf]}, "edges": [(1, 2, 0.5)]})
    assert [(name, job.machine, job.end) for name, job in plan.schedule.items()] == [("1", 1, 3), ("2", 0, 4.5)]


@pytest.mark.parametrize(
    ("compute", "edges", "message"),
    [
        ('"b": [1]', "", "costs.json:2: compute: b: it has 1 cost, but 'a' has 2"),
        ('"b": [1, -2]', "", "costs.json:2: compute: b: -2 is not a number of seconds"),
        ('"b": [1, "2"]', "", 'compute: b: "2" is not a number'),
        ('"b": [1, true]', "", "compute: b: true is not a number"),
        ('"b": [1, NaN]', "", "compute: b: nan is not a number"),
        ('"b": [1, 1e300]', "", "compute: b: 1e+300 is not a number"),
        ('"b": 3', "", "compute: b: expected a list of the seconds on each machine, not 3"),
        ('"b": [null, null]', "", "costs.json:2: compute: b: it can run on no machine"),
        ('"\\ud800": [1, 1]', "", "not valid UTF-8"),
        ('"a": [1, 1]', "", "the key 'a' is given twice"),
        ('"b": [1, 1],', "", "costs.json:2: this is not JSON at column 13"),
        ('"merge": [1, 1]', '["a", "marge", 1]', "'marge' is not a task in compute; did you mean 'merge'?"),
        ('"b": [1, 1]', '["a", "b", 1], ["a", "b"]', 'costs.json:3: edges: number 2, ["a", "b"]: expected [FROM, TO'),
        ('"b": [1, 1]', '["a", "b", -1]', "-1 is not a number of seconds"),
        ('"b": [1, 1]', '["a", "b", 1], ["b", "a", 1]', "costs.json:3: edges: these form a cycle: a -> b -> a"),
        ('"b": [1, 1]', '["b", "b", 1]', "these form a cycle: b -> b"),
    ],
)
def test_a_bad_table_is_refused_with_the_place(cli, write, compute, edges, message):
    write("costs.json", f'{{"compute": {{"a": [1, 2],\n{compute}}},\n"edges": [{edges}]}}')
    status, out, err = cli("plan", "--costs", "costs.json")
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "this is not JSON"),
        ("[]", 'a table is {"compute"'),
        ("{}", "there are no tasks"),
        ('{"compute": {"a": [1]}, "edge": []}', "did you mean 'edges'?"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(5),
)
def test_what_is_no_table_is_refused(cli, write, text, message):
    status, _, err = cli("plan", "--costs", str(write("costs.json", text)))
    assert (status, message in err) == (2, True), err


def test_a_chart_replaces_an_earlier_chart_but_no_other_file(cli, write):
    table = write("costs.json", json.dumps(GAP))
    chart = write("plan.svg", idlegrid.plan_costs(PAPER).gantt())
    assert cli("plan", "--costs", "costs.json", "--gantt", "plan.svg")[0] == 0
    assert len(elements(chart.read_bytes(), "g")) == 3
    status, out, err = cli("plan", "--costs", "costs.json", "--svg", "costs.json")
    assert (status, out, json.loads(table.read_text())) == (1, "", GAP)
    assert "--overwrite" in err
    assert cli("plan", "--costs", "costs.json", "--svg", "costs.json", "--overwrite")[0] == 0
    assert table.read_bytes() == chart.read_bytes()


def test_bars_lie_where_the_jobs_do_and_critical_ones_are_marked():
    groups = {group[0].text.split()[0]: group for group in elements(idlegrid.plan_costs(GAP).gantt(), "g")}
    a, b, c = ({key: float(groups[name][1].get(key)) for key in ("x", "y", "width")} for name in "abc")
    assert a["x"] == c["x"] and a["y"] < b["y"] == c["y"]
    assert (b["x"] - a["x"]) / b["width"] == pytest.approx(11 / 5, rel=0.01)
    assert {name for name, group in groups.items() if group.find("*[@class='critical']") is not None} == {"a", "b"}


def test_users_text_stays_text_in_a_chart_and_on_the_terminal(cli, write):
    job = Placement(machine=0, start=0, end=1, step=HOSTILE, worker=HOSTILE, slot=0)
    chart = Plan(makespan=1, schedule={HOSTILE: job}, critical_path=[HOSTILE], assumptions=[HOSTILE]).gantt(HOSTILE)
    assert not elements(chart, "script")
    assert sum("</text><" in text.text for text in elements(chart, "text")) == 5
    out = cli("plan", "--costs", str(write("costs.json", json.dumps({"compute": {HOSTILE: [1]}}))))[1]
    assert out.replace("\n", "").isprintable()


@pytest.mark.parametrize(("jobs", "machines", "seconds"), [(0, 1, 0), (3, 1, 0), (2000, 4, 1e-5), (2000, 400, 1e9)])
def test_a_chart_of_any_size_has_every_job_and_labels_that_do_not_collide(jobs, machines, seconds):
    schedule = {}
    for number in range(jobs):
        turn, machine = divmod(number, machines)
        where = {"machine": machine, "worker": f"pc{machine}", "slot": 0, "step": f"step{number % 20}"}
        schedule[f"job[{number}]"] = Placement(start=turn * seconds, end=(turn + 1) * seconds, **where)
    chart = Plan(makespan=jobs / machines * seconds, schedule=schedule, critical_path=[]).gantt()
    assert len(elements(chart, "g")) == jobs
    assert float(ElementTree.fromstring(chart).get("height")) < 1500
    labels = [float(text.get("y")) for text in elements(chart, "text") if text.get("text-anchor") == "end"]
    assert all(below - above >= 12 for above, below in itertools.pairwise(labels))


@pytest.mark.parametrize(
    "args", [[], ["17", "--costs", "c.json"], ["a.yaml", "--hosted", "b"], ["17", "--set", "n=1"]], ids=str
)
def test_plan_takes_one_thing_to_plan(cli, args):
    status, _, err = cli("plan", *args)
    assert (status, "Usage:" in err) == (2, True)


@pytest.fixture
def on_grid(cli, grid, monkeypatch):
    monkeypatch.setenv("IDLEGRID_URL", grid.url)
    monkeypatch.setenv("IDLEGRID_TOKEN", grid.token)
    return cli


def search(**first):
    """Its commands are new to the grid, so that their estimates count."""
    run = ["echo", secrets.token_hex()]
    return {
        "parameters": {"n": 2},
        "steps": {
            "split": {"run": [*run, "split"], "estimate": "10s", **first},
            "score": {"needs": "split", "array": "1-{n}", "run": run, "estimate": "1m"},
            "polish": {"needs": "score", "until": "done", "run": [*run, "polish"], "estimate": "1s"},
        },
    }


def test_a_file_is_planned_on_the_grids_workers_and_nothing_is_uploaded_or_run(on_grid, client, write, monkeypatch):
    write("data.txt", secrets.token_hex())
    workflow = write("search.json", json.dumps(search(inputs="data.txt")))
    monkeypatch.setattr("idlegrid._submission.posting.upload", lambda *_: pytest.fail("it uploaded"))
    before = [each.id for each in client.applications()]
    status, out, _ = on_grid("plan", "search.json", "--set", "n=4", "--json", "--svg", "plan.svg")
    plan = json.loads(out)
    scores = [job for job in plan["schedule"].values() if job["step"] == "score"]
    assert (status, len(scores)) == (0, 4)
    assert len({job["machine"] for job in scores}) == len({(job["worker"], job["slot"]) for job in scores}) > 1
    assert plan["makespan"] == max(job["end"] for job in plan["schedule"].values())
    assert len(elements(workflow.with_name("plan.svg").read_bytes(), "g")) == len(plan["schedule"])
    shown = on_grid("plan", "search.json")[1]
    assert "critical path: split -> score[" in shown
    assert "assumed: loop 'polish'" in shown
    assert client.plan(workflow).schedule.keys() == plan["schedule"].keys() - {"score[3]", "score[4]"}
    assert [each.id for each in client.applications()] == before


def test_a_hosted_application_is_planned_with_its_arguments(on_grid, client):
    name = f"search{secrets.token_hex(4)}"
    client.add_hosted(name, search())
    try:
        assert "score[3]" in on_grid("plan", "--hosted", name, "--set", "n=3")[1]
        assert [job.step for job in client.plan_hosted(name, set={"n": 5}).schedule.values()].count("score") == 5
    finally:
        client.remove_hosted(name)


def test_an_application_is_planned_and_drawn_as_far_as_it_has_got(on_grid, client, here):
    steps = {"first": {"shell": gate(here / "go")}, "then": {"needs": "first", "array": "1-2", "run": "true"}}
    application = client.submit_workflow({"steps": steps})
    try:
        wait_until(lambda: application.counts.get("running"))
        assert list(application.plan().schedule) == ["first", "then[1]", "then[2]"]
        assert on_grid("plan", application.id)[1].splitlines()[1].split()[0:3:2] == ["first", "running"]
        assert '["first<br/>running"]' in on_grid("graph", application.id)[1]
    finally:
        (here / "go").touch()
    application.wait(60)
    assert on_grid("plan", application.id)[1] == "nothing is left to plan\n"
    assert r'"then\n2 succeeded"' in application.graph(format="dot")
