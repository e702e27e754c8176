"""The machine's owner comes first: what they allow, whether they are there, and their switch."""
