"""`top`, the grid on one screen."""
