import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid import InvalidError
from idlegrid_model.spec import Table
from idlegrid_workflows.tables import read_table
from idlegrid_workflows.text import decode, read_lines

PLAIN = "id,city\n007,Zürich\n1.10,Köln\n"
TABLE = Table(["id", "city"], [["007", "Zürich"], ["1.10", "Köln"]])


def table(data, used=("id", "city")):
    return read_table(decode(data if isinstance(data, bytes) else data.encode(), "f.csv"), "f.csv", used)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
def test_encodings_and_line_ends(encoding, newline):
    assert table(PLAIN.replace("\n", newline).encode(encoding)) == TABLE


@pytest.mark.parametrize("used", [("id", "city"), ("city",), ()])
@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", ", "),
        PLAIN.replace("\n", ",,\n"),
        PLAIN.replace("\n", "\n\n,\n  \n"),
        PLAIN.replace("id,city", " id ,city\u00a0"),
        PLAIN.rstrip(),
        "sep=;\n" + PLAIN.replace(",", ";"),
        "Samples of March\n" + PLAIN,
        "Samples,\n\n" + PLAIN,
        "Samples, March\n" + PLAIN.replace(",", ";"),
        '"id";"city"\n"007";"Zürich"\n"1.10";"Köln"\n',
        ",id,city\n0,007,Zürich\n1,1.10,Köln\n",
    ],
)
def test_layouts_that_people_save(text, used):
    assert table(text, used) == TABLE


def test_the_placeholders_tell_a_header_from_a_title_as_wide_as_the_table(caplog):
    assert table("Samples, March\n" + PLAIN) == TABLE
    assert "f.csv:2: this is taken as the header" in caplog.text


def test_the_header_is_named_when_no_column_shows_which_row_it_is(caplog):
    table("Samples, batch 3\n" + PLAIN, ["index"])
    assert "f.csv:1: the job uses no column; 'Samples,batch 3' is taken as the header" in caplog.text


def test_a_title_above_a_single_column():
    assert table("My samples\nid\n007\n").rows == [["007"]]


def test_commas_in_a_single_column_are_not_a_header_below_a_title():
    assert table("city\nParis, Texas\nKöln, NRW\n").rows == [["Paris, Texas"], ["Köln, NRW"]]


def test_decimal_commas_between_semicolons():
    assert table("id;city\n1,5;2,5\n3,5;4,5\n", ()).rows == [["1,5", "2,5"], ["3,5", "4,5"]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "is empty"),
        ("id,city\n", "no rows below it"),
        ("id,city\n1,Paris, Texas\n", r"f.csv:2: .* has 3; put values that contain commas in quotes"),
        ("id,city\n1,a\n2\n", r"f.csv:3: .* has 1; complete or remove it"),
        ("id,id\n1,2\n", "two columns are named 'id'"),
        ('id,city\n1,"open\n2,b\n', "f.csv:2: cannot read this row"),
        (PLAIN + PLAIN, "f.csv:4: this repeats the header"),
        ("a,b;c\n1,2;3\n", "by commas or by semicolons; .* sep=;"),
        (b"PK\x03\x04rest", "save it as CSV"),
        (b"id,city\n1,a\0\n", "f.csv:2: .* NUL"),
        (PLAIN.encode() + "3,Genève\n".encode("cp1252"), "f.csv:4: this line is not UTF-8, but others are"),
        (PLAIN.encode("utf-16")[:-1], "starts as UTF-16"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(data, message):
    with pytest.raises(InvalidError, match=message):
        table(data)


@pytest.mark.parametrize(
    ("data", "warning"),
    [
        (PLAIN.encode("cp1252"), "f.csv:2: this is not UTF-8, so it is read as Windows-1252"),
        (PLAIN + "Total,2\n", "f.csv:4: the row 'Total' becomes a job"),
        ("id,city\n,(name)\n1,a\n", "f.csv:2: this row becomes a job, although its 'id' is empty"),
        ("id,city\n1,a \n", "f.csv:2: the spaces around values such as 'a ' are kept"),
    ],
)
def test_no_guess_is_silent(data, warning, caplog):
    table(data)
    assert warning in caplog.text


def test_a_plain_file_draws_no_warning(caplog):
    table(PLAIN)
    assert caplog.records == []


def test_lines_are_split_only_at_line_ends():
    text = decode("\ufeff007\r\n\r\n  \r\na\x0cb\u2028c\r\n-x,y".encode(), "f")
    assert read_lines(text, "f") == ["007", "a\x0cb\u2028c", "-x,y"]


cells = st.text(alphabet='ab0é ,;\t"\n', max_size=6)


@given(
    rows=st.lists(st.lists(cells, min_size=3, max_size=3).filter(lambda row: "".join(row).strip()), min_size=1),
    delimiter=st.sampled_from(",;\t"),
    title=st.sampled_from(["", "Report\n", "Report, 2024; final\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_the_csv_module_writes_is_read_back(rows, delimiter, title, encoding):
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter).writerows([["x", "y z", "w"], *rows])
    assert table((title + written.getvalue()).encode(encoding), ["y z"]) == Table(["x", "y z", "w"], rows)
