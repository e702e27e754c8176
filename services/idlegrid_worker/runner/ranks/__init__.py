"""One worker's ranks of an MPI job. Importing `tree` loads all of this, as a sandboxed runner must at its start."""
