"""The scheduler: which queued job goes to which worker. It keeps only memory, refilled by the other services.

A plain job's way is in this folder: `shell` hands messages to the `reactor`, which keeps the `pool` of queued jobs and
workers and runs a round of `matching`. Each sub-package is one thing that only some jobs need.
"""
