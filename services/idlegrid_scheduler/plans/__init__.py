"""Making and following plans, and choosing the groups of workers for a deadline or a budget."""
