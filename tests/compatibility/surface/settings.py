"""Variables, the owner's policy, metrics and formats. What only a running grid could show is read from the source."""

import dataclasses
import re
from functools import cache
from pathlib import Path

from idlegrid._executor import options
from idlegrid_api.gate import DEFAULT_REQUEST_RATE
from idlegrid_local.mongodb import PACKAGE
from idlegrid_runtime.settings import Settings
from idlegrid_warehouse.options import Options
from idlegrid_worker.owner import policy_keys as keys
from idlegrid_worker.owner.policy import IDLE_PROBES, PRESETS, QUESTIONS, Cap
from tests.compatibility.facts import fact

ROOT = Path(__file__).parents[3]

_VARIABLE = re.compile(r'"IDLEGRID_(\w*[A-Z])"')
_SETTING = re.compile(
    r"(?:\b(?:settings|self)\.(?:get|is_on|require|secret|_path)|amount|\.url)"
    r"""\(["']([A-Z][A-Z0-9_]+)["'](?:, ["']((?!https?|amqp|mongodb)[^"']+)["']\))?"""
)
_METRIC = re.compile(
    r'(Counter|Gauge|Histogram|Info|gauge_by)\(\s*"(idlegrid_\w+)",\s*"[^"]*"(?:,\s*("\w+"|\[[^]]*\]))?'
)
_FORMAT = re.compile(
    r'Format\("([^"]+)", current=(\d+), oldest=(\d+)\)|FormatKeeper\(f?"([^"{]+?)(?: \{[^"]*)?"(?:.*first=(\d+))?'
)
_STORES = {
    "the catalogue of warehouse": "the warehouse's catalogue",
    "the folder of warehouse": "the warehouse's folder",
}


@cache
def sources():
    paths = (path for top in ("libs", "services") for path in (ROOT / top).rglob("*.py"))
    return [path.read_text(encoding="utf-8") for path in paths]


@cache
def _found(pattern, hint):
    return [found for text in sources() if hint in text for found in pattern.findall(text)]


def variables_in_the_source():
    return {*_found(_VARIABLE, "IDLEGRID_"), *(name for name, _ in _found(_SETTING, "ettings"))}


def variables_in_the_manual():
    """For each: the part of the page that it is in, its name less the prefix, and the cell after it."""
    for part in (ROOT / "docs/settings.md").read_text(encoding="utf-8").split("\n## ")[1:]:
        for names, cell in re.findall(r"^\| (`IDLEGRID_.*?) \| (.*?) \|", part, re.MULTILINE):
            yield from ((part.partition("\n")[0], name, cell) for name in re.findall(r"IDLEGRID_(\w+)", names))


def variables():
    """Those that the manual names are public, for as long as the source has them too."""
    known, listed = variables_in_the_source(), list(variables_in_the_manual())
    for part, name, _ in listed:
        if name in known or name.removesuffix("_FILE") in known:
            yield f"{part}: IDLEGRID_{name}"
    yield fact("a service", "requires", sorted(f"IDLEGRID_{name}" for _, name, cell in listed if cell == "required"))
    defaults = {name: default for name, default in _found(_SETTING, "ettings") if default}
    yield from (f"IDLEGRID_{name} = {default}" for name, default in defaults.items())
    yield f"IDLEGRID_REQUEST_RATE = {DEFAULT_REQUEST_RATE}"
    warehouse = dataclasses.asdict(Options.from_settings(Settings({})))
    yield from (f"a warehouse's {name} = {value}" for name, value in warehouse.items())


def policy_keys():
    names = [*keys._READERS, "signed_by"]
    yield from (f"a policy has {key}" for key in (*names, *QUESTIONS))
    yield fact("probes", "takes", IDLE_PROBES)
    for preset, policy in PRESETS.items():
        values = policy._asdict() | {"on_battery": "suspend" if policy.minds_battery else "run"}
        yield from (f"{preset}'s {key} = {_in_words(values[key])}" for key in names if key not in ("base", "probes"))


def _in_words(value):
    return value.amount or f"{value.share:.0%}" if isinstance(value, Cap) else value


def executor_keys():
    """Those of `Grid.executor`, and of the Snakemake plugin, which cannot be imported without Snakemake."""
    yield from (f"Grid.executor({key}) takes keyword" for key in options._KEYS)
    plugin = "".join(path.read_text() for path in (ROOT / "libs/snakemake_executor_plugin_idlegrid").glob("*.py"))
    for name in re.findall(r"^    (\w+): .* = field\($", plugin.partition("class ExecutorSettings")[2], re.MULTILINE):
        yield f"snakemake has --idlegrid-{name.replace('_', '-')}"
    yield from (f"a Snakemake rule has the resource {name}" for name in re.findall(r'"(idlegrid_\w+)"', plugin))


def metrics():
    for kind, name, labels in _found(_METRIC, '"idlegrid_'):
        yield f"{name} type = {kind.removesuffix('_by').lower()}"
        yield from (f"{name} has the label {label}" for label in re.findall(r"\w+", labels))


def formats():
    """Only of what is stored: a protocol's oldest version may rise."""
    yield f"a local grid opens the files of {PACKAGE}"
    for name, current, oldest, store, first in _found(_FORMAT, "Format"):
        if name not in ("the message", "the worker's protocol"):
            store = _STORES.get(store, store)
            versions = range(int(oldest), int(current) + 1) if name else [first or 1]
            yield from (f"{name or store} opens in format {version}" for version in versions)
