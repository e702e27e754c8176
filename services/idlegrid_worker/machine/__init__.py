"""What this machine has and is doing, as the worker advertises it."""
