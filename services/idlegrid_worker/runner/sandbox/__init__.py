"""The inside of Linux's sandbox, where the runner is process 1.

The runner and its jobs are one user with one view of the files. What sets it apart is that it has capabilities in
the sandbox's user namespace and they have none: so they cannot trace it, change a mount, or pass the locked folder
behind which the worker's folder is.
"""

GATE = "/.idlegrid"
"""Of mode 000, on a read-only file system."""

WORKER_FOLDER = f"{GATE}/worker"
FUSE = f"{GATE}/fuse"

JOB = "/job"
TEMPORARY = "/tmp"
HOME = "/home/job"
SHARED_MEMORY = "/dev/shm"
QUEUES = "/dev/mqueue"
TERMINALS = "/dev/pts"

USER = "job"
NOBODY = 65534
"""Whom the jobs of a worker that is root run as."""
