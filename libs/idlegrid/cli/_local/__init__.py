"""The commands that run a grid, or a part of one, on this machine."""
