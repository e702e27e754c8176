"""Jobs whose ranks span workers: gathering room on all at once, on workers that reach each other."""
