"""How a job asks for a worker's own Python. A version is like `3.12`, and is CPython's."""

PYTHON_VERSIONS = "PythonVersions"
"""The attribute that lists those which a worker's jobs can run, with commas between them."""


def python_requirement(version: str) -> str:
    return f'stringListMember("{version}", TARGET.{PYTHON_VERSIONS})'


def python_program(version: str) -> str:
    """As a job's program, it stands for that Python, wherever the worker has it."""
    return f"idlegrid-python{version}"
