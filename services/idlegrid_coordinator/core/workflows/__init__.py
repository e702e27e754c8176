"""The order of steps: conditions, files from step to step, loops and sub-workflows."""
