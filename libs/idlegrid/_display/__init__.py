"""What people are shown: progress bars, text for a terminal, and tables."""
