import sys

# structlog would load rich only to colour tracebacks, at 3 MB of the owner's memory.
sys.modules["rich"] = None  # type: ignore[assignment]

from idlegrid_worker.cli import worker  # noqa: E402

worker(prog_name="idlegrid worker")
