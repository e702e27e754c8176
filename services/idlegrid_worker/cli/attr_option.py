"""`--attr NAME=EXPR`. A worker without any never imports this, and so need not carry the ClassAd language."""

from collections.abc import Iterator, Sequence

from idlegrid_classad import Scope, parse
from idlegrid_model.ads import JOB_ATTRIBUTES, WORKER_ATTRIBUTES, worker_party
from idlegrid_model.errors import InvalidError
from idlegrid_model.expressions import bare_word_warnings, check_attributes
from idlegrid_model.protocol import Ad, Capacity
from idlegrid_worker.machine.readings import rounded

_JOBS_OWN = {name.lower() for name in JOB_ATTRIBUTES} - {"requirements", "rank"}


def read_attr(pairs: Sequence[str]) -> dict[str, str]:
    """Raises InvalidError."""
    attr: dict[str, str] = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals or not text:
            raise InvalidError(f"{pair!r} is not NAME=EXPR; an example is --attr 'Site=\"lab\"'")
        if name in attr:
            raise InvalidError(f"{name} is given twice; give it once, joining conditions with &&")
        if not _is_unicode(pair):
            raise InvalidError(f"{pair!r} is not valid UTF-8")
        attr[name] = text
    check_attributes(attr, {name: option and f"--{option}" for name, option in WORKER_ATTRIBUTES.items()})
    for name in attr:
        if name.lower() in _JOBS_OWN:
            raise InvalidError(f"{name} is an attribute of every job, which this would hide; give yours another name")
    return attr


def attr_warnings(ad: Ad) -> Iterator[str]:
    """Of words that have probably lost their quotes to the shell."""
    capacity = Capacity(version=0, free_cpus=0, free_memory=0, readings=rounded(0, 0, 0).attributes)
    known = {name.lower() for name in (*worker_party(ad, capacity).ad, *WORKER_ATTRIBUTES, *JOB_ATTRIBUTES)}
    for name, text in ad.attr.items():
        yield from list(bare_word_warnings({name: text}, known)) or _unknown_words(name, text, known)


def _unknown_words(name: str, text: str, known: set[str]) -> list[str]:
    words = {each.name for each in parse(text).references() if each.scope is Scope.ANY} - known
    return [
        f"{name} refers to {word}, which is not an attribute of this worker or of every job; for text, add double"
        f" quotes, with single ones around all of NAME=EXPR; for a job's own attribute, write TARGET.{word}"
        for word in sorted(words)
    ]


def _is_unicode(text: str) -> bool:
    return text.encode(errors="replace").decode() == text
