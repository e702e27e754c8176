"""Prints the largest eigenvalue of the N by N matrix whose entries are min(row, column)."""

import sys

import numpy as np

size = int(sys.argv[1])
numbers = np.arange(1, size + 1)
print(size, f"{np.linalg.eigvalsh(np.minimum.outer(numbers, numbers))[-1]:.3f}")
