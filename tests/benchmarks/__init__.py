"""`make bench` and `make scale`. These are not tests: nothing here fails for being slow."""
