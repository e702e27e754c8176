"""What to take, start, return and say. Time is passed in, and nothing here does I/O."""
