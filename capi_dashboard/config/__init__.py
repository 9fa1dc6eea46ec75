"""User settings: declared in one table, checked at start, and documented from that table."""
