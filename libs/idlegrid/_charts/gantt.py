"""A plan as a Gantt chart: a row for each machine, a bar for each job, a colour for each step."""

import re
import textwrap
from collections.abc import Iterator
from html import escape
from itertools import count as counting
from typing import NamedTuple

from idlegrid._display.text import printable, width_of
from idlegrid._plans import Placement, Plan
from idlegrid_model.units import format_duration
from idlegrid_model.words import count

OPENING = '<svg xmlns="http://www.w3.org/2000/svg" class="idlegrid-plan"'

_WIDTH, _MARGIN, _TOP = 1200, 20, 78
# Rows share this height, as far as their own bounds allow.
_PLOT_HEIGHT, _LOWEST_ROW, _HIGHEST_ROW = 720, 3, 30
_LINE = 18
# Pixels for a character at the font's size, in the widest of the usual fonts.
_CHARACTER = 7.5
_LONGEST_NAME = 28
_MOST_TICKS = 10
_TICKS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
# Paul Tol's light scheme, which suits dark text and colour-blind readers. The steps after these are grey.
_COLOURS = ("#77aadd", "#44bb99", "#ee8866", "#eedd88", "#99ddff", "#ffaabb", "#bbcc33", "#aaaa00")
_GREY, _INK, _CRITICAL = "#cccccc", "#222222", "#990022"


class _Frame(NamedTuple):
    left: float
    row: float
    # The top of each machine's row.
    tops: dict[int, float]
    span: float

    def x(self, seconds: float) -> float:
        return self.left + max(0.0, seconds) / self.span * (_WIDTH - 2 * _MARGIN - self.left)

    @property
    def bottom(self) -> float:
        return _TOP + self.row * len(self.tops)


def draw(plan: Plan, title: str) -> str:
    machines = dict(sorted({job.machine: job for job in plan.schedule.values()}.items()))
    row = min(_HIGHEST_ROW, max(_LOWEST_ROW, _PLOT_HEIGHT // max(1, len(machines))))
    shared = {job.worker for job in machines.values() if job.slot and row >= _LINE - 4}
    labels = {
        machine: _row_name(job, with_slot=job.worker in shared and row >= _LINE - 4)
        for machine, job in machines.items()
    }
    left = _MARGIN + _CHARACTER * (1 + max(map(width_of, labels.values()), default=0))
    frame = _Frame(left, row, {machine: _TOP + row * at for at, machine in enumerate(machines)}, plan.makespan or 1)
    kinds = dict.fromkeys(map(_kind, plan.schedule.values()))
    colours = dict(zip(kinds, _COLOURS, strict=False))
    legend = {kind: colour for kind, colour in colours.items() if kind}
    if len(kinds) > len(colours):
        legend[count(len(kinds) - len(colours), "other step")] = _GREY
    key, foot = _legend(legend, frame.bottom + 2 * _LINE)
    notes = [line for each in plan.assumptions for line in textwrap.wrap(printable(f"assumed: {each}"), 150)]
    height = foot + _LINE * (len(notes) + 1)
    jobs = count(sum(job.jobs for job in plan.schedule.values()), "job")
    heading = f"{jobs}, finishing after {format_duration(plan.makespan)}"
    heading = f"{_cut(title, 70)}: {heading}" if title else heading
    parts = [
        f'{OPENING} viewBox="0 0 {_WIDTH} {height:g}" width="{_WIDTH}" height="{height:g}" role="img"'
        f' font-family="sans-serif" font-size="12" fill="{_INK}">',
        f"<title>{escape(heading)}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        _text(_MARGIN, 28, heading, 'font-size="16" font-weight="bold"'),
        *_rows(frame, labels),
        *_axis(frame),
        *_bars(plan, frame, colours),
        *key,
        *(_text(_MARGIN, foot + _LINE * at, line) for at, line in enumerate(notes, start=1)),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _row_name(job: Placement, *, with_slot: bool) -> str:
    if job.worker is None:
        return f"machine {job.machine}"
    return _cut(job.worker, _LONGEST_NAME) + (f" / {job.slot}" if with_slot else "")


def _kind(job: Placement) -> str:
    """Its step, which is the same in each iteration of a loop."""
    return re.sub(r"\.\d+(?=\.|$)", "", job.step or "")


def _rows(frame: _Frame, labels: dict[int, str]) -> Iterator[str]:
    """Where rows are too low for a label each, a band of them has the first one's."""
    last, banded = "", False
    free_from = 0.0
    for machine, label in labels.items():
        top = frame.tops[machine]
        if label != last and top >= free_from:
            last, banded, free_from = label, not banded, top + _LINE - 4
            yield _text(frame.left - 6, top + max(frame.row, 10) / 2, label, 'text-anchor="end"')
        if banded:
            yield _box(frame.left, top, frame.x(frame.span) - frame.left, frame.row, 'fill="#f3f3f3"')


def _axis(frame: _Frame) -> Iterator[str]:
    every = next(tick for tick in _tick_sizes() if frame.span / tick <= _MOST_TICKS)
    for tick in range(int(frame.span / every) + 1):
        x = frame.x(tick * every)
        yield f'<path d="M{x:.1f} {_TOP - 5}V{frame.bottom:g}" stroke="#d5d5d5"/>'
        yield _text(x, _TOP - 14, format_duration(tick * every), 'text-anchor="middle"')


def _tick_sizes() -> Iterator[float]:
    yield from (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, *_TICKS)
    yield from (86400 * factor * 10**power for power in counting() for factor in (1, 2, 5))


def _bars(plan: Plan, frame: _Frame, colours: dict[str, str]) -> Iterator[str]:
    critical = set(plan.critical_path)
    gap = frame.row // 8 or 0.5
    # Critical jobs come last, so that nothing hides their marks.
    for name, job in sorted(plan.schedule.items(), key=lambda item: item[0] in critical):
        x, y, height = frame.x(job.start), frame.tops[job.machine] + gap, frame.row - 2 * gap
        length = frame.x(job.end) - x
        length = max(0.6, length - min(1, length / 5))
        name_and_more = printable(name) + (f" +{job.jobs - 1:,}" if job.jobs > 1 else "")
        times = f"{format_duration(max(0.0, job.start))} to {format_duration(job.end)}"
        parts = [
            f"<title>{escape(f'{name_and_more} on {_row_name(job, with_slot=True)}, {times}')}</title>",
            _box(x, y, length, height, f'fill="{colours.get(_kind(job), _GREY)}"'),
        ]
        if name in critical:
            mark = min(4, height)
            parts.append(_box(x, y + height - mark, length, mark, f'class="critical" fill="{_CRITICAL}"'))
        fitting = (each for each in _short_forms(name_and_more) if _CHARACTER * width_of(each) < length)
        if height >= 14 and (label := next(fitting, None)):
            parts.append(_text(x + length / 2, y + height / 2 - 1, label, 'text-anchor="middle"'))
        yield f"<g>{''.join(parts)}</g>"


def _short_forms(name: str) -> list[str]:
    """`evolve.2.score[7]`, `score[7]`, `[7]`: the bar's colour tells the rest."""
    return [name, name.rpartition(".")[2], "".join(name.partition("[")[1:]), _cut(name, _LONGEST_NAME // 2)]


def _legend(colours: dict[str, str], y: float) -> tuple[list[str], float]:
    """And where it ends."""
    parts = [_box(_MARGIN, y - 2, 14, 4, f'fill="{_CRITICAL}"'), _text(_MARGIN + 20, y, "critical path")]
    x = _MARGIN + 130.0
    for kind, colour in colours.items():
        name = _cut(kind, _LONGEST_NAME)
        length = 36 + _CHARACTER * width_of(name)
        if x + length > _WIDTH:
            x, y = _MARGIN, y + _LINE
        parts += [_box(x, y - 6, 14, 12, f'fill="{colour}"'), _text(x + 20, y, name)]
        x += length
    return parts, y + _LINE / 2


def _cut(text: str, columns: int) -> str:
    """From the middle, since names tend to differ at their ends."""
    text = printable(text)
    if width_of(text) <= columns:
        return text
    half = (columns - 1) // (2 if text.isascii() else 4)
    return f"{text[:half]}…{text[len(text) - half :]}"


def _box(x: float, y: float, width: float, height: float, attributes: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:g}" width="{width:.1f}" height="{height:g}" {attributes}/>'


def _text(x: float, middle: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{middle + 4:g}" {attributes}>{escape(text)}</text>'
