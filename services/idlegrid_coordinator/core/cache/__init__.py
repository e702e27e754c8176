"""Reusing earlier results, for steps with `cache`."""
