"""The REST gateway: it authenticates, validates and forwards, and owns nothing."""
