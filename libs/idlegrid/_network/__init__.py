"""Which grid to use, and requests to it that outlast a fault."""
