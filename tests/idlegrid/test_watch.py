"""status --watch, colours, and users' text on a terminal."""

import io
import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import msgspec
import pytest

from idlegrid import Grid
from idlegrid._watching.changes import read_events
from idlegrid.cli._output import print_json, table_lines
from idlegrid_model.states import JobState
from idlegrid_model.terminals import can_colour, can_draw
from tests.idlegrid.terminal import on_terminal
from tests.support.grid import IDLEGRID, new_name

_COLOUR = re.compile(r"\x1b\[(?:\d+;)*[39][0-8][;m]")
_UP = "\x1b[1A"
_NASTY = "a\x1b]0;title\x07\x9b2J"


class _Tty(io.StringIO):
    def isatty(self):
        return True


def gated(here):
    """A command that runs until the file `go` is made."""
    return f"until [ -e {here}/go ]; do sleep 0.05; done"


@contextmanager
def watching(grid, *args, **variables):
    command = [IDLEGRID, "status", "--watch", *args]
    with subprocess.Popen(command, env=grid.env | variables, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("stream", "variables", "draws", "colours"),
    [
        (_Tty(), {"TERM": "xterm"}, True, True),
        (_Tty(), {"NO_COLOR": ""}, True, True),
        (_Tty(), {"NO_COLOR": "0"}, True, False),
        (_Tty(), {"TERM": "dumb"}, False, False),
        (io.StringIO(), {"TERM": "xterm"}, False, False),
        (None, {}, False, False),
    ],
)
def test_what_a_stream_may_get(stream, variables, draws, colours):
    assert (can_draw(stream, variables), can_colour(stream, variables)) == (draws, colours)


def test_only_states_are_coloured_and_columns_stay_straight(monkeypatch):
    monkeypatch.setattr(sys, "stdout", _Tty())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    lines = table_lines(("A", "B"), [(JobState.FAILED, 1), ("failed", 2), ("\x1b[2J", 3)])
    assert list(lines) == ["A        B", "\x1b[31mfailed\x1b[0m   1", "failed   2", "\\x1b[2J  3"]


def test_json_has_no_control_characters(capfd):
    print_json([_NASTY, "é"])
    sys.stdout.flush()
    out = capfd.readouterr().out
    assert (out.strip().isprintable(), json.loads(out)) == (True, [_NASTY, "é"])


def test_a_usage_error_has_none(cli):
    assert "\x1b" not in cli("status", "17", _NASTY)[2]


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_events_in_pieces_of_any_size(size):
    status = {"id": "17", "name": "é\n\n", "owner": "ada", "state": "active", "counts": {}, "stalled": False}
    status |= {"submitted": "2030-01-31T12:00:00Z", "ended": None, "revision": 1}
    event = b"event: application\ndata: %b\n\n" % msgspec.json.encode(status)
    stream = event + b": still here\n\nevent: other\ndata: 1\n\n" + event
    found = read_events(stream[at : at + size] for at in range(0, len(stream), size))
    assert [each.name for batch in found for each in batch] == ["é\n\n"] * 2


def test_a_line_for_each_change_and_the_exit_status_of_wait(grid, client, here):
    application = client.submit(shell=f"{gated(here)}; exit 3")
    with watching(grid, application.id, "--json") as process:
        first = json.loads(process.stdout.readline())
        (here / "go").touch()
        seen = [first, *map(json.loads, process.stdout)]
        assert process.wait() == 1
    assert (first["state"], seen[-1]["counts"]) == ("active", {"failed": 1})
    assert len({str(each["counts"]) for each in seen}) == len(seen)


def test_watching_from_python(client):
    states = [status.state for status in client.submit(["true"]).watch()]
    assert states[-1] == "succeeded"
    assert set(states[:-1]) <= {"active"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "draws", "colours"),
    [({}, True, True), ({"NO_COLOR": "1"}, True, False), ({"TERM": "dumb"}, False, False)],
)
def test_on_a_terminal(grid, client, here, variables, draws, colours):
    steps = {"first": {"shell": gated(here)}, "second": {"needs": "first", "shell": "true"}}
    application = client.submit_workflow({"steps": steps}, name=_NASTY)
    with (
        on_terminal([IDLEGRID, "status", application.id, "--watch"], grid.env, **variables) as watch,
        on_terminal([IDLEGRID, "wait", application.id], grid.env, **variables) as wait,
    ):
        watch.await_text("1 running")
        if draws:
            wait.await_text("1 running")
        (here / "go").touch()
        for status, text in (watch.finish(), wait.finish()):
            assert (status, "2 succeeded" in text) == (0, True)
            assert (bool(_COLOUR.search(text)), "\x1b" in text) == (colours, draws)
            assert not {"\x07", "\x9b"} & set(text)
        assert (b"second" in watch.written, _UP.encode() in watch.written) == (draws, draws)


@pytest.mark.slow
def test_ctrl_c_cancels_nothing_and_a_small_terminal_is_not_overrun(grid, client, here):
    application = client.submit(shell=gated(here))
    with on_terminal([IDLEGRID, "status", application.id, "--watch"], grid.env, rows=4) as terminal:
        terminal.await_text("more lines")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.finish()[0] == 130
    (here / "go").touch()
    assert application.wait().state == "succeeded"


@pytest.mark.slow
def test_both_ride_out_a_restart_of_the_api(make_grid, here):
    grid = make_grid()
    with Grid(grid.url, grid.token) as client, Grid(grid.url, client.admin.add_user(new_name("ada")).token) as other:
        application = client.submit(shell=gated(here))
        with watching(grid, application.id) as one, watching(grid, "--json") as many:
            assert "active" in one.stdout.readline()
            assert json.loads(many.stdout.readline())["id"] == application.id
            grid.cli("restart", "api")
            (here / "go").touch()
            assert "succeeded: 1 succeeded" in one.stdout.read().splitlines()[-1]
            assert one.wait() == 0
            other.submit(["true"]).cancel()
            later, states = client.submit(["true"]), {}
            while states.get(later.id) != "succeeded":
                status = json.loads(many.stdout.readline())
                states[status["id"]] = status["state"]
            assert states == {application.id: "succeeded", later.id: "succeeded"}


@pytest.mark.slow
@pytest.mark.parametrize(("variables", "colours"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_a_workers_log_on_a_terminal(variables, colours):
    script = (
        "import structlog, idlegrid_runtime.logs as logs; logs.configure_logging('worker', 'info');"
        f"structlog.get_logger().warning({_NASTY!r}, job={_NASTY!r})"
    )
    with on_terminal([sys.executable, "-c", script], {}, **variables) as terminal:
        _, text = terminal.finish()
    assert (text.count("a\\x1b]0;title\\x07\\x9b2J"), "\x1b" in text) == (2, colours)
