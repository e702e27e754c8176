"""Work that needs a warehouse or the history, and so goes on beside a partition's batches."""
