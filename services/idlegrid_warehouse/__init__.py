"""The warehouse: files named by their SHA-256, and the live logs of running jobs.

Bytes come and go through `transfers`, and other services' requests through `desk`. Both work on the `stock`.
"""
