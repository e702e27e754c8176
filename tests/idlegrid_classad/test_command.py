import io
import json

import pytest

from idlegrid.cli import main


@pytest.fixture
def classad_eval(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*args, given=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(given.encode())))
        with pytest.raises(SystemExit) as caught:
            main(["classad", "eval", *args])
        return caught.value.code, *capfd.readouterr()

    return run


def test_an_ad_is_text_or_a_file(classad_eval, tmp_path):
    (tmp_path / "os=windows.ad").write_text('Memory = 4096\r\nOwner = "Zoë"\r\n', encoding="utf-16", newline="")
    asked = ["{Memory / Need, Owner}", "--my", "[Need = 1024]", "--target", "os=windows.ad"]
    assert classad_eval(*asked) == (0, '{4, "Zoë"}\n', "")
    assert json.loads(classad_eval(*asked, "--json")[1]) == {"type": "list", "value": [4, "Zoë"]}


@pytest.mark.parametrize(("text", "value"), [("-7/2", "-3"), ("-threads", "-2"), ("--threads", "2"), ("- 1", "-1")])
def test_an_expression_may_start_with_a_minus(classad_eval, text, value):
    assert classad_eval(text, "--my", "Threads = 2") == (0, f"{value}\n", "")


def test_a_syntax_error_shows_where(classad_eval):
    status, out, err = classad_eval("Memory => 2")
    assert (status, out, err) == (2, "", "idlegrid: column 8: write >=, not =>\nMemory => 2\n       ^\n")


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["a", "--my", "[a = ]"], "--my: column 6"),
        (["a", "--target", "missing.ad"], "missing.ad: No such file"),
        ([], "either an expression or --batch"),
        (["a", "--batch"], "either an expression or --batch"),
    ],
)
def test_bad_usage(classad_eval, args, words):
    status, _, err = classad_eval(*args)
    assert (status, words in err) == (2, True)


def test_a_misspelt_function_is_pointed_out(classad_eval):
    status, out, err = classad_eval('toUper("a")')
    assert (status, out, "toUpper" in err) == (0, "error\n", True)


def test_a_batch_goes_on_after_a_syntax_error_and_stops_at_a_line_that_is_no_question(classad_eval):
    lines = ['{"expr": "a", "my": null}', "", '{"expr": "1 +"}', '{"expr": "a", "my": "[]"}', "a + 1"]
    status, out, err = classad_eval("--batch", "--my", "a = 1.0", given="\n".join(lines))
    assert [json.loads(line) for line in out.splitlines()] == [
        {"type": "real", "value": 1.0},
        {"type": "syntax-error", "message": "column 4: expected a value, but found the end"},
        {"type": "undefined"},
    ]
    assert (status, "line 5" in err) == (2, True)
