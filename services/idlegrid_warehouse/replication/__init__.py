"""The other warehouses, and keeping enough copies among them."""
