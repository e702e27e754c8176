"""CONFIG and ENV: what holds for a whole DAG."""

import fnmatch
import re
from dataclasses import dataclass, field

from idlegrid_condor.dags.sources import Sources
from idlegrid_condor.dags.syntax import Statement, Words
from idlegrid_model.errors import InvalidError, naming
from idlegrid_model.words import listing, shortened

_SETTING = re.compile(r"(?:DAGMAN\.)?([\w.]+)\s*=\s*(.*)", re.IGNORECASE)
_TRUTHS = {**dict.fromkeys(("true", "t", "yes", "1"), True), **dict.fromkeys(("false", "f", "no", "0"), False)}
_NOT_SUPPORTED = {
    "DAGMAN_ALWAYS_RUN_POST": ("false", "a POST script does not run after its PRE script has failed"),
    "DAGMAN_PROHIBIT_MULTI_JOBS": ("false", "a node may always queue several jobs"),
    "DAGMAN_PUT_FAILED_JOBS_ON_HOLD": ("false", "use on_exit_hold in the submit file"),
    "DAGMAN_NODE_JOB_FAILURE_TOLERANCE": ("0", "a node fails if any of its jobs does"),
    "DAGMAN_INHERIT_ATTRS": ("", "give the attributes with VARS ALL_NODES"),
}
"""Each would change the result, unless it has this value."""

_ENV_ENTRY = re.compile(r"(?:'[^']*'|[^\s'])++")


@dataclass
class Settings:
    appends_vars: bool = False
    allows_any_name: bool = False
    priority: int = 0
    max_nodes: int = 0
    """How many nodes may have their jobs out; 0 for any number."""

    config: str | None = None
    config_place: str = ""
    env: dict[str, str] = field(default_factory=dict)

    def read_config(self, statement: Statement, dir: str, sources: Sources) -> None:
        with naming(via := f"{statement.place}: "):
            words = Words(statement)
            name = sources.within(dir, words.path("the file"))
            words.end()
            if self.config not in (None, name):
                raise InvalidError(f"a DAG has one CONFIG file, and that is {self.config!r} already")
        self.config, self.config_place = name, statement.place
        ignored = []
        for key, (number, value) in _settings_in(sources.text(name, via), f"{via}{name}").items():
            with naming(f"{via}{name}:{number}: "):
                ignored += [] if self._set(key, value) else [key]
        if ignored:
            sources.warn(statement.place, f"CONFIG: of no meaning here, and ignored: {listing(ignored)}")

    def read_env(self, statement: Statement, sources: Sources) -> None:
        words = Words(statement)
        action = words.choice("GET", "SET")
        if not words:
            raise words.error("the variables are missing")
        if action == "SET":
            self.env |= _assignments(words)
            return
        folder = sources.folder
        for pattern in words.rest().replace(",", " ").split():
            names = fnmatch.filter(folder.variable_names(), pattern) if "*" in pattern else [pattern]
            sources.charge(0, len(names))
            found = {name: value for name in names if (value := folder.variable(name)) is not None}
            self.env |= {name: value for name, value in found.items() if name not in self.env}

    def _set(self, key: str, value: str) -> bool:
        """False if it has no meaning here."""
        if key in _NOT_SUPPORTED:
            harmless, reason = _NOT_SUPPORTED[key]
            if _TRUTHS.get(value.lower(), value) not in (_TRUTHS.get(harmless), ""):
                raise InvalidError(f"{key} is not supported: {reason}")
        elif key == "DAGMAN_DEFAULT_APPEND_VARS":
            self.appends_vars = _truth(key, value)
        elif key == "DAGMAN_ALLOW_ANY_NODE_NAME_CHARACTERS":
            self.allows_any_name = _truth(key, value)
        elif key == "DAGMAN_DEFAULT_PRIORITY":
            self.priority = _number(key, value)
        elif key == "DAGMAN_MAX_JOBS_SUBMITTED":
            self.max_nodes = max(0, _number(key, value))
        else:
            return False
        return True


def _settings_in(text: str, file: str) -> dict[str, tuple[int, str]]:
    """Each one's line and value."""
    settings, is_continued = {}, False
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        if not is_continued:
            if (setting := _SETTING.fullmatch(line)) is None:
                raise InvalidError(f"{file}:{number}: only NAME = VALUE is supported here, not {shortened(line)!r}")
            settings[setting[1].upper()] = number, setting[2]
        is_continued = line.endswith("\\")
    return settings


def _truth(key: str, value: str) -> bool:
    if value and value.lower() not in _TRUTHS:
        raise InvalidError(f"{key} must be true or false, not {shortened(value)!r}")
    return _TRUTHS.get(value.lower(), False)


def _number(key: str, value: str) -> int:
    if not re.fullmatch(r"([+-]?[0-9]{1,9})?", value):
        raise InvalidError(f"{key} must be a whole number, not {shortened(value)!r}")
    return int(value or 0)


def _assignments(words: Words) -> dict[str, str]:
    """In either style of a submit file's `environment`."""
    text = words.rest()
    if len(text) > 1 and text[0] == text[-1] == '"':
        if text.count("'") % 2:
            raise words.error("a single quote is not closed")
        quoted = _ENV_ENTRY.findall(text[1:-1].replace('""', '"'))
        entries = [re.sub(r"'((?:[^']|'')*+)'", lambda found: found[1].replace("''", "'"), each) for each in quoted]
    else:
        entries = [entry.lstrip() for entry in text.split(";") if entry.strip()]
    if bad := next((entry for entry in entries if not re.match(r"[^=\s]+=", entry)), None):
        raise words.error(f"{shortened(bad)!r} is not of the form NAME=VALUE")
    return dict(entry.split("=", 1) for entry in entries)
