"""Results that count only once several machines agree on them."""
