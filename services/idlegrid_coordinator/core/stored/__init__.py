"""A user partition's state as records: their forms, saving a batch's changes, and loading."""
