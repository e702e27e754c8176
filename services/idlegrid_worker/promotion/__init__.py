"""A worker as a master or a recruit. None of this is loaded until the root sends it a Posting.

- `switching` moves the agent from grid to grid, as `course` decides.
- `root_link` keeps the socket to the root meanwhile.
- `membership` is its place at one master.
- `keeper_control` starts the `keeper`, a process that runs the master's grid (`own_grid`) and its bridge. `messages` is
  what the two say to each other, and `roster` who may be in that grid.
"""
