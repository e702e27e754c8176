"""The way of every job: it is submitted, queued, assigned, reported and accepted; and what users may do to it."""
