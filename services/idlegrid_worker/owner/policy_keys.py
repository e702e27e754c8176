"""What each key of a policy file means."""

import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from idlegrid_model.errors import InvalidError, naming
from idlegrid_model.hours import check_time_zone, parse_hours
from idlegrid_model.units import parse_duration, parse_size
from idlegrid_model.words import shortened, suggestion
from idlegrid_worker.owner.policy import IDLE_PROBES, PRESETS, QUESTIONS, SIGNERS_COPY, Authorities, Cap, Entry, Policy
from idlegrid_worker.owner.policy_file import read_entries

T = TypeVar("T")

_MACRO = re.compile(r"\$\((\w+)\)")
_MACROS = {
    "minute": "60",
    "hour": "3600",
    "activitytimer": "ActivityTimer",
    "noncondorloadavg": "OwnerLoad",
}
_LONGEST_EXPANSION = 1 << 16
_NUMBER = r"\d{1,9}(?:\.\d+)?|\.\d+"
_UNIT_IN_WORDS = re.compile(r"(?i)(?<=[\d ])(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)(?:ou)?r|(d)ay)s?\b")
# Some are spelt much like one of the four that are supported, and mean something else.
_HTCONDORS_OTHERS = re.compile(
    r"want_\w+|(start|suspend|continue|preempt|kill)_(vanilla|vm|backfill|local_universe|scheduler_universe)"
    r"|kill|killing_timeout|rank|is_owner|periodic_checkpoint|preemption_\w+|(machine)?max(suspend|vacate|jobretirement)time"
)
_SAYS_THE_SAME = {"start_after": "START", "resume_after": "CONTINUE", "evict_after": "PREEMPT"}


def read_policy(path: str) -> Policy:
    """Raises InvalidError."""
    try:
        entries = _by_key(read_entries(path))
    except OSError as error:
        hint = suggestion(path.lower(), PRESETS) or "; give desktop, dedicated or a policy file"
        raise InvalidError(f"cannot read the policy {path!r}: {error.strerror}{hint}") from None
    if not entries:
        raise InvalidError(f"{path} is empty; for the defaults, give --policy desktop")
    values = {key: _value(key, entry) for key, entry in entries.items()}
    _refuse_what_has_no_effect(entries)
    base: Policy = values.pop("base", PRESETS["desktop"])
    formulas = {question: values.pop(question) for question in QUESTIONS if question in values}
    if "start_after" in values or "resume_after" in values:
        values["minds_keyboard"] = True
        values.setdefault("resume_after", min(base.resume_after, values.get("start_after", math.inf)))
    values["minds_battery"] = values.pop("on_battery", base.minds_battery)
    return base._replace(name=os.path.abspath(path), formulas=formulas, **values)


def _by_key(entries: list[Entry]) -> dict[str, Entry]:
    """With macros written out. A line that only defines one is left out."""
    macros = _MACROS | {entry.key.lower(): entry.text for entry in entries if entry.is_assignment}
    used = {name.lower() for entry in entries for name in _MACRO.findall(entry.text)}
    spellings = {key.lower(): key for key in (*_READERS, "signed_by", *QUESTIONS)}
    found: dict[str, Entry] = {}
    for entry in entries:
        typed = re.sub("[- ]", "_", entry.key.lower())
        if (key := spellings.get(typed)) is None:
            if entry.is_assignment and typed in used:
                continue
            if _HTCONDORS_OTHERS.fullmatch(typed):
                raise entry.error(
                    f"HTCondor's {shortened(entry.key)} is not supported; remove it. Of HTCondor's settings, a policy"
                    f" takes only {', '.join(QUESTIONS)}"
                )
            near = suggestion(entry.key, spellings.values()) or suggestion(typed, spellings)
            hint = near or f"; the keys are {', '.join(spellings.values())}"
            raise entry.error(f"a policy has no key {shortened(entry.key)!r}{hint}")
        if key in found:
            raise entry.error(f"{key} is given twice; see {found[key].place}")
        found[key] = entry._replace(text=_expanded(entry, macros))
    return found


def _expanded(entry: Entry, macros: Mapping[str, str]) -> str:
    text = entry.text
    for _ in range(1000):
        if (match := _MACRO.search(text)) is None:
            return text
        if match[1].lower() not in macros:
            raise entry.error(f"{match[0]} is not defined; add a line `{match[1]} = ...`")
        text = text[: match.start()] + macros[match[1].lower()] + text[match.end() :]
        if len(text) > _LONGEST_EXPANSION:
            break
    raise entry.error(f"the macros in {entry.key} are too many, or one contains itself")


def _value(key: str, entry: Entry) -> Any:
    if not entry.text:
        raise entry.error(f"{key} has no value")
    if key in QUESTIONS:
        from idlegrid_worker.owner.formulas import read_formula

        return read_formula(key, entry)
    try:
        return _authorities(entry) if key == "signed_by" else _READERS[key](entry.text)
    except InvalidError as error:
        raise entry.error(f"{key}: {error}") from None


def _refuse_what_has_no_effect(entries: Mapping[str, Entry]) -> None:
    for key, question in _SAYS_THE_SAME.items():
        if key in entries and question in entries:
            raise entries[key].error(f"{question} replaces {key}; give only one of them")
    for key, attribute in (("owner_load", "OwnerLoad"), ("on_battery", "OnBattery")):
        if key in entries and entries.keys() >= {"START", "SUSPEND", "CONTINUE"}:
            raise entries[key].error(f"START, SUSPEND and CONTINUE replace {key}; use {attribute} in them")


def _one_of(choices: Mapping[str, T]) -> Callable[[str], T]:
    def read(text: str) -> T:
        if text.lower() not in choices:
            raise InvalidError(f"{shortened(text)!r} is not one of {', '.join(choices)}{suggestion(text, choices)}")
        return choices[text.lower()]

    return read


def _duration(text: str) -> float:
    return parse_duration(_UNIT_IN_WORDS.sub(r"\1\2\3\4", text))


def _share(text: str) -> float | None:
    if (match := re.fullmatch(rf"({_NUMBER}) ?%", text, re.ASCII)) is None:
        return None
    if not 0 < float(match[1]) <= 100:
        raise InvalidError(f"{text} must be more than 0% and at most 100%")
    return float(match[1]) / 100


def _count(text: str) -> int:
    if not re.fullmatch(r"\d{1,9}", text, re.ASCII) or not int(text):
        raise InvalidError(f"{shortened(text)!r} is not a whole number of at least 1")
    return int(text)


def _size(text: str) -> int:
    if not (size := parse_size(text)):
        raise InvalidError(f"{text!r} must be more than zero")
    return size


def _cap(amount: Callable[[str], int]) -> Callable[[str], Cap]:
    def read(text: str) -> Cap:
        if share := _share(text):
            return Cap(share=share)
        try:
            return Cap(amount(text))
        except InvalidError as error:
            raise InvalidError(f"{error}; a share such as 50% will do too") from None

    return read


def _load(text: str) -> float | None:
    if text.lower() == "ignore":
        return None
    if share := _share(text):
        return round(share * (os.cpu_count() or 1), 3)
    if not re.fullmatch(_NUMBER, text, re.ASCII) or not float(text):
        raise InvalidError(f"{shortened(text)!r} is not a load: give CPUs such as 0.5, a share such as 25%, or ignore")
    return float(text)


def _hours(text: str) -> str:
    parse_hours(text)
    return text


def _probes(text: str) -> tuple[str, ...]:
    return tuple(map(_one_of({name: name for name in IDLE_PROBES}), re.split("[, ]+", text)))


def _displays(text: str) -> tuple[str, ...]:
    displays = tuple(re.split("[, ]+", text))
    for display in displays:
        if not re.fullmatch(r":\d{1,5}", display, re.ASCII):
            raise InvalidError(f"{shortened(display)!r} is not a display of this machine, such as :0")
    return displays


def _authorities(entry: Entry) -> Authorities:
    from idlegrid_security.certificates import as_pem, fingerprint, read_certificates

    policy = entry.place.rpartition(":")[0]
    copy = Path(policy + SIGNERS_COPY)
    path = copy if copy.exists() else Path(policy).parent / os.path.expanduser(entry.text)
    try:
        with naming(f"{path}: "):
            certificates = read_certificates(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InvalidError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    return Authorities(as_pem(certificates), tuple(map(fingerprint, certificates)))


_yes_or_no = _one_of({"yes": True, "no": False, "true": True, "false": False})

_READERS: dict[str, Callable[[str], object]] = {
    "base": _one_of(PRESETS),
    "start_after": _duration,
    "resume_after": _duration,
    "evict_after": lambda text: math.inf if text.lower() == "never" else _duration(text),
    "owner_load": _load,
    "on_battery": _one_of({"suspend": True, "run": False}),
    "hours": _hours,
    "time_zone": check_time_zone,
    "cpus": _cap(_count),
    "memory": _cap(_size),
    "disk": _cap(_size),
    "processes": _count,
    "network": _yes_or_no,
    "promotion": _yes_or_no,
    "recruitment": _yes_or_no,
    "checkpoint_grace": _duration,
    "probes": _probes,
    "displays": _displays,
}
