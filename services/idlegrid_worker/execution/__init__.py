"""Takes a job that has its CPUs and its inputs to a runner, and waits for the reply."""
