"""A job's folder: what is put in it, how large it grows, and what is taken out."""
