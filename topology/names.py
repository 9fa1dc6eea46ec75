"""Shortens names for display."""


def shorten(name: str, most: int) -> str:
    """Cuts out the middle, because related names share a prefix and differ at the end."""
    if len(name) <= most:
        return name
    head = (most - 1) * 2 // 5
    return f"{name[:head]}…{name[head - most + 1 :]}"
