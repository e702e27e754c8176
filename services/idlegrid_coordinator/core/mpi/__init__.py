"""One attempt on several workers."""
