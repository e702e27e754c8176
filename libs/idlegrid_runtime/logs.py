"""Structured logs: JSON lines on standard error, or plain text when that is a terminal."""

import logging
import os
import re
import sys
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict, Processor

from idlegrid_model.terminals import can_colour, printable, printable_lines

# A URL's password or signature, and a token in a header. Libraries quote all three in their errors.
_CREDENTIAL = re.compile(r"""(?<=://)[^\s/]+(?=@)|(?:(?<=signature=)|(?<=[Bb]earer ))[^\s&'"]+""")
_secrets: set[str] = set()


def keep_secret(value: str) -> None:
    _secrets.add(value)


def without_secrets(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, "***")
    return _CREDENTIAL.sub("***", text)


def configure_logging(service: str, level: str) -> None:
    threshold = logging.getLevelNamesMapping()[level.upper()]
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
        _hide_secrets,
    ]
    renderer: Processor
    if sys.stderr.isatty():
        shared.append(_make_printable)
        renderer = _console_renderer()
    else:
        shared.append(lambda logger, method, event: {"service": service, **event})
        renderer = structlog.processors.JSONRenderer(_to_json)
    structlog.configure(
        processors=[*shared, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(threshold),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=shared))
    logging.basicConfig(level=max(threshold, logging.WARNING), handlers=[handler], force=True)
    # The bus says once that the broker is away; its libraries would say so at every try.
    for library in ("aio_pika", "aiormq"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


def _console_renderer() -> Processor:
    # On Windows its colours need a package that may not be there.
    return structlog.dev.ConsoleRenderer(colors=os.name != "nt" and can_colour(sys.stderr, os.environ))


def _make_printable(logger: object, method: str, event: EventDict) -> EventDict:
    """Users' names and messages are logged. What is not text is written with `repr`, which escapes."""
    texts = {key: value for key, value in event.items() if isinstance(value, str)}
    return {**event, **{key: (printable_lines if key == "exception" else printable)(texts[key]) for key in texts}}


def _hide_secrets(logger: object, method: str, event: EventDict) -> EventDict:
    return {key: without_secrets(value) if isinstance(value, str) else value for key, value in event.items()}


def _to_json(event: Any, **options: Any) -> str:
    return orjson.dumps(event, default=str, option=orjson.OPT_NON_STR_KEYS).decode()
