"""Judges pools and machines. Everything here is a pure function of records and a time."""
