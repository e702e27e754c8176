"""The warehouse: files named by their SHA-256, and the live logs of running jobs."""
