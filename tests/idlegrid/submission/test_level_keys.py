import pytest

from idlegrid._submission import prepare_command, prepare_workflow
from idlegrid_model.errors import InvalidError

STEPS = {"steps": {"a": {"run": ["true"]}}}


def test_a_command_takes_ranks_a_reservation_and_a_service_level():
    workflow = prepare_command(
        {"run": ["true"], "mpi": "4", "reservation": 7, "deadline": "2h", "budget": "0"}
    ).workflow
    assert (workflow.steps["main"].mpi, workflow.steps["main"].reservation) == (4, "7")
    assert (workflow.deadline, workflow.budget) == ("2h", 0)


def test_options_replace_a_workflows_own_keys_down_to_its_inner_steps():
    given = {"deadline": "1h", "budget": 5, "reservation": 1, "steps": {"outer": {"workflow": STEPS}}}
    workflow = prepare_workflow(given, {"budget": 9, "reservation": 2}).workflow
    assert (workflow.deadline, workflow.budget) == ("1h", 9)
    assert {step.reservation for _, step in workflow.walk()} == {"2"}


def test_a_dag_takes_them_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.sub").write_text("executable = /bin/true\nqueue\n")
    (tmp_path / "flow.dag").write_text("JOB a a.sub\n")
    workflow = prepare_workflow("flow.dag", {"budget": 9, "reservation": 2}).workflow
    assert (workflow.budget, workflow.steps["a"].reservation) == (9, "2")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"mpi": 0}, "out of range"),
        ({"mpi": 2, "quorum": 2}, "cannot have mpi"),
        ({"mpi": 2, "speculate": True}, "cannot have speculate"),
        ({"mpi": 2, "checkpoint": "auto"}, "auto cannot save"),
        ({"mpi": 2, "checkpoint": "state{rank}"}, "cannot have {rank}"),
        ({"mpi": 2, "image": "debian"}, "containers"),
        ({"mpi": 2, "encrypt": True}, "in the clear"),
        ({"mpi": 2, "env": {"IDLEGRID_RANK": "1"}}, "the grid sets"),
        ({"reservation": "r1"}, "not a reservation's id"),
        ({"budget": "$5"}, "not an amount"),
        ({"budget": "nan"}, "not an amount"),
        ({"budget": -1}, "not an amount"),
        ({"deadline": "10"}, "such as 18:30"),
        ({"deadline": "5pm"}, "such as 18:30"),
        ({"mpi": 2, "run": ["/usr/bin/mpirun", "hostname"]}, "give only the program"),
        ({"reserve": True}, "give a deadline"),
        ({"reserve": True, "deadline": "1h", "reservation": 3}, "not both"),
    ],
)
def test_what_cannot_work_is_refused(keys, cause):
    with pytest.raises(InvalidError, match=cause):
        prepare_command({"run": ["true"], **keys})


def test_a_rank_without_mpi_draws_a_warning(caplog):
    prepare_command({"run": ["echo", "{rank}"], "mpi": 2})
    assert not caplog.text
    prepare_command({"run": ["echo", "{rank}"]})
    assert "only with mpi" in caplog.text


def test_a_service_level_belongs_at_the_top():
    with pytest.raises(InvalidError, match="outermost"):
        prepare_workflow({"steps": {"outer": {"workflow": STEPS | {"budget": 1}}}}, {})
    with pytest.raises(InvalidError, match="top of the workflow"):
        prepare_workflow({"steps": {"a": {"run": ["true"], "deadline": "1h"}}}, {})
