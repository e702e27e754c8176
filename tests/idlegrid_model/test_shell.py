import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from idlegrid_model.errors import InvalidError
from idlegrid_model.template import Template

# Each script prints the value between < and >.
SCRIPTS = [
    "printf '<%s>' {v}",
    "printf '<%s>' '{v}'",
    'printf "<%s>" "{v}"',
    "printf %s \\<{v}\\>",
    "printf %s $'<{v}>'",
    """printf %s "$(printf '<%s>' {v})" """,
    """printf %s "$(printf %s "<{v}>")" """,
    """printf %s "`printf '<%s>' {v}`" """,
    """: "it's"; printf '<%s>' {v}""",
    "# don't\nprintf '<%s>' {v}",
    "(: $((1 << 2)); printf '<%s>' {v})",
    "cat <<END | head -c -1\n<{v}>\nEND",
    ": <<'END'\ndon't\nEND\nprintf '<%s>' {v}",
    "x='<'; printf %s \"$x{v}>\"",
    ": ${#x} <<< it\\'s; printf '<%s>' {v}",
]


def run(script, **values):
    command = Template(step="main", shell=script).command({"index": "7", **values})
    return subprocess.run(command, capture_output=True, check=True).stdout.decode()


@settings(max_examples=40)
@given(st.text(" \t\n'\"`$\\(){}*?~#;&|!-=aé7", max_size=8))
@example("")
@example("plain")
@example("$(echo run) `echo run` '; echo run; '")
@example("{v} {index}")
def test_a_value_arrives_literally_however_it_is_quoted(value):
    for script in SCRIPTS:
        assert run(script, v=value) == f"<{value}>", script


def test_numbers_work_in_arithmetic():
    assert run("echo $(( {index} * ({v} + 1) ))", v="2") == "21\n"


def test_a_quoted_here_document_takes_one_line_as_it_is_and_refuses_more():
    script = "cat <<'END'\n{v}\nEND"
    assert run(script, v="$a 'b'") == "$a 'b'\n"
    for value in ("a\nEND\necho run", "END"):
        with pytest.raises(InvalidError, match="here-document"):
            run(script, v=value)


@pytest.mark.parametrize("script", ["printf %s a\\{v}", "printf %s 'a\\{v}'", 'printf %s "a\\{v}"'])
def test_a_backslash_before_a_placeholder_escapes_nothing(script):
    assert run(script, v="b c") == "a\\b c"


def test_the_shells_own_braces_pass_through():
    assert run("index=x; echo ${index} {{index}} {a,b} | awk '{print $1, $2, $4}'") == "x {index} b\n"


def test_a_failure_in_a_pipe_stops_the_script():
    with pytest.raises(subprocess.CalledProcessError):
        run("false | cat; echo reached")
