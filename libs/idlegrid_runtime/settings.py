"""A service's settings, from IDLEGRID_* variables. NAME_FILE may name a file that holds the value of NAME."""

import logging
from collections.abc import Mapping
from pathlib import Path

from idlegrid_model.errors import InvalidError
from idlegrid_model.text import decode
from idlegrid_runtime.brokers import Brokers
from idlegrid_runtime.logs import keep_secret
from idlegrid_runtime.trust import Trust, is_on

_PREFIX = "IDLEGRID_"
_SHORTEST_SECRET = 16


class Settings:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment

    def get(self, name: str, default: str = "") -> str:
        path = self._environment.get(f"{_PREFIX}{name}_FILE")
        if not path:
            return self._environment.get(_PREFIX + name) or default
        try:
            return decode(Path(path).read_bytes(), path, warn=_refuse_a_guess).strip()
        except (OSError, InvalidError) as error:
            raise InvalidError(f"{_PREFIX}{name}_FILE cannot be read: {error}") from None

    def is_on(self, name: str) -> bool:
        return is_on(_PREFIX + name, self.get(name))

    def require(self, name: str) -> str:
        if value := self.get(name):
            return value
        raise InvalidError(f"set {_PREFIX}{name}, or {_PREFIX}{name}_FILE")

    def secret(self, name: str) -> str:
        value = self.require(name)
        if len(value) < _SHORTEST_SECRET:
            raise InvalidError(f"{_PREFIX}{name} must have at least {_SHORTEST_SECRET} characters")
        keep_secret(value)
        return value

    def url(self, name: str, *schemes: str) -> str:
        value = self.require(name)
        if not value.startswith(tuple(f"{scheme}://" for scheme in schemes)):
            raise InvalidError(f"{_PREFIX}{name} must start with {schemes[0]}://")
        return value

    @property
    def brokers(self) -> Brokers:
        """The nodes, credentials and virtual host in IDLEGRID_AMQP_URL."""
        return Brokers.parse(self.require("AMQP_URL"))

    @property
    def listen(self) -> tuple[str, int]:
        return _address("LISTEN", self.get("LISTEN", "127.0.0.1:8080"))

    @property
    def shared_listen(self) -> tuple[str, int] | None:
        """A second address, on which the replicas of one machine all listen."""
        value = self.get("SHARED_LISTEN")
        return _address("SHARED_LISTEN", value) if value else None

    @property
    def certificate_files(self) -> tuple[str, str] | None:
        """With its key, which may be in the same file."""
        certificate, key = self._path("TLS_CERT"), self._path("TLS_KEY")
        if key and not certificate:
            raise InvalidError(f"{_PREFIX}TLS_KEY_FILE goes with {_PREFIX}TLS_CERT_FILE")
        return (certificate, key or certificate) if certificate else None

    @property
    def trust(self) -> Trust:
        """For dialling other services."""
        return Trust(self.get("TLS_PIN") or None, self._path("TLS_CA"), self.is_on("PLAIN_HTTP"))

    @property
    def public_url(self) -> str:
        value = self.get("PUBLIC_URL").rstrip("/")
        if value and not value.startswith((":", "http://", "https://")):
            raise InvalidError(f"{_PREFIX}PUBLIC_URL must be empty, :PORT or an http(s) URL, not {value!r}")
        return value

    @property
    def log_level(self) -> str:
        value = self.get("LOG_LEVEL", "info")
        if value.upper() not in logging.getLevelNamesMapping():
            raise InvalidError(f"{_PREFIX}LOG_LEVEL must be debug, info, warning or error, not {value!r}")
        return value

    def _path(self, name: str) -> str | None:
        """Of a setting that stays in its file, where it may change."""
        if self._environment.get(_PREFIX + name):
            raise InvalidError(f"{_PREFIX}{name} is not a setting: name its file with {_PREFIX}{name}_FILE")
        return self._environment.get(f"{_PREFIX}{name}_FILE") or None


def _refuse_a_guess(warning: str) -> None:
    """A key that is read wrongly is another key. The warning would quote it."""
    raise InvalidError("it is neither UTF-8 nor UTF-16")


def _address(name: str, value: str) -> tuple[str, int]:
    host, _, port = value.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InvalidError(f"{_PREFIX}{name} must be HOST:PORT, not {value!r}")
    return host.strip("[]"), int(port)
