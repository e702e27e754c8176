"""Tables of costs, which try out the scheduler's planner without a grid."""

import json
import logging
import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path

import idlegrid_planning as planning
from idlegrid._plans import Placement, Plan
from idlegrid._submission.local_files import LocalDisk
from idlegrid._submission.text import read_text
from idlegrid_model.errors import InvalidError
from idlegrid_model.nesting import check_nesting
from idlegrid_model.words import count, shortened, suggestion
from idlegrid_workflows.origins import KeyPath, Origin

log = logging.getLogger("idlegrid")

_KEYS = ("compute", "edges")
_FORM = '{"compute": {TASK: [seconds on each machine]}, "edges": [[FROM, TO, seconds to transfer]]}'
# Sums of larger numbers would lose whole seconds.
_MAX_SECONDS = 1e12


def plan_costs(table: str | os.PathLike[str] | Mapping[str, object]) -> Plan:
    """Plans a table of costs, in a JSON file or a dict, with the scheduler's own planner. It needs no grid.

    The table is `{"compute": {TASK: [seconds on each machine]}, "edges": [[FROM, TO, seconds to transfer]]}`.
    """
    origin = _TableFile(Path(table)) if isinstance(table, str | os.PathLike) else Origin()
    names, problem = _read(origin.content() if isinstance(origin, _TableFile) else table, origin)
    try:
        schedule = planning.plan(problem)
    except planning.CycleError as error:
        cycle = " -> ".join(names[task] for task in [*error.tasks, error.tasks[0]])
        raise origin.error(("edges",), f"these form a cycle: {cycle}") from None
    except planning.UnplaceableError as error:
        raise origin.error(("compute", names[error.task]), "it can run on no machine") from None
    slots = sorted(zip(names, schedule.slots, strict=True), key=lambda pair: (pair[1].start, pair[1].machine))
    return Plan(
        makespan=schedule.makespan,
        schedule={name: Placement(machine=slot.machine, start=slot.start, end=slot.end) for name, slot in slots},
        critical_path=[names[task] for task in planning.critical_path(problem, schedule)],
    )


class _TableFile(Origin):
    def __init__(self, path: Path) -> None:
        self._path = path

    def content(self) -> object:
        try:
            text = read_text(self._path, str(self._path))
        except OSError as error:
            raise InvalidError(f"cannot read the table {str(self._path)!r}: {error.strerror}") from None
        check_nesting(text.encode(errors="replace"), f"{self._path}: this")
        try:
            return json.loads(text, object_pairs_hook=self._object, parse_int=float)
        except json.JSONDecodeError as error:
            place = f"{self._path}:{error.lineno}"
            raise InvalidError(
                f"{place}: this is not JSON at column {error.colno}: {error.msg}; a table is {_FORM}"
            ) from None

    def line(self, path: KeyPath) -> list[str]:
        # Only YAML's parser keeps lines, and it reads JSON too.
        from idlegrid_workflows.workflow_file import WorkflowFile

        return WorkflowFile(LocalDisk(), self._path).line(path)

    def _object(self, pairs: list[tuple[str, object]]) -> dict[str, object]:
        if twice := [key for key, times in Counter(key for key, _ in pairs).items() if times > 1]:
            raise InvalidError(f"{self._path}: the key {twice[0]!r} is given twice")
        return dict(pairs)


def _read(table: object, origin: Origin) -> tuple[list[str], planning.Problem]:
    if not isinstance(table, Mapping):
        raise origin.error((), f"a table is {_FORM}")
    for key in [str(key) for key in table if key not in _KEYS]:
        if hint := suggestion(key.lower(), _KEYS):
            raise origin.error((key,), f"this is not a key{hint}")
        log.warning("%s", origin.error((key,), "this is ignored; the keys are compute and edges"))
    costs = _compute(table.get("compute"), origin)
    with origin.at("edges"):
        needs = _needs(table.get("edges") or [], list(costs))
    tasks = [planning.Task(row, needs[name]) for name, row in costs.items()]
    return list(costs), planning.Problem(tasks, [planning.Machine(site) for site in range(len(tasks[0].costs))])


def _compute(rows: object, origin: Origin) -> dict[str, list[float]]:
    if not rows or not isinstance(rows, Mapping):
        raise origin.error(("compute",), f"there are no tasks; a table is {_FORM}")
    costs: dict[str, list[float]] = {}
    for key, row in rows.items():
        name = _name(key)
        with origin.at("compute", name):
            if name.encode(errors="replace").decode() != name:
                raise InvalidError("this name is not valid UTF-8")
            if not isinstance(row, list | tuple) or not row:
                raise InvalidError(f"expected a list of the seconds on each machine, not {_show(row)}")
            costs[name] = [math.inf if cost in (None, math.inf) else _seconds(cost) for cost in row]
            first = next(iter(costs))
            if len(row) != len(costs[first]):
                raise InvalidError(
                    f"it has {count(len(row), 'cost')}, but {first!r} has {len(costs[first])};"
                    " give one for each machine, and null where it cannot run"
                )
    return costs


def _needs(edges: object, names: Sequence[str]) -> dict[str, list[planning.Need]]:
    if not isinstance(edges, list | tuple):
        raise InvalidError(f"expected a list of [FROM, TO, seconds to transfer], not {_show(edges)}")
    numbers = {name: number for number, name in enumerate(names)}
    needs: dict[str, list[planning.Need]] = {name: [] for name in names}
    for position, edge in enumerate(edges, start=1):
        try:
            if not isinstance(edge, list | tuple) or len(edge) != 3:
                raise InvalidError("expected [FROM, TO, seconds to transfer]")
            source, target = map(_name, edge[:2])
            for name in (source, target):
                if name not in numbers:
                    raise InvalidError(f"{name!r} is not a task in compute{suggestion(name, names)}")
            needs[target].append(planning.Need(numbers[source], _seconds(edge[2])))
        except InvalidError as error:
            raise InvalidError(f"number {position}, {_show(edge)}: {error}") from None
    return needs


def _name(value: object) -> str:
    """JSON's keys are text, so an edge from 1 means the task "1"."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _seconds(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= _MAX_SECONDS:
        raise InvalidError(f"{_show(value)} is not a number of seconds from 0 to {_MAX_SECONDS:g}")
    return float(value)


def _show(value: object) -> str:
    """As it was typed."""
    if isinstance(value, list | tuple):
        return shortened(f"[{', '.join(map(_show, value))}]")
    return _name(value) if isinstance(value, float) else shortened(json.dumps(value, default=str, ensure_ascii=False))
