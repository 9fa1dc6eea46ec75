"""Turns the mirror's commits into the timeline's rows."""
