"""What the services share: the bus and its topology, the store, settings, logs, tokens and health."""

import sys

# structlog would load rich only to colour tracebacks, at a sixth of a process's start and 3 MB of its memory.
if "rich" not in sys.modules:
    sys.modules["rich"] = None  # type: ignore[assignment]
    try:
        import structlog  # noqa: F401
    finally:
        del sys.modules["rich"]
