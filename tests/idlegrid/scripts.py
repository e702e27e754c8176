"""Pieces of bash for jobs in tests."""


def gate(path):
    """Bash that waits until the test makes this file."""
    return f"until [ -e '{path}' ]; do sleep 0.02; done"
