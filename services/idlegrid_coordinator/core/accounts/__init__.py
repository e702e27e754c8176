"""What attempts use and cost: the ledger, budgets, fair share, and the record of activity."""
