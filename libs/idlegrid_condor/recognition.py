"""Which language a file is in, by its content."""

import re
from typing import Literal

from idlegrid_condor.dags.syntax import is_comment, keyword_of
from idlegrid_model.errors import InvalidError
from idlegrid_model.text import decode

_FLAGS = re.IGNORECASE | re.ASCII
_STARTS_YAML = re.compile(r"""[{\[%"']|---|- |(?!(include|error|warning)\b)[\w<-]+\s*:(\s|$)""", _FLAGS)
_WORKFLOW = re.compile(r"^steps[ \t]*:", re.MULTILINE)
_SUBMIT = re.compile(
    r"queue(\s+[^=\s]|$)|include(\s+(ifexist|command))*\s*:"
    r"|(executable|universe|arguments|docker_image|container_image|request_\w+|transfer_\w+)\s*=",
    _FLAGS,
)
_DAG = re.compile(r"(JOB|SPLICE|SUBMIT[-_]DESCRIPTION|SUBDAG)\s+[^=:\s]+\s+[^=\s]|PARENT\s.*\sCHILD\s", _FLAGS)
_STATEMENT = re.compile(r"(\S+)(\s+[^=:\s]|$)")


def kind_of(data: bytes) -> Literal["submit", "dag"] | None:
    """None for YAML, JSON and anything else."""
    try:
        text = decode(data, "", lambda warning: None)
    except InvalidError:
        # Its reader will say what is wrong with the encoding.
        text = "" if b"\0" in data else data.decode(errors="replace")
    lines = (line.strip() for line in text.split("\n") if line.strip() and not is_comment(line))
    for number, line in enumerate(lines):
        if number == 0 and (_STARTS_YAML.match(line) or _WORKFLOW.search(text)):
            return None
        if _SUBMIT.match(line):
            return "submit"
        if _DAG.match(line) or (number == 0 and (first := _STATEMENT.match(line)) and keyword_of(first[1])):
            return "dag"
    return None
