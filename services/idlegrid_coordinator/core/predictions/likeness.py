"""Which steps share a history of run times."""

import hashlib
import re
from typing import NamedTuple

import msgspec

from idlegrid_model.spec import ITERATION, OUTCOME, Step
from idlegrid_model.transfers import CLUSTER

_NUMBERS = re.compile(r"\d+")
_INTERPRETER = re.compile(r"(.*[/\\])?(python|pypy|Rscript|perl|ruby|node|julia|java|octave|bash|sh|env)[\d.]*(\.exe)?")


class Likeness(NamedTuple):
    """Keys, from the narrowest to the widest."""

    command: str
    """Unexpanded, with all that may change how long it takes but for its files and its sweep."""

    pattern: str
    """The same with any numbers, any values, and any version of its module."""

    program: str
    """Its module, or else its program or script."""


def likeness_of(step: Step) -> Likeness:
    values = sorted(pair for pair in step.values.items() if pair[0] not in (ITERATION, OUTCOME, CLUSTER))
    module = step.module and step.module.partition("@")[0]
    text = step.shell or "\0".join(step.run or ())
    cpus = (step.cpus, step.mpi) if step.mpi else step.cpus
    pattern = _key(module, step.image, cpus, _NUMBERS.sub("0", text))
    return Likeness(
        _key(step.module, step.image, cpus, step.gpus, text, values, sorted(step.env.items())),
        pattern,
        _key(module, program) if (program := _program(step.run or [])) or module else pattern,
    )


def _program(words: list[str]) -> list[str]:
    """An interpreter says little without its script."""
    if not words or not _INTERPRETER.fullmatch(words[0]):
        return words[:1]
    return [words[0], *[word for word in words[1:] if not word.startswith("-")][:1]]


def _key(*parts: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(parts), digest_size=8).hexdigest()
