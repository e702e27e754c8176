"""Resources and ClassAd expressions, from keywords and from workflow files."""

import subprocess
import sys

import pytest

from idlegrid import InvalidError, dry_run

FILE = """steps:
  fit:
    run: [fit]
    disk: 2 GB
    gpus: 1
    requirements: >
      OpSys == "LINUX" &&
      Memory >= 4096
    rank: 0
    attr: {Threads: 4, Long: true, Project: '"physics"', Absent: }
"""
STEP = {
    "run": ["fit"],
    "disk": "2 GB",
    "gpus": 1,
    "requirements": 'OpSys == "LINUX" && Memory >= 4096',
    "rank": "0",
    "attr": {"Threads": "4", "Long": "true", "Project": '"physics"'},
}


def test_a_file_and_pythons_own_values_give_the_same_step(write, caplog):
    attr = {"Threads": 4, "Long": True, "Project": '"physics"', "Absent": None}
    assert dry_run({"steps": {"fit": STEP | {"rank": 0, "attr": attr}}})["steps"]["fit"] == STEP
    assert dry_run(write("w.yaml", FILE))["steps"]["fit"] == STEP
    assert not caplog.messages


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("disk: 20", "disk: '20' is not a size"),
        ("gpus: 65", "gpus: 65 is out of range"),
        ("requirements: Memory >", "requirements: column 9: "),
        ("requirements: [A, B]", "requirements: expected a ClassAd expression as text"),
        ("rank: flor(Mips)", "rank: there is no function 'flor'; did you mean 'floor'"),
        ("attr: {owner: '\"admin\"'}", "attr: the grid sets the attribute Owner"),
        ("attr: {Tags: [a, b]}", "attr: expected a ClassAd expression as text"),
        ("attr: [A=1, A = 2]", "attr: 'A' is given twice"),
        ("attr: [Site]", "attr: 'Site' is not of the form NAME=EXPR"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_key(write, line, error):
    with pytest.raises(InvalidError, match=f"^w.yaml:4: step 'fit': {error}"):
        dry_run(write("w.yaml", f"steps:\n  fit:\n    run: [fit]\n    {line}\n").name)


@pytest.mark.parametrize("value", ["physics", "2026-01-31"])
def test_text_without_its_quotes_draws_a_warning(caplog, value):
    dry_run({"steps": {"fit": {"run": ["fit"], "attr": {"Project": value}}}})
    (warning,) = caplog.messages
    assert f"""Project: '"{value}"' in a file""" in warning


def test_a_submit_without_expressions_does_not_load_the_language():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "idlegrid",
        "submit",
        "--dry-run",
        "--disk",
        "1G",
        "--",
        "true",
    ]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "idlegrid_model.checks" in loaded
    assert "idlegrid_classad" not in loaded
