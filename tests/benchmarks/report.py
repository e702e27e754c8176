"""Figures beside their targets, printed as they come, as rows of a Markdown table."""

import operator

_RELATIONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt, "=": operator.eq}


class Report:
    def __init__(self):
        self.missed = []
        self.skipped = []
        print("| Measure | Figures | Result | Target | |\n|---|---|---|---|---|", flush=True)

    def row(self, measure, figures, result, relation, target, unit=""):
        met = _RELATIONS[relation](result, target)
        if not met:
            self.missed.append(f"{measure} ({unit or figures})")
        cells = [measure, figures, f"{result:.4g} {unit}", f"{relation} {target}", "met" if met else "**missed**"]
        print(f"| {' | '.join(cell.strip() for cell in cells)} |", flush=True)

    def close(self):
        print(f"\nMissed: {'; '.join(self.missed) or 'none'}.")
        if self.skipped:
            print(f"Not measured: {'; '.join(self.skipped)}.")


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def listed(figures, unit, scale=1):
    return ", ".join(f"{name} {number(value * scale)}" for name, value in figures.items()) + f" {unit}"
