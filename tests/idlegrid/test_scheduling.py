"""why, constraints, users and groups: the command line, in this process, on a real grid."""

import json
import secrets

import pytest
import tzlocal

from idlegrid import ForbiddenError, Grid, InvalidError
from idlegrid.cli import main
from idlegrid.cli._work.why import print_explanation
from idlegrid_model.explanations import Clause, Explanation, Refusal
from idlegrid_model.states import Obstacle
from tests.support.rest import Rest


@pytest.fixture
def name():
    return f"shares-{secrets.token_hex(4)}"


@pytest.fixture
def member(client, name):
    """A user of this test's own."""
    with Grid(client.url, client.create_token("user", user=name).token) as member:
        yield member


@pytest.fixture
def cli(grid, here, monkeypatch, capfd):
    monkeypatch.setenv("IDLEGRID_HOME", str(here / "home"))
    monkeypatch.setenv("IDLEGRID_URL", grid.url)
    monkeypatch.setenv("IDLEGRID_TOKEN", grid.token)

    def cli(*args, status=0):
        with pytest.raises(SystemExit) as caught:
            main(args)
        printed = capfd.readouterr()
        assert caught.value.code == status, printed.err
        return printed

    return cli


def test_submit_warns_of_what_can_never_run_and_why_explains_it(cli, client):
    submitted = cli("submit", "--requirements", "Cpus >= 1 && Memroy > 1", "--", "true")
    app = submitted.out.strip()
    assert f"idlegrid why {app}" in submitted.err
    why = json.loads(cli("why", f"{app}_0", "--json").out)
    assert (why["subject"], why["reason"], why["never"]) == (f"{app}_0", "requirements", True)
    assert {each["expression"]: each["matching_workers"] for each in why["clauses"]}["Memroy > 1"] == 0
    assert cli("why", app).out.startswith(f"{app}_0: ")
    client.application(app).hold()
    assert client.application(app).why().reason == client.job(f"{app}_0").why().reason == "held"
    client.application(app).cancel()


def test_another_users_job_is_not_explained(client, member):
    app = client.submit(["true"], cpus=4000)
    rest = Rest(client.url, member._connection.token)
    statuses = [rest.request("GET", path).status for path in (f"/jobs/{app.id}_0/why", f"/applications/{app.id}/why")]
    app.cancel()
    assert statuses == [404, 404]


def test_a_worker_is_shown_filtered_and_explained(cli, client):
    (worker,) = client.workers(constraint="Cpus == 2")
    assert f"Name: {worker.name}" in cli("workers", "show", worker.name).out.splitlines()
    assert cli("workers", "-a", "cpus,HasBash").out.split()[3:] == [worker.name, "2", "true"]
    assert cli("why", "--worker", worker.name).out.startswith(f"{worker.name}: ")
    assert cli("workers", "--constraint", "Cpus > 2", "--json") == ("[]\n", "")
    assert "did you mean 'Memory'" in cli("workers", "--constraint", "Memroy > 1").err
    assert "compared with a string" in cli("workers", "--constraint", 'Memory > "8G"').err
    assert "column 7" in cli("workers", "--constraint", "Cpus >", status=2).err
    assert "no worker" in cli("why", "--worker", "a/b?c", status=2).err
    assert f"`idlegrid why --worker {worker.name}`" in cli("why", worker.name, status=2).err
    assert "--worker" not in cli("why", "17.3", status=2).err


def test_jobs_are_filtered_by_a_constraint(cli, client):
    app = client.submit(shell="exit {index}", array="0-2", attr={"Project": '"a&b #1"'}).wait(60)
    found = app.jobs(constraint='Project == "a&b #1" && ExitCode > 0 && Owner == "admin"')
    assert [job.index for job in found] == [1, 2]
    assert "did you mean 'Project'" in cli("jobs", app.id, "--constraint", "Projekt == 1").err
    with pytest.raises(InvalidError, match="limit on a constraint's length"):
        app.jobs(constraint=f'Name == "{"é" * 2000}"')


def test_the_api_checks_expressions_and_names_itself(grid):
    rest = Rest(grid.url, grid.token)
    for method, path, body in [
        ("POST", "/applications", {"steps": {"main": {"run": ["true"], "attr": {"OWNER": '"other"'}}}}),
        ("POST", "/applications", {"steps": {"main": {"run": ["true"], "rank": "1 +"}}}),
        ("GET", "/workers?constraint=%28", None),
        ("GET", "/applications/1/jobs?constraint=nope%28%29", None),
        ("PATCH", "/users/a%0A", {}),
        ("PATCH", "/groups/Lab", {}),
        ("PATCH", "/groups/lab", {"allowed": ["a\n"]}),
    ]:
        assert rest.request(method, path, json=body).status == 400, path


def test_only_an_administrator_sets_a_user_and_everyone_sees_it(cli, member, name):
    assert not cli("user", "set", name, "--weight", "2.5", "--max-running", "0", "--groups", "a, b").err
    assert json.loads(cli("user", "set", name, "--weight", "3", "--json").out)["max_running"] == 0
    cli("user", "set", name, "--max-running", "none")
    (seen,) = [each for each in member.admin.users() if each.name == name]
    assert (seen.weight, seen.max_running, seen.groups) == (3, None, ["a", "b"])
    assert name in cli("user", "list").out
    assert f"did you mean '{name}'" in cli("user", "set", f"{name}x", "--weight", "1").err
    assert "weight: expected" in cli("user", "set", name, "--weight", "0", status=2).err
    with pytest.raises(ForbiddenError):
        member.admin.set_user(name, weight=100)


def test_a_groups_administrator_sets_that_group_alone(cli, client, member, name, monkeypatch):
    monkeypatch.setattr(tzlocal, "get_localzone_name", lambda: "Asia/Tokyo")
    made = cli("group", "set", name, "--administrators", name, "--hours", "never", "--allow", name, "--disk", "2G")
    assert "hours: never (Asia/Tokyo)" in made.out
    assert f"no user belongs to '{name}'" in made.err
    assert "no connected worker is in the group" in made.err
    monkeypatch.setattr(tzlocal, "get_localzone_name", lambda: "Europe/Oslo")
    assert member.admin.set_group(name, hours="weekends").time_zone == "Asia/Tokyo"
    group = member.admin.set_group(name, hours=None, preferred=["b", "a"])
    assert (group.open, group.disk, group.allowed, group.preferred) == (True, 2**31, [name], ["b", "a"])
    assert json.loads(cli("group", "set", name, "--allow", "everyone", "--json").out)["allowed"] is None
    for forbidden in (
        lambda: member.admin.set_group(f"{name}x", hours="never"),
        lambda: member.admin.remove_group(name),
        lambda: member.admin.drain(client.workers()[0].name),
    ):
        with pytest.raises(ForbiddenError):
            forbidden()
    assert name in cli("group", "list").out
    cli("group", "remove", name)
    assert name not in cli("group", "list").out


def test_an_explanation_cannot_steer_the_terminal(capsys):
    text = "x\x1b[2J"
    clauses = [Clause(expression=text, matching_workers=0, hint=text)]
    refusals = [Refusal(expression=text, source=text, count=2, names=[text])]
    why = Explanation(subject=text, reason=Obstacle.REFUSED, message=text, clauses=clauses, refusals=refusals)
    print_explanation(why, of_worker=False)
    assert capsys.readouterr().out.count(r"x\x1b[2J") == 7
