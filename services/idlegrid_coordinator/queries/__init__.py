"""Answers that change nothing, from a partition's memory and from the database."""
