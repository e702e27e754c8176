"""The statements that say something of one node, or of ALL_NODES."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal, NamedTuple

from idlegrid_condor.dags.facts import Facts, Which, script_macros
from idlegrid_condor.dags.graph import Member
from idlegrid_condor.dags.settings import Settings
from idlegrid_condor.dags.syntax import Words
from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import MAX_PRIORITY, MAX_RETRIES, bounded_priority
from idlegrid_model.nodes import Node, Script
from idlegrid_model.words import shortened

NOT_FOR_FINAL = ("RETRY", "ABORT-DAG-ON", "PRIORITY", "CATEGORY", "DONE")

_MACROS = {which: frozenset(script_macros(Node(), which, Facts(""))) for which in ("pre", "post")}
_STREAMS: Mapping[str, Literal["all", "stdout", "stderr"]] = {"ALL": "all", "STDOUT": "stdout", "STDERR": "stderr"}
_VARIABLE = re.compile(r"\+?[\w.]+", re.ASCII)


class Context(NamedTuple):
    settings: Settings
    prefix: str
    """Of the splice that the statement is in."""

    warn: Callable[[str], None]


class Option(NamedTuple):
    target: str
    apply: Callable[[Member], None]


def category_name(typed: str, prefix: str) -> str:
    return typed if typed.startswith("+") else prefix + typed


def _setting(target: str, words: Words, **fields: object) -> Option:
    words.end()
    return Option(target, partial(_set_fields, fields))


def _set_fields(fields: Mapping[str, object], member: Member) -> None:
    for name, value in fields.items():
        setattr(member.node, name, value)


def _retry(words: Words, context: Context) -> Option:
    target, retries = words.word("the node"), words.number("the number of retries", 0)
    unless_exit = words.number("the status") if words.take("UNLESS-EXIT") else None
    if retries > MAX_RETRIES:
        context.warn(f"RETRY: a node is tried again at most {MAX_RETRIES:,} times")
    return _setting(target, words, retries=min(retries, MAX_RETRIES), unless_exit=unless_exit)


def _abort(words: Words, context: Context) -> Option:
    target, status = words.word("the node"), words.number("the status")
    returned = words.number("the status to return", 0, 255) if words.take("RETURN") else None
    return _setting(target, words, abort_on=status, abort_return=returned)


def _pre_skip(words: Words, context: Context) -> Option:
    return _setting(words.word("the node"), words, pre_skip=words.number("the status", 0, 255))


def _category(words: Words, context: Context) -> Option:
    return _setting(words.word("the node"), words, category=category_name(words.word("the category"), context.prefix))


def _done(words: Words, context: Context) -> Option:
    return _setting(words.word("the node"), words, done=True)


def _priority(words: Words, context: Context) -> Option:
    target, priority = words.word("the node"), words.number("the priority")
    words.end()
    if bounded_priority(priority) != priority:
        context.warn(f"PRIORITY: those beyond {MAX_PRIORITY:,}, up or down, count as that")
    return Option(target, lambda member: setattr(member, "priority", priority))


def _vars(words: Words, context: Context) -> Option:
    target, when = words.word("the node"), words.take("PREPEND", "APPEND")
    is_appended = when == "APPEND" if when else context.settings.appends_vars
    if not words:
        raise words.error("the macros are missing")
    pairs = []
    while words:
        name, value = words.pair()
        if not _VARIABLE.fullmatch(name) or name.lower().startswith("queue"):
            raise InvalidError(
                f"{shortened(name)!r} cannot be a macro's name: use letters, digits and _, and do not start with queue"
            )
        pairs.append((name.replace("+", "MY."), value))

    def apply(member: Member) -> None:
        if member.node.dag is not None:
            if member.name == context.prefix + target:
                context.warn("VARS is ignored for a SUBDAG: its nodes do not get them, as in HTCondor")
            return
        macros = member.node.appended_vars if is_appended else member.node.vars
        for name, value in pairs:
            # Whatever their case, the later of two names counts, so it must come last.
            member.node.vars.pop(name, None)
            member.node.appended_vars.pop(name, None)
            macros[name] = value

    return Option(target, apply)


def _script(words: Words, context: Context) -> Option:
    script = Script(run=[])
    while (word := words.choice("PRE", "POST", "HOLD", "DEFER", "DEBUG")) in ("DEFER", "DEBUG"):
        if word == "DEFER":
            script.defer_status, script.defer_seconds = words.number("the status"), words.number("the time", 0, 10**9)
        else:
            script.log, script.log_streams = words.path("the file"), _STREAMS[words.choice(*_STREAMS)]
    target = words.word("the node")
    script.run = [words.word("the program"), *words.rest().split()]
    if word == "HOLD":
        context.warn("SCRIPT HOLD is ignored: `idlegrid events` shows when a job is held")
        return Option(target, lambda member: None)
    which: Which = "pre" if word == "PRE" else "post"
    for argument in script.run:
        if argument.startswith("$") and argument.upper() not in _MACROS[which]:
            context.warn(f"{shortened(argument)} is not a macro of {word} scripts, and is passed as it is")
    return Option(target, partial(_set_fields, {which: script}))


OPTIONS: Mapping[str, Callable[[Words, Context], Option]] = {
    "RETRY": _retry,
    "ABORT-DAG-ON": _abort,
    "PRE_SKIP": _pre_skip,
    "CATEGORY": _category,
    "DONE": _done,
    "PRIORITY": _priority,
    "VARS": _vars,
    "SCRIPT": _script,
}
