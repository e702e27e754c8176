"""What a user partition keeps in memory, and what a batch has changed of it."""
