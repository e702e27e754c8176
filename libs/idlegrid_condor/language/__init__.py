"""The submit language: from a file's lines, through its macros, to each job's settings."""
