"""DAG files, read into steps that are nodes. A node's own description is read only when it is ready: see `stages`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

from idlegrid_condor.dags.graph import Dag, Link, Member
from idlegrid_condor.dags.options import NOT_FOR_FINAL, OPTIONS, Context, category_name
from idlegrid_condor.dags.scripts import check_script_folder
from idlegrid_condor.dags.settings import Settings
from idlegrid_condor.dags.sources import MAX_WRITTEN_OUT, Sources, Trail
from idlegrid_condor.dags.syntax import Description, Statement, Words
from idlegrid_condor.folders import Folder, Reading
from idlegrid_model.errors import InvalidError, TooLargeError, naming
from idlegrid_model.limits import MAX_STEPS_PER_APPLICATION
from idlegrid_model.nodes import Node
from idlegrid_model.words import shortened, suggestion

ALL_NODES = "ALL_NODES"

_RESERVED = ("PARENT", "CHILD", ALL_NODES)
_LONGEST_NAME = 1000
_EVERY_NODE = "+all"
"""The category that stands for DAGMAN_MAX_JOBS_SUBMITTED."""


def read_dag(folder: Folder, file: str, *, dir: str = "") -> Reading:
    """`file` is relative to `dir`, the folder in which `condor_submit_dag` would be run."""
    dag = parse_dag(folder, file, dir=dir)
    return Reading(dag.workflow(), dag.warnings)


def parse_dag(
    folder: Folder, file: str, *, dir: str = "", may_be_empty: bool = False, most_written_out: int = MAX_WRITTEN_OUT
) -> Dag:
    dag, sources, settings = Dag(), Sources(folder, most_written_out), Settings()
    trail = Trail(sources.within(dir, ""))
    _Level(dag, sources, settings, "").read(file, trail)
    name = sources.within(dir, file)
    if not (dag.members or may_be_empty):
        raise InvalidError(f"{name}:1: the DAG has no nodes; write JOB NAME FILE for each")
    dag.check_cycles()
    used = {member.node.category for member in dag.members.values()}
    for category in [category for category in dag.limits if category not in used]:
        sources.warn(dag.limit_places[category], f"MAXJOBS limits nothing: no node is in the category {category!r}")
        del dag.limits[category]
    _apply_settings(dag, sources, settings)
    sources.warn_of_rescue(name)
    dag.warnings = list(sources.warnings.values())
    return dag


def _apply_settings(dag: Dag, sources: Sources, settings: Settings) -> None:
    env_size = sum(len(name) + len(value) for name, value in settings.env.items())
    for member in dag.members.values():
        with naming(f"{member.place}: "):
            sources.charge(env_size)
            check_script_folder(member.node, sources.folder.root)
        member.node.env = settings.env
        member.priority += settings.priority
    if not settings.max_nodes:
        return
    if dag.limits:
        sources.warn(settings.config_place, "DAGMAN_MAX_JOBS_SUBMITTED does not count the nodes that MAXJOBS limits")
    free = [member.node for member in dag.members.values() if member.node.category not in dag.limits]
    dag.limits.setdefault(_EVERY_NODE, settings.max_nodes)
    for node in free:
        node.category = _EVERY_NODE


class _Ends(NamedTuple):
    """Of a splice, or of a node, which is both."""

    first: Sequence[str]
    last: Sequence[str]


class _Level:
    """The outermost DAG, or a splice. Names mean something only within one, and may be used before they are given."""

    def __init__(self, dag: Dag, sources: Sources, settings: Settings, prefix: str) -> None:
        self._dag = dag
        self._sources = sources
        self._settings = settings
        self._prefix = prefix
        self._descriptions: dict[str, Description] = {}
        self._members: dict[str, Member] = {}
        self._ends: dict[str, _Ends] = {}
        self._places: dict[str, str] = {}
        self._has_parents: set[str] = set()
        self._has_children: set[str] = set()
        self._final: str | None = None

    def read(self, file: str, trail: Trail) -> _Ends:
        found = self._sources.statements(file, trail)
        for statement, _ in found:
            self._prepare(statement, trail.dir)
        for statement, own in found:
            if statement.keyword == "SPLICE":
                self._splice(statement, own)
            elif statement.keyword in ("JOB", "NODE", "FINAL", "SUBDAG"):
                with _at(statement):
                    self._define(statement, trail.dir)
        for statement, _ in found:
            with _at(statement):
                self._relate(statement)
        return _Ends(
            [each for name, ends in self._ends.items() if name not in self._has_parents for each in ends.first],
            [each for name, ends in self._ends.items() if name not in self._has_children for each in ends.last],
        )

    def _prepare(self, statement: Statement, dir: str) -> None:
        if statement.keyword == "SUBMIT-DESCRIPTION":
            with _at(statement):
                self._describe(statement)
        elif statement.keyword in ("CONFIG", "ENV") and self._prefix:
            self._sources.warn(statement.place, f"{statement.keyword} is ignored in a splice, as in HTCondor")
        elif statement.keyword == "CONFIG":
            self._settings.read_config(statement, dir, self._sources)
        elif statement.keyword == "ENV":
            with _at(statement):
                self._settings.read_env(statement, self._sources)

    def _describe(self, statement: Statement) -> None:
        words = Words(statement)
        name = words.word("the name")
        if statement.description is None:
            raise words.error("the description is missing")
        words.end()
        if name in self._descriptions:
            raise InvalidError(f"there is a description named {name!r} already")
        self._descriptions[name] = statement.description

    def _define(self, statement: Statement, dir: str) -> None:
        words, node = Words(statement), Node(dir=dir)
        if statement.keyword == "SUBDAG":
            words.choice("EXTERNAL")
        name = self._new_name(words, statement.place)
        file = None if statement.description else words.path("the file")
        if statement.keyword == "SUBDAG":
            node.dag = file
        elif description := statement.description or self._descriptions.get(file or ""):
            node.text, node.text_origin = description
        else:
            node.submit = file
        while option := words.take("DIR", "NOOP", "DONE"):
            if option == "DIR":
                node.dir = self._sources.within(dir, words.path("the folder"))
            node.noop |= option == "NOOP"
            node.done |= option == "DONE"
        words.end()
        self._add(name, Member(self._prefix + name, statement.place, node, is_final=statement.keyword == "FINAL"))

    def _add(self, name: str, member: Member) -> None:
        if member.is_final:
            if self._prefix or member.node.done:
                raise InvalidError(f"a FINAL node cannot be {'in a splice' if self._prefix else 'DONE'}")
            if self._final is not None:
                raise InvalidError(f"a DAG has one FINAL node, and that is {self._final!r} already")
            self._final = name
        if self._dag.members.setdefault(member.name, member) is not member:
            raise InvalidError(f"there is a node named {member.name!r} already")
        if len(self._dag.members) > MAX_STEPS_PER_APPLICATION:
            raise TooLargeError(
                f"the limit on steps per application allows at most {MAX_STEPS_PER_APPLICATION:,} nodes;"
                " let one node queue many jobs"
            )
        self._sources.charge(len(member.name) + len(member.node.dir) + len(member.node.text or ""))
        self._members[name] = member
        self._ends[name] = _Ends([member.name], [member.name])

    def _new_name(self, words: Words, place: str) -> str:
        name = words.word("the name")
        if name.upper() in _RESERVED:
            raise InvalidError(f"{name!r} is a keyword, so it cannot be a name")
        if "+" in name and not self._settings.allows_any_name:
            raise InvalidError(f"{shortened(name)!r} cannot be a name: + is for the nodes of splices")
        if len(self._prefix + name) > _LONGEST_NAME:
            raise InvalidError(f"a name, with those of its splices, may have at most {_LONGEST_NAME:,} characters")
        if name in self._places:
            raise InvalidError(f"the name {name!r} is taken, at {self._places[name]}")
        self._places[name] = place
        return name

    def _splice(self, statement: Statement, trail: Trail) -> None:
        with _at(statement):
            words = Words(statement)
            name, file = self._new_name(words, statement.place), words.path("the file")
            dir = self._sources.within(trail.dir, words.path("the folder")) if words.take("DIR") else trail.dir
            words.end()
        inner = _Level(self._dag, self._sources, self._settings, f"{self._prefix}{name}+")
        self._ends[name] = inner.read(file, Trail(dir, f"{statement.place}: ", trail.files))

    def _relate(self, statement: Statement) -> None:
        if statement.keyword == "PARENT":
            self._link(statement)
        elif statement.keyword == "MAXJOBS":
            self._limit(statement)
        elif statement.keyword in OPTIONS:
            context = Context(self._settings, self._prefix, partial(self._sources.warn, statement.place))
            option = OPTIONS[statement.keyword](Words(statement), context)
            members = list(self._targets(option.target, statement.keyword))
            self._sources.charge(len(statement.rest) + len(self._prefix), len(members))
            for member in members:
                option.apply(member)

    def _targets(self, name: str, keyword: str) -> Iterator[Member]:
        if name.upper() == ALL_NODES:
            yield from (member for member in self._members.values() if not member.is_final)
            return
        self._check_known(name, keyword, may_be_final=keyword not in NOT_FOR_FINAL)
        if name not in self._members:
            raise InvalidError(f"{name!r} is a splice, and {keyword} is for nodes; put it in the splice's file")
        yield self._members[name]

    def _check_known(self, name: str, keyword: str, *, may_be_final: bool) -> None:
        if name == self._final and not may_be_final:
            raise InvalidError(f"{name!r} is the FINAL node, which cannot be named in {keyword}")
        if name in self._ends:
            return
        if self._prefix + name in self._dag.members:
            raise InvalidError(f"{name!r} lies in a splice, and can be named only in that splice's own file")
        hint = "; a comment needs a line of its own" if name.startswith("#") else self._nearest(name)
        raise InvalidError(f"there is no node named {shortened(name)!r}{hint}")

    def _nearest(self, name: str) -> str:
        alike = [each for each in self._ends if each.lower() == name.lower()]
        return f"; did you mean {alike[0]!r}?" if alike else suggestion(shortened(name), list(self._ends)[:1000])

    def _link(self, statement: Statement) -> None:
        names = statement.rest.split()
        divide = next((at for at, name in enumerate(names) if name.upper() == "CHILD"), len(names))
        above, below = dict.fromkeys(names[:divide]), dict.fromkeys(names[divide + 1 :])
        if not (above and below):
            raise Words(statement).error(f"the {'children' if above else 'parents'} are missing")
        for name in (*above, *below):
            self._check_known(name, "PARENT or CHILD", may_be_final=False)
        parents = [each for name in above for each in self._ends[name].last]
        children = [each for name in below for each in self._ends[name].first]
        link = Link(parents, children, statement.place)
        self._sources.charge(max(map(len, parents), default=0), max(link.size, len(parents) + len(children)))
        if link.size:
            self._dag.links.append(link)
            self._has_children.update(above)
            self._has_parents.update(below)

    def _limit(self, statement: Statement) -> None:
        """After those of its splices, so that the outer of two counts."""
        words = Words(statement)
        category, limit = category_name(words.word("the category"), self._prefix), words.number("the number", 1)
        words.end()
        self._dag.limits[category] = limit
        self._dag.limit_places[category] = statement.place


def _at(statement: Statement) -> AbstractContextManager[None]:
    return naming(f"{statement.place}: ")
