"""A partition's decisions: plain functions that change its state and leave effects for the shell to perform."""
