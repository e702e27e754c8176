"""CSV that is safe in a spreadsheet, and jobs as a table."""

import codecs
import csv
import io
import json
import re
import unicodedata
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idlegrid import FileConflictError, InvalidError, UnavailableError
from idlegrid._display import job_table
from idlegrid._display.csv import Cells, write_csv


def written(headings, rows, separator=","):
    write_csv(stream := io.BytesIO(), headings, rows, separator=separator)
    return stream.getvalue().decode()


def read(text, separator=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))


@pytest.mark.parametrize(
    "text",
    ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", "\rx", "  =1", "\xa0=1", "\u200b=1", "\uff1d1", "\uff20x", "-inf"],
)
def test_a_formula_becomes_text_in_cells_and_headings(text):
    assert read(written([text], [[text]])) == [[f"'{text}"]] * 2


@pytest.mark.parametrize("text", ["-3", "+3", "-0.5", "-1e-5", "007", "a-b", "a=b", "[1, -2]", 'é "x"', "a\r\n\r\nb"])
def test_numbers_and_plain_text_stay(text):
    assert read(written(["a"], [[text]]))[1] == [text]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.text('=-@\uff0b ;,"\t\r\n1a', max_size=6), min_size=1, max_size=3), st.sampled_from(",;\t"))
def test_no_formula_whichever_separator_is_expected(texts, separator):
    text = written(["id", *texts], [["17_0", *texts]], separator)
    for expected in ",;\t":
        for cell in (cell for row in read(text, expected) for cell in row):
            is_formula = unicodedata.normalize("NFKC", cell).lstrip().startswith(tuple("=+-@"))
            assert not is_formula or re.fullmatch(r"-1+", cell), (text, expected)
    assert [cell.replace("'", "") for cell in read(text, separator)[1][1:]] == texts


def test_values_as_cells():
    noon = datetime(2030, 1, 31, 12, tzinfo=timezone(timedelta(hours=2)))
    values = [None, True, -3, -0.5, float("-inf"), noon, {"é": [1]}]
    expected = ["", "true", "-3", "-0.5", "'-inf", "2030-01-31 10:00:00", '{"é": [1]}']
    assert [*map(Cells(",").text, values)] == expected
    assert Cells(";").text(-0.5) == "-0,5"


def test_only_a_new_file_gets_the_mark(here):
    write_csv("t.csv", ["é"], [])
    with open("t.csv", "ab") as file:
        write_csv(file, ["b"], [])
    assert (here / "t.csv").read_bytes() == codecs.BOM_UTF8 + "é\r\nb\r\n".encode()
    assert written(["é"], []) == "é\r\n"


def test_a_file_is_replaced_only_when_asked_and_by_a_whole_table(here, write):
    def breaking():
        yield ["one"]
        raise UnavailableError("gone")

    mine = write("t.csv", "mine")
    with pytest.raises(FileConflictError, match=r"--overwrite.*overwrite=True"):
        write_csv(mine, ["a"], [])
    with pytest.raises(UnavailableError):
        write_csv(mine, ["a"], breaking(), overwrite=True)
    assert (mine.read_text(), list(here.iterdir())) == ("mine", [mine])
    assert write_csv(mine, ["a"], [[1]], overwrite=True) == 1
    with pytest.raises(InvalidError, match="no folder"):
        write_csv("gone/t.csv", ["a"], [])


def test_each_row_is_written_before_the_next_is_read():
    stream = io.BytesIO()
    write_csv(stream, ["lines"], ([stream.getvalue().count(b"\n")] for _ in range(3)))
    assert stream.getvalue().split() == [b"lines", b"1", b"2", b"3"]


@pytest.mark.parametrize("options", ["--csv --json", "--to a.csv", "--separator tab"])
def test_options_that_do_not_go_together(cli, options):
    status, _, err = cli("jobs", "17", *options.split())
    assert (status, "--csv" in err) == (2, True)


def test_a_workflows_jobs(grid, client, cli, monkeypatch, here):
    steps = {
        "sweep": {"param": {"rate": ["-3", "=1+1", "é"]}, "shell": "echo '{\"n{index}\": -0.5}' > result.json"},
        "last": {"needs": "sweep", "param": {"seed": [7]}, "shell": "exit 3"},
    }
    application = client.submit_workflow({"steps": steps}).wait()
    monkeypatch.setenv("IDLEGRID_HOME", str(grid.home))
    # As with many jobs: a later step's columns are found by asking, and a later job's are missed.
    monkeypatch.setattr(job_table, "_READ_AHEAD", 2)
    monkeypatch.setattr(job_table, "_JOBS_OF_A_SAMPLE", 1)
    assert cli("jobs", application.id, "--csv", "--to", "jobs.csv")[0] == 0
    with open("jobs.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["params.rate"], row["params.seed"], row["exit_code"], row["result.n0"]) for row in rows] == [
        ("-3", "", "0", "-0.5"),
        ("'=1+1", "", "0", ""),
        ("é", "", "0", ""),
        ("", "7", "3", ""),
    ]
    assert json.loads(rows[2]["other"]) == {"result.n2": -0.5}
    assert all(row["worker"] == "local-1" and "2000" < row["started_utc"] <= row["ended_utc"] for row in rows)
    application.write_csv("python.csv")
    assert (here / "python.csv").read_bytes() == (here / "jobs.csv").read_bytes()
    out = cli("jobs", application.id, "--csv", "--state", "failed", "--separator", "semicolon")[1]
    assert [row[1] for row in read(out, ";")] == ["name", "last[0]"]
