"""The examples at the end of a command's help."""


def examples(*lines: str) -> str:
    """A click epilog, kept from being rewrapped. Each line is typed as it stands, and may end with a # comment."""
    return "\n".join(["\b", "Examples:" if len(lines) > 1 else "Example:", *(f"  {line}" for line in lines)])
