"""Values as the cells of a CSV file, none of which can become a spreadsheet's formula."""

import json
import re
from datetime import UTC, datetime

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t"}

# With their full-width, small, raised and lowered forms.
_SIGNS = r"=+\-@\uff1d\uff0b\uff0d\uff20\ufe66\ufe62\ufe63\ufe6b\u207a-\u207c\u208a-\u208c\u2212"
# What a spreadsheet may skip before it looks for one: spaces, invisible characters and quotes.
_SKIPPED = r'[^\S\t\r\n]|[\x00-\x08\x0e-\x1f\x7f\xad\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufeff"]'
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


class Cells:
    """Values as the text of cells. With semicolons a number has a decimal comma, as those who need them expect."""

    def __init__(self, separator: str) -> None:
        self._point = "," if separator == ";" else "."
        # A spreadsheet that expects another separator does not see the quotes, and starts a cell after each of these.
        breaks = r";\t\r\n" + "," * (separator != ",")
        formula = rf"(?=(?:{_SKIPPED})*+(?:[{_SIGNS}\t]|\r(?!\n)))"
        self._formula = re.compile(rf"\A(?=[\r\n])|(?<![^{breaks}]){formula}")

    def text(self, value: object) -> str:
        if value is None:
            return ""
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, int) or (isinstance(value, float) and _NUMBER.fullmatch(str(value))):
            return str(value).replace(".", self._point)
        if isinstance(value, datetime):
            return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
        text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else str(value)
        return text if _NUMBER.fullmatch(text) else self._formula.sub("'", text)
