"""Runs jobs on a real grid while its processes are killed and frozen, and then checks every result."""
