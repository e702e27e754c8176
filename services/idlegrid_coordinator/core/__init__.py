"""A partition's decisions: plain functions that change its state and leave effects for the shell to perform.

A user partition's messages enter at `reactor`. A plain job goes through `jobs`: `submitting`, `backlogs` and `demand`,
`proposals`, `dispatch`, `reports`, `results`. The grid-wide partition's messages enter at `grid.registry`.
"""
