"""A job's processes on Windows."""
