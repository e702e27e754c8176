"""Text files as people save them."""

import json


def decoded(data: bytes) -> str:
    """UTF-8, with a BOM or without, or the UTF-16 that PowerShell's `>` writes. What is neither becomes U+FFFD."""
    return data.decode(json.detect_encoding(data), errors="replace")
