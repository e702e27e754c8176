import idlegrid_runtime  # noqa: F401 - first, for the way in which it loads structlog
from idlegrid_worker.cli import worker

worker(prog_name="idlegrid worker", windows_expand_args=False)
