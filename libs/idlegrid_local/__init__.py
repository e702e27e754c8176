"""The local grid: RabbitMQ, MongoDB, the services and some workers, run in the background as the user.

- `grid` has LocalGrid, the way in. `home` tells a client where to find it.
- `settings` is what a grid remembers; `plan` turns that into processes, described by `services`, `rabbitmq` and
  `mongodb`; `readiness` says whether jobs can run; `retiring` takes a warehouse out.
- `certificates` keeps the grid's TLS certificate good for the names that `network` finds.
- `backups` copies a grid to a folder and back; `manifest` says whether that folder is whole.
- `conda` and `fetch` get programs from conda-forge, once for all homes.
- `supervision`, `supervisor` and `processes` keep any list of processes running.
"""
