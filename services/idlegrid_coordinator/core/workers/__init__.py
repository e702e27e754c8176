"""Which workers are still there, and how far each is believed."""
