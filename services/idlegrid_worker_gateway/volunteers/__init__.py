"""A second door, for strangers' browser tabs."""
