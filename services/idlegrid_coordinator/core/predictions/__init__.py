"""How long jobs and applications take, learned from those that have ended."""
