"""Pushes changes to open tabs, as server-sent events. docs/live-updates.md explains the whole."""
