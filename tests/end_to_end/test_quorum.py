"""Results that are checked by several machines, on a real grid."""

import pytest

from idlegrid import Grid
from idlegrid_model.errors import InvalidError
from tests.support.grid import running_grid
from tests.support.waiting import wait_until

LIAR = "local-2"
SQUARE = f'n=$(({{index}} * {{index}})); [ "$IDLEGRID_WORKER" != {LIAR} ] || n=wrong-$n'


@pytest.fixture(scope="module")
def trio(servers, tmp_path_factory):
    home = tmp_path_factory.mktemp("grid")
    with running_grid(servers, home, workers=3, cpus=1) as running:
        yield running


@pytest.fixture
def client(trio):
    with Grid(trio.url, trio.token) as grid:
        yield grid
        for worker in grid.workers():
            grid.admin.resume(worker.name)


def test_a_hundred_jobs_all_end_right_and_the_worker_that_lies_is_quarantined(trio, client, servers, tmp_path):
    script = f"{SQUARE}; sleep 0.02; echo $n | tee {{index}}.txt"
    options = ("--quorum", "2", "--array", "1-100", "-o", "{index}.txt", "--shell", script)
    done = trio.cli("run", *options, cwd=tmp_path)
    squares = [str(index * index) for index in range(1, 101)]
    assert done.stdout.split() == squares
    assert [(tmp_path / f"{index}.txt").read_text().strip() for index in range(1, 101)] == squares

    wait_until(lambda: [each.name for each in client.workers() if each.state == "quarantined"] == [LIAR])
    assert [each["name"] for each in trio.json("workers") if each["flag"]] == [LIAR]
    application = next(iter(client.applications()))
    jobs = list(application.jobs())
    assert {frozenset(job.votes[0].workers) for job in jobs} == {frozenset({"local-1", "local-3"})}
    assert f"they outvoted {LIAR}, which gave stdout 'wrong-" in trio.cli("jobs", application.id).stdout

    label = (trio.home / "local/warehouse/files/label").read_text().split()[0]
    pins = servers.mongo[f"{trio.backends.database}_warehouse_{label}"].pins
    accepted = {file.sha256 for job in jobs for each in job.attempts if each.worker != LIAR for file in each.outputs}
    wait_until(lambda: set(pins.distinct("sha256", {"released": {"$exists": False}})) == accepted)


LOOP = f"""
steps:
  count:
    quorum: 2
    array: 1-3
    shell: |
      n={{iteration}}; [ "$IDLEGRID_WORKER" != {LIAR} ] || n=99
      echo $n >> {{index}}.txt; printf '{{"n": %s}}' $n > result.json; seq 5000
    outputs: ["{{index}}.txt"]
    until: max(n) >= 3
"""


def test_a_signed_loop_goes_by_what_is_agreed_and_can_be_verified(trio, client, tmp_path):
    (tmp_path / "loop.yaml").write_text(LOOP)
    trio.cli("run", "--sign", "loop.yaml", cwd=tmp_path)
    assert [(tmp_path / f"{index}.txt").read_text() for index in (1, 2, 3)] == ["1\n2\n3\n"] * 3
    application = next(iter(client.applications()))
    agreed = [set(job.votes[0].workers) for job in application.jobs() if job.attempts]
    assert agreed == [{"local-1", "local-3"}] * 9
    assert trio.cli("verify", application.id, cwd=tmp_path).stdout.endswith("verified\n")


def test_a_job_that_never_gives_the_same_fails_saying_who_said_what(trio, client):
    done = trio.cli("run", "--quorum", "2", "--shell", "echo from $IDLEGRID_WORKER", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "no 2 machines agreed: " in done.stderr
    for number in (1, 2, 3):
        assert rf"local-{number} gave stdout 'from local-{number}\n'" in done.stderr


def test_with_too_few_machines_it_waits_and_says_why(trio, client):
    submitted = trio.cli("submit", "--quorum", "2", "--requirements", 'Name == "local-1"', "--", "echo", "hi")
    cause = "its quorum needs 2 different machines, and only local-1 can run it"
    assert cause in submitted.stderr
    application = client.application(submitted.stdout.strip())
    wait_until(lambda: next(iter(application.jobs())).votes)
    why = trio.json("why", application.id)
    assert (why["reason"], cause in why["message"]) == ("quorum", True)
    (job,) = application.jobs()
    assert (job.state, job.stdout(), job.stdout(attempt=1)) == ("queued", b"", b"hi\n")
    application.cancel()


@pytest.mark.parametrize("key", [{"checkpoint": "state"}, {"speculate": True}, {"policy": {"hold": True}}])
def test_what_would_trust_one_machine_is_refused(client, key):
    with pytest.raises(InvalidError, match=f"a step with a quorum cannot have {next(iter(key))}, since"):
        client.submit(["true"], quorum=2, **key)
