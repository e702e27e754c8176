"""Background work on one warehouse: collecting, auditing, scrubbing and taking stock."""
