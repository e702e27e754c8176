"""Spares a long-lived process most of the cycle collector's work."""

import gc


def collect_less_often() -> None:
    """Call once loaded. What exists by then lives for ever, and most that follows is freed by counting references."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
