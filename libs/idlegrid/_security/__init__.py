"""Encrypting and signing a submission, and checking its results. All of it is slow to load."""
