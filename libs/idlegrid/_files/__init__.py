"""Files to and from the warehouses, and outputs into a folder."""
