"""The coordinator: the life of applications, jobs and attempts, and the grid's tokens and modules.

`core` decides, with no I/O. `owner` feeds it one partition's messages, and `journal` stores what it decided.
"""
