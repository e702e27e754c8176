"""The Python client, on a real grid."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import idlegrid
from idlegrid import ConflictError, Grid, InvalidError, NotFoundError, UnauthorizedError
from tests.idlegrid.scripts import gate


def test_every_export_loads():
    assert all(getattr(idlegrid, name).__name__ == name for name in idlegrid.__all__)
    assert not hasattr(idlegrid, "TooLargeError")


def test_a_job_has_what_it_ran_and_left(client):
    script = """echo {a}; echo oops >&2; echo '{"n": 1}' > result.json"""
    application = client.submit(shell=script, param={"a": ["x y", "$z"]}, name="two").wait(60)
    assert (application.name, application.state, application.counts) == ("two", "succeeded", {"succeeded": 2})
    job = client.job(f"{application.id}:main[1]")
    assert (job.name, job.index, job.params, job.result) == ("main[1]", 1, {"a": "$z"}, {"n": 1})
    assert (job.stdout(), job.stderr(), job.exit_code) == (b"$z\n", b"oops\n", 0)


def test_a_long_stream_comes_back_whole(client, write):
    data = b"\0\xff" + os.urandom(200_000)
    application = client.submit(["cat"], stdin=write("in", data), array=range(2)).wait(60)
    assert b"".join(application.logs()) == data * 2


def test_wait_times_out_and_cancel_ends_it(client):
    application = client.submit(["sleep", "600"])
    with pytest.raises(TimeoutError):
        application.wait(0.1)
    assert application.cancel() == 1
    assert application.wait(60).state == "cancelled"


def test_jobs_are_followed_in_order_as_they_end(client, tmp_path):
    script = f"if [ {{index}} = 1 ]; then {gate(tmp_path / 'go')}; fi; echo {{index}}"
    application = client.submit(shell=script, array=range(40))
    jobs = application.jobs(follow=True)
    assert next(jobs).stdout() == b"0\n"
    assert application.state == "active"
    (tmp_path / "go").touch()
    assert [job.index for job in jobs] == list(range(1, 40))


def test_a_running_job_is_followed_live_into_a_long_stream(client, tmp_path):
    application = client.submit(shell=f"echo early; {gate(tmp_path / 'go')}; seq 5000")
    chunks = application.logs(follow=True)
    assert next(chunks) == b"early\n"
    assert next(application.jobs()).stdout() == b"early\n"
    (tmp_path / "go").touch()
    assert b"".join(chunks).split() == [b"%d" % number for number in range(1, 5001)]


def test_a_step_of_one_job_is_followed_live_and_a_job_listed_early_is_not_stale(client, tmp_path, here):
    steps = {
        "a": {"shell": f"echo early; {gate(tmp_path / 'go')}; touch a", "outputs": "a"},
        "b": {"needs": "a", "shell": "echo late | tee b", "outputs": "b"},
        "c": {"needs": "a", "shell": "touch c", "outputs": "c"},
    }
    application = client.submit_workflow({"steps": steps})
    (waiting,) = application.jobs(step="b")
    assert next(application.logs(step="a", follow=True)) == b"early\n"
    (tmp_path / "go").touch()
    assert application.wait(60).fetch() == [Path("b"), Path("c")]
    assert waiting.stdout() == b"late\n"


def test_retry_replaces_an_input_and_each_attempt_keeps_its_log(client, write):
    application = client.submit(["bash", "script"], inputs=write("script", "echo one; exit 3")).wait(60)
    (job,) = application.jobs("failed")
    assert (job.exit_code, job.reason) == (3, "exit-code")
    assert application.retry(inputs=write("script", "echo two")) == 1
    assert application.wait(60).state == "succeeded"
    assert (job.refresh().stdout(), job.stdout(attempt=1)) == (b"two\n", b"one\n")
    with pytest.raises(NotFoundError, match="no attempt 3"):
        job.stdout(attempt=3)


def test_hold_release_and_after(client, tmp_path):
    first = client.submit(shell=gate(tmp_path / "go"))
    second = client.submit(["true"], after=first)
    assert next(second.jobs()).hold() == 1
    (tmp_path / "go").touch()
    assert second.wait(60, or_stalled=True).counts == {"held": 1}
    second.release()
    assert second.wait(60).state == "succeeded"


def test_a_workflow_fetches_its_final_step_or_the_one_named(client, write, here):
    write("suffix/p1.txt", "!")
    write("suffix/p2.txt", "?")
    steps = {
        "split": {"shell": "printf a > p1.in; printf b > p2.in", "outputs": "p*.in"},
        "work": {
            "needs": "split",
            "each_file": "p*.in",
            "stdin": "{file}",
            "inputs": "suffix/{stem}.txt",
            "shell": "cat - suffix/{stem}.txt > {stem}.out",
            "outputs": "{stem}.out",
        },
        "merge": {"needs": "work", "shell": "cat p*.out > all; chmod +x all", "outputs": "all"},
    }
    application = client.submit_workflow({"steps": steps})
    assert [job.name for job in application.jobs(follow=True)] == ["split", "work[0]", "work[1]", "merge"]
    assert application.fetch("got") == application.fetch("got") == [Path("got/all")]
    assert ((here / "got/all").read_text(), os.access("got/all", os.X_OK)) == ("a!b?", True)
    assert application.fetch(step="work") == [Path("p1.out"), Path("p2.out")]
    assert not os.access("p1.out", os.X_OK)
    with pytest.raises(NotFoundError, match="did you mean 'work'"):
        application.fetch(step="wrok")


def test_modules(client, write):
    write("kit/bin/greet", "#!/bin/sh\necho from a folder\n", 0o755)
    assert client.add_module("client-greet@1", "kit").reference == "client-greet@1"
    client.add_module("client-greet@2", write("greet", "#!/bin/sh\necho a program\n"))
    with pytest.raises(ConflictError):
        client.add_module("client-greet@1", "greet")
    for module, said in (("client-greet@1", b"from a folder\n"), ("client-greet", b"a program\n")):
        assert b"".join(client.submit(["greet"], module=module).wait(60).logs()) == said
    assert len(client.remove_module("client-greet")) == 2
    assert "client-greet" not in [module.name for module in client.modules()]


def test_tokens(client):
    issued = client.create_token("user", user="client-test")
    assert Grid(client.url, issued.token).info().user == "client-test"
    assert issued.id in [each.id for each in client.tokens()]
    client.revoke_token(issued.id)
    assert issued.id not in [each.id for each in client.tokens()]
    with pytest.raises(UnauthorizedError):
        Grid(client.url, "unknown").info()
    with pytest.raises(InvalidError, match="not a user's name"):
        client.create_token("user", user="a b")


def test_threads_share_a_client(client):
    def echo(number):
        return next(client.submit(["echo", number]).wait(60).jobs()).stdout()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(echo, range(24))) == [b"%d\n" % number for number in range(24)]
