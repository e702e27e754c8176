"""What the services share. `launch` runs a `service`, which joins the rest.

- The broker: `bus`, over `link`, `inbox` and `codec`; `topology` has every queue, and `directory` every process.
- The database: `store`, with `migrations` and `dumps`.
- HTTP: `listeners`, `auth` and `problems`.
- Files: `warehouses`, over `contacts`, `placement` and `signing`.
- Clients and workers use only `trust`, `proxies`, `logs`, `blocking` and `garbage`.
"""

import sys

# structlog would load rich only to colour tracebacks, at a sixth of a process's start and 3 MB of its memory; and
# greenlet, wherever that is installed, with a megabyte of the C++ library.
_kept_out = {"rich", "greenlet"} - sys.modules.keys()
sys.modules.update(dict.fromkeys(_kept_out))  # type: ignore[arg-type]
try:
    import structlog  # noqa: F401
finally:
    for _name in _kept_out:
        del sys.modules[_name]
