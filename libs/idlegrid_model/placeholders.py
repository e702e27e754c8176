"""`{name}` in a step's texts. Only known names are replaced, and never after `$`; `{{name}}` gives `{name}`."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

_ANY_PLACEHOLDER = re.compile(r"(?<![${])\{([^\W\d]\w*)\}")


@lru_cache(maxsize=4096)
def split(text: str, names: tuple[str, ...]) -> tuple[str, ...]:
    """Literal text at the even positions, and between them the names of the placeholders."""
    known = "|".join(map(re.escape, names))
    parts = [""]
    end = 0
    for match in re.finditer(rf"\{{(\{{(?:{known})\}})\}}|(?<!\$)\{{({known})\}}", text):
        parts[-1] += text[end : match.start()] + (match[1] or "")
        if match[2] is not None:
            parts += [match[2], ""]
        end = match.end()
    parts[-1] += text[end:]
    return tuple(parts)


def fill(text: str, values: Mapping[str, str], escape: Callable[[str], str] = str) -> str:
    if "{" not in text:
        return text
    parts = list(split(text, tuple(values)))
    parts[1::2] = [escape(values[name]) for name in parts[1::2]]
    return "".join(parts)


def has_placeholder(text: str, names: Iterable[str]) -> bool:
    return len(split(text, tuple(names))) > 1


def unknown_placeholders(texts: Iterable[str], names: Iterable[str]) -> list[str]:
    """Words in braces that look like placeholders and will be left as they are."""
    return sorted({word for text in texts for word in _ANY_PLACEHOLDER.findall(text)} - set(names))
