"""A job's processes on Linux and macOS."""
