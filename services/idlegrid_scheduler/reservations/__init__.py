"""Keeping the reservations that the book has confirmed, and counting CPUs for the book."""
