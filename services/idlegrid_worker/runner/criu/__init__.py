"""The sandboxed runner of a job with `--checkpoint auto`, on a worker that runs as root and has CRIU.

CRIU can dump a process only with capabilities outside any user namespace, so this runner keeps root's, and each of
its children gives up what it does not need. It serves one job, since a restored process needs its old number.
"""
