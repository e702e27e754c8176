"""The commands that choose a grid and look at it."""
