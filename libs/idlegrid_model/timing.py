"""The intervals, in seconds, that workers and services must agree on."""

HEARTBEAT = 5.0
"""A worker sends its inventory this often, and its gateway answers."""

SILENCE = 15.0
"""Either end of a worker's socket gives it up after hearing nothing for this long."""

SHORT_GRACE = 5
"""How long one worker has to come back before its attempts are lost."""

LONG_GRACE = 30
"""The same, when the fault is probably the grid's. It exceeds the longest pause between two redials."""

TICK = 10.0
"""Snapshots are sent again this often, changed or not, so that a lost one heals."""

STALE_AFTER = 3.5 * TICK
"""A snapshot that has not been sent again for this long is no longer believed."""

DRAIN = 10.0
"""How long a service that is told to stop goes on with the requests under way."""

LOOKAHEAD = 0.5
"""Each CPU may be handed this much short work before it is free."""

STANDING_FOR = 1.0
"""How long a proposal for the next job of a chain or a loop stays good."""

LONGEST_WAIT = 300.0
"""How long a planned job may pass up a free worker for a faster one, at the very most."""

RECALL_AFTER = 2.0
"""A worker returns a job that has waited this long for a CPU."""

QUARANTINE = 600.0
"""How long a worker that fails good jobs, or keeps being outvoted, gets no more."""

FLAGGED_FOR = 24 * 3600.0
"""How long a worker is shown as having been outvoted."""

IMAGE_WAITS = 600.0
"""How long a job with a process image waits for a worker that can restore it, before it may start over."""

USAGE_HALF_LIFE = 24 * 3600.0
"""In fair share, what a user ran this long ago counts half."""
