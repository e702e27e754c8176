"""The commands that run work and follow it."""
