"""`{name}` in a step's texts. Only known names are replaced, and never after `$`; `{{name}}` gives `{name}`."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

# Braces around $ ; or " are taken for a script's or JSON's.
_IN_BRACES = re.compile(r'(?<![${])\{([^{}$;"\n]{1,100})\}')
_CLOSE = 0.7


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
    if "{" not in text or not values:
        return text
    parts = list(split(text, tuple(values)))
    parts[1::2] = [escape(values[name]) for name in parts[1::2]]
    return "".join(parts)


def has_placeholder(text: str, names: Iterable[str]) -> bool:
    return len(split(text, tuple(names))) > 1


def unknown_placeholders(texts: Iterable[str], names: Iterable[str]) -> dict[str, str | None]:
    """What is in braces and will stay, though it is one word or is close to a name; each with that name, if any."""
    # Imported late: workers only fill placeholders.
    import difflib

    known = list(names)
    folded = {name.casefold(): name for name in known}
    unknown = {}
    for typed in sorted({each for text in texts for each in _IN_BRACES.findall(text)} - set(known)):
        close = difflib.get_close_matches(typed.casefold().strip(), folded, n=1, cutoff=_CLOSE)
        if close or typed.isidentifier():
            unknown[typed] = folded[close[0]] if close else None
    return unknown
