"""How the worker talks to its grid: one socket to a gateway, and files to and from the warehouses."""
